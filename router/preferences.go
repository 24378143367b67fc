package router

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/i18n"
	"magpie/internal/zones"
)

// learnLanguage answers in the language that the sender writes in. It is written only when it changes, and never for a stranger.
func (r *request) learnLanguage(ctx context.Context, isCommand bool) error {
	known, version, err := people.Get(ctx, r.Store, "", string(r.origin.Person))
	if err != nil {
		return err
	}
	before := cmp.Or(known.Spoken, i18n.Parse(r.message.Lang))
	guess := i18n.Guess(r.message.Text)
	allKanji := before == i18n.Japanese && guess == i18n.Chinese && utf8.RuneCountInString(r.message.Text) < 12
	if r.message.Forwarded || isCommand && before != "" || allKanji {
		guess = "" // others' words, a file's name and a short label say little about the person
	}
	usual := cmp.Or(r.Channels.Limits(r.origin.Address.Channel).Lang, i18n.English)
	spoken := cmp.Or(guess, before, usual)
	r.origin.Lang = cmp.Or(known.Lang, spoken)
	// A command may write the same record, so its language is used but not kept.
	if r.role != stranger && !isCommand && spoken != cmp.Or(known.Spoken, usual) {
		known.Spoken = spoken
		r.Records = append(r.Records, people.Put("", string(r.origin.Person), known).If(version))
	}
	return nil
}

// learnRoute notes the way to the sender's private chat, if it has changed and they are no stranger.
func (r *request) learnRoute(ctx context.Context) error {
	chat := r.origin.Address
	if chat.Group || chat.Route == "" || r.role == stranger {
		return nil
	}
	known, _, err := routes.Get(ctx, r.Store, "", string(r.origin.Account))
	if known != chat.Route {
		r.Records = append(r.Records, routes.Put("", string(r.origin.Account), chat.Route))
	}
	return err
}

func (r *request) changePerson(ctx context.Context, change func(*person)) error {
	known, version, err := people.Get(ctx, r.Store, "", string(r.origin.Person))
	change(&known)
	r.Records = append(r.Records, people.Put("", string(r.origin.Person), known).If(version))
	return err
}

func (r *request) lang(ctx context.Context) error {
	lang := i18n.Parse(r.args)
	if lang == "" && !strings.EqualFold(r.args, "auto") {
		r.say("Send /lang en, /lang zh or /lang ja, or /lang auto to follow the language that you write in.")
		return nil
	}
	r.origin.Lang = cmp.Or(lang, r.origin.Lang)
	if lang == "" {
		r.say("My own words will follow the language that you write in.")
	} else {
		r.say("My own words to you will be in English.") // each catalogue names its own language here
	}
	return r.changePerson(ctx, func(p *person) { p.Lang = lang })
}

func (r *request) timezone(ctx context.Context) error {
	zone, err := zones.Find(r.args)
	if err != nil {
		r.say("Your time is %s. To change it, send /timezone with a name such as Europe/Paris or Asia/Shanghai, or an offset such as UTC+8.",
			zones.Local(time.Now(), r.Scheduler.ZoneOf(r.origin)))
		return nil
	}
	if r.Jobs, err = r.Scheduler.Rezone(ctx, r.origin.Person, zone); err != nil {
		return err
	}
	r.say("Your time is now %s.", zones.Local(time.Now(), zone))
	if len(r.Jobs) > 0 {
		r.say("Your reminders have followed; /tasks shows them.")
	}
	return r.changePerson(ctx, func(p *person) { p.Zone = zone.String() })
}
