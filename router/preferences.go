package router

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/i18n"
	"magpie/scheduler"
	"magpie/store"
)

// learn notes the language that the sender writes in, and the way to their private chat.
// Either is written only when it changes, and never for a stranger.
func (r *request) learn(ctx context.Context) error {
	known, version, err := people.Get(ctx, r.Store, "", string(r.origin.Person))
	if err != nil {
		return err
	}
	before, guess := cmp.Or(known.Spoken, i18n.Parse(r.message.Lang)), i18n.Guess(r.message.Text)
	_, _, isCommand := parseCommand(r.message)
	allKanji := before == i18n.Japanese && guess == i18n.Chinese && utf8.RuneCountInString(r.message.Text) < 12
	if r.message.Forwarded || isCommand && before != "" || allKanji {
		guess = "" // others' words, a file's name and a short label say little about the person
	}
	usual := cmp.Or(r.Channels.Limits(r.origin.Address.Channel).Lang, i18n.English)
	spoken := cmp.Or(guess, before, usual)
	if r.origin.Lang = cmp.Or(known.Lang, spoken); r.role == stranger {
		return nil
	}
	// A command may write the same record, so its language is used but not kept.
	if !isCommand && spoken != cmp.Or(known.Spoken, usual) {
		known.Spoken = spoken
		r.Records = append(r.Records, people.Put("", string(r.origin.Person), known).If(version))
	}
	if chat := r.origin.Address; !chat.Group && chat.Route != "" {
		var route string
		if route, _, err = routes.Get(ctx, r.Store, "", string(r.origin.Account)); route != chat.Route {
			r.Records = append(r.Records, routes.Put("", string(r.origin.Account), chat.Route))
		}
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
	if r.origin.Lang = cmp.Or(lang, r.origin.Lang); lang == "" {
		r.say("My own words will follow the language that you write in.")
	} else {
		r.say("My own words to you will be in English.") // each catalogue names its own language here
	}
	return r.changePerson(ctx, func(p *person) { p.Lang = lang })
}

func (r *request) timezone(ctx context.Context) error {
	zone, err := findZone(r.args)
	if err != nil {
		r.say("Your time is %s. To change it, send /timezone with a name such as Europe/Paris or Asia/Shanghai, or an offset such as UTC+8.",
			scheduler.Local(time.Now(), r.Scheduler.ZoneOf(r.origin)))
		return nil
	}
	if r.Jobs, err = r.Scheduler.Rezone(ctx, r.origin.Person, zone); err != nil {
		return err
	}
	r.say("Your time is now %s.", scheduler.Local(time.Now(), zone))
	if len(r.Jobs) > 0 {
		r.say("Your reminders have followed; /tasks shows them.")
	}
	return r.changePerson(ctx, func(p *person) { p.Zone = zone.String() })
}

// findZone reads an IANA name in any case, or a whole-hour offset.
func findZone(text string) (*time.Location, error) {
	text = strings.ReplaceAll(text, " ", "_")
	upper := strings.ToUpper(text)
	if offset := strings.TrimPrefix(strings.TrimPrefix(upper, "UTC"), "GMT"); len(offset) > 1 && strings.ContainsAny(offset[:1], "+-") {
		sign := strings.NewReplacer("+", "-", "-", "+").Replace(offset[:1]) // these zones' names have it the other way round
		return time.LoadLocation("Etc/GMT" + sign + cmp.Or(strings.TrimLeft(strings.TrimSuffix(offset[1:], ":00"), "0"), "0"))
	}
	titled := []byte(strings.ToLower(text))
	for i := range titled {
		if i == 0 || titled[i-1] == '/' || titled[i-1] == '_' {
			titled[i] = strings.ToUpper(string(titled[i : i+1]))[0]
		}
	}
	for _, name := range []string{text, string(titled), upper} {
		// Abbreviations such as EST name zones that ignore summer time, which is not what people mean.
		if zone, err := time.LoadLocation(name); err == nil && (strings.Contains(name, "/") || name == "UTC") {
			return zone, nil
		}
	}
	return nil, errors.New("unknown time zone")
}

func (r *request) changeChat(ctx context.Context, change func(*chatSettings)) error {
	chat, version, err := settings.Get(ctx, r.Store, "", string(r.origin.Address.ID()))
	change(&chat)
	r.Records = append(r.Records, settings.Put("", string(r.origin.Address.ID()), chat).If(version))
	return err
}

func (r *request) voice(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case r.Speak == nil:
		r.say("I have no voice. The bot's owner can set up a speech model under voice.speech in the configuration.")
	case word != "" && word != "on" && word != "off":
		r.say("Send /voice on or /voice off.")
	case r.needsAdmin():
		return r.changeChat(ctx, func(chat *chatSettings) {
			if chat.Voice = word == "on" || word == "" && !chat.Voice; chat.Voice {
				r.say("I will also speak my answers here.")
			} else {
				r.say("I will answer in text only.")
			}
		})
	}
	return nil
}

func (r *request) plan(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case word != "on" && word != "off":
		r.say("Send /plan on or /plan off.")
		return nil
	case !r.needsAdmin():
		return nil
	case word == "on":
		r.say("When I make a plan here, I will wait for your approval before I run it.")
	default:
		r.say("I will run my plans without asking.")
	}
	return r.changeChat(ctx, func(chat *chatSettings) { chat.Plans = word == "on" })
}

func (r *request) answer(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case !r.origin.Address.Group || word != "always" && word != "addressed":
		r.say("In a group, send /answer always or /answer addressed.")
		return nil
	case !r.needsOwner():
		return nil
	case word == "addressed":
		r.say("I will answer here only when I am mentioned or replied to.")
	case r.message.Hidden:
		r.say("I will answer every message here, but the platform hides most from me. Make me an admin or let me read all messages to change that.")
	default:
		r.say("I will answer every message here.")
	}
	return r.changeChat(ctx, func(chat *chatSettings) { chat.Always = word == "always" })
}

// spoken reports whether a chat wants its answers spoken.
func (r *Router) spoken(ctx context.Context, chat store.Address) bool {
	wanted, _, err := settings.Get(ctx, r.Store, "", string(chat.ID()))
	return err == nil && wanted.Voice && r.Speak != nil
}
