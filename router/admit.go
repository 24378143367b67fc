package router

import (
	"context"
	"strings"
	"time"
	"unicode"

	"magpie/internal/charset"
	"magpie/store"
)

const (
	// turnedAway marks the strangers who have been told their id today, and announced those whom the owners have heard of.
	turnedAway = store.Kind[bool]("stranger")
	announced  = store.Kind[bool]("stranger.announced")
	// announcements counts those of the current hour, which is its name.
	announcements    = store.Kind[int]("stranger.count")
	maxAnnouncements = 5
)

// turnAway tells a stranger their id, and the log how to admit them, once a day.
func (r *request) turnAway(ctx context.Context) error {
	account := r.origin.Account
	told, _, err := turnedAway.Get(ctx, r.Store, "", string(account))
	if told || err != nil {
		return err
	}
	channel, id := account.Split()
	r.Log.Info("a stranger was turned away; to admit them, send the bot /allow "+string(account)+" or add their id to channels."+channel+".allow",
		"id", id, "name", r.origin.Name, "chat", r.origin.Address.Chat)
	r.Records = append(r.Records, turnedAway.Put("", string(account), true).For(24*time.Hour))
	r.say("This bot is private. Its owner can let you in by your id: %s", account)
	return r.announce(ctx)
}

// announce tells the owners of a stranger once. One who finds the hour's quota spent is announced on another day.
func (r *request) announce(ctx context.Context) error {
	account := r.origin.Account
	hour := time.Now().UTC().Format("2006-01-02T15")
	if known, _, err := announced.Get(ctx, r.Store, "", string(account)); known || err != nil {
		return err
	}
	count, version, err := announcements.Get(ctx, r.Store, "", hour)
	if count >= maxAnnouncements || err != nil {
		return err
	}
	owners, err := r.Owners(ctx)
	if len(owners) == 0 {
		return err
	}
	// Platforms make a command in a name tappable.
	name := charset.Head(strings.ReplaceAll(r.origin.Name, "/", " "), 100)
	for _, owner := range owners {
		command := "/allow " + string(account)
		letter := owner.Say("A stranger, %q, wrote to me. To let them in, send:\n%s", name, command)
		if len(command) <= store.MaxButtonText {
			letter.Buttons = []store.Button{{Label: owner.Lang.F("Allow"), Text: command}}
		}
		r.Outbox = append(r.Outbox, letter)
	}
	r.Records = append(r.Records, markAnnounced(account), announcements.Put("", hour, count+1).If(version).For(time.Hour))
	return nil
}

func markAnnounced(account store.ID) store.Record {
	return announced.Put("", string(account), true).For(365 * 24 * time.Hour)
}

func (r *request) allow(ctx context.Context) error  { return r.admit(ctx, true) }
func (r *request) revoke(ctx context.Context) error { return r.admit(ctx, false) }

func (r *request) admit(ctx context.Context, allowed bool) error {
	if !r.needsOwner() {
		return nil
	}
	id, ok := r.parseID(r.args)
	if strings.EqualFold(r.args, "here") {
		id, ok = r.origin.Address.ID(), r.origin.Address.Group
	}
	if !ok {
		r.say("Give an id as /whoami shows it, such as telegram:1002, or in a group the word here.")
		return nil
	}
	// The verdict goes on each of a person's accounts, so that unlinking one does not undo it.
	them, role, err := r.identify(ctx, store.Origin{Account: id, Address: store.Address{Group: true}}) // a group knows all their ids
	if err != nil {
		return err
	}
	if role == owner {
		r.say("%s is an owner, or linked to one. Only the configuration or /unlink changes that.", id)
		return nil
	}
	accounts, err := r.accountsOf(ctx, them.Person)
	if err != nil {
		return err
	}
	for _, account := range accounts {
		r.Records = append(r.Records, admissions.Put("", string(account), allowed), markAnnounced(account))
	}
	switch {
	case !allowed:
		r.Records = append(r.Records, store.MarkRevocation())
		r.say("%s is no longer allowed.", id)
	case id == r.origin.Address.ID() && r.message.Hidden:
		r.say("%s is allowed now. The platform hides this group's ordinary messages from me, so I may miss talk and mentions. Make me an admin or let me read all messages to change that.", id)
	default:
		r.say("%s is allowed now.", id)
	}
	return nil
}

// parseID reads "channel:id", or a bare id of the request's channel.
func (r *request) parseID(text string) (store.ID, bool) {
	channel, id, joined := strings.Cut(text, ":")
	if !joined {
		channel, id = r.origin.Address.Channel, text
	}
	_, exists := r.Allow[channel]
	odd := func(c rune) bool {
		return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '-' && c != '_'
	}
	return store.NewID(channel, id), exists && id != "" && len(id) <= 100 && !strings.ContainsFunc(id, odd)
}
