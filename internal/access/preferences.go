package access

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/zones"
)

// Writing holds the clues that a message gives to its sender's language.
type Writing struct {
	Text               string
	Tag                string // the language that the platform has for the sender
	Command, Forwarded bool
}

// LearnLanguage sets the call's language to the one that its sender writes in. It stores a change, except for strangers.
func (a *Access) LearnLanguage(ctx context.Context, call *feature.Call, role Role, message Writing) error {
	origin := &call.Origin
	known, version, err := people.Get(ctx, a.Store, "", string(origin.Person))
	if err != nil {
		return err
	}
	before := cmp.Or(known.Spoken, i18n.Parse(message.Tag))
	guess := i18n.Guess(message.Text)
	allKanji := before == i18n.Japanese && guess == i18n.Chinese && utf8.RuneCountInString(message.Text) < 12
	if message.Forwarded || message.Command && before != "" || allKanji {
		guess = "" // others' words, a file's name and a short label say little about the person
	}
	usual := cmp.Or(a.Platforms.Lang(origin.Address.Channel), i18n.English)
	spoken := cmp.Or(guess, before, usual)
	origin.Lang = cmp.Or(known.Lang, spoken)
	// A command may write the same record, so its language is used but not kept.
	if role != Stranger && !message.Command && spoken != cmp.Or(known.Spoken, usual) {
		known.Spoken = spoken
		call.Records = append(call.Records, people.Put("", string(origin.Person), known).If(version))
	}
	return nil
}

// LearnRoute stores the Address.Route of the sender's private chat if it has changed, except for strangers.
func (a *Access) LearnRoute(ctx context.Context, call *feature.Call, role Role) error {
	chat, account := call.Origin.Address, string(call.Origin.Account)
	if chat.Group || chat.Route == "" || role == Stranger {
		return nil
	}
	known, _, err := routes.Get(ctx, a.Store, "", account)
	if known != chat.Route {
		call.Records = append(call.Records, routes.Put("", account, chat.Route))
	}
	return err
}

func (a *Access) lang(ctx context.Context, call *feature.Call, args string) error {
	lang := i18n.Parse(args)
	switch {
	case lang != "":
		call.Origin.Lang = lang
		call.Say("My own words to you will be in English.") // each catalogue names its own language here
	case strings.EqualFold(args, "auto"):
		call.Say("My own words will follow the language that you write in.")
	default:
		return i18n.Errorf("Send /lang en, /lang zh or /lang ja, or /lang auto to follow the language that you write in.")
	}
	return people.Update(ctx, a.Store, &call.Effects, "", string(call.Origin.Person), func(p *person) { p.Lang = lang })
}

func (a *Access) timezone(ctx context.Context, call *feature.Call, args string) error {
	zone, err := zones.Find(args)
	if err != nil {
		call.Say("Your time is %s. To change it, send /timezone with a name such as Europe/Paris or Asia/Shanghai, or an offset such as UTC+8.",
			zones.Local(time.Now(), call.Origin.Location(a.Zone)))
		return nil
	}
	call.Say("Your time is now %s.", zones.Local(time.Now(), zone))
	for hooks := range a.Features.Hooks() {
		if hooks.ZoneChanged != nil {
			err = errors.Join(err, hooks.ZoneChanged(ctx, call, zone))
		}
	}
	return errors.Join(err, people.Update(ctx, a.Store, &call.Effects, "", string(call.Origin.Person), func(p *person) { p.Zone = zone.String() }))
}
