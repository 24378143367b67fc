package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	// turnedAway marks the strangers who were refused in the last day, and announced those whom the owners have been told about.
	turnedAway = store.Kind[bool]("stranger")
	announced  = store.Kind[bool]("stranger.announced")
	// announcements counts the strangers that were announced in an hour. The record is named by that hour.
	announcements    = store.Kind[int]("stranger.count")
	maxAnnouncements = 5

	// claimed holds the owner who sent /claim. It is ignored once the configuration names owners.
	claimed = store.Kind[store.ID]("owner")
	// claimCodes holds the hash of each daemon's /claim code. A code stays valid for shareCodeFor, even if its daemon has stopped.
	claimCodes   = store.Kind[string]("claim.code")
	shareCodeFor = 24 * time.Hour
)

// TurnAway tells a stranger their id and logs how to admit them, at most once a day.
func (a *Access) TurnAway(ctx context.Context, call *feature.Call) error {
	account := call.Origin.Account
	told, _, err := turnedAway.Get(ctx, a.Store, "", string(account))
	if told || err != nil {
		return err
	}
	channel, id := account.Split()
	a.Log.Info("a stranger was turned away; to admit them, send the bot /allow "+string(account)+" or add their id to channels."+channel+".allow",
		"id", id, "name", call.Origin.Name, "chat", call.Origin.Address.Chat)
	call.Records = append(call.Records, turnedAway.Put("", string(account), true).For(24*time.Hour))
	call.Say("This bot is private. Its owner can let you in by your id: %s", account)
	return a.announce(ctx, call)
}

// announce tells the owners about a stranger, once. If the hour's quota is used up, that waits until the stranger writes on another day.
func (a *Access) announce(ctx context.Context, call *feature.Call) error {
	account := call.Origin.Account
	hour := time.Now().UTC().Format("2006-01-02T15")
	if known, _, err := announced.Get(ctx, a.Store, "", string(account)); known || err != nil {
		return err
	}
	count, version, err := announcements.Get(ctx, a.Store, "", hour)
	if count >= maxAnnouncements || err != nil {
		return err
	}
	owners, err := a.Owners(ctx)
	if len(owners) == 0 {
		return err
	}
	// Slashes are removed, as platforms would make a command in the name tappable.
	name := charset.Head(strings.ReplaceAll(call.Origin.Name, "/", " "), 100)
	for _, owner := range owners {
		command := "/allow " + string(account)
		message := owner.Say("A stranger, %q, wrote to me. To let them in, send:\n%s", name, command)
		if len(command) <= store.MaxButtonText {
			message.Buttons = []store.Button{{Label: owner.Lang.F("Allow"), Text: command}}
		}
		call.Outbox = append(call.Outbox, message)
	}
	call.Records = append(call.Records, markAnnounced(account), announcements.Put("", hour, count+1).If(version).For(time.Hour))
	return nil
}

func markAnnounced(account store.ID) store.Record {
	return announced.Put("", string(account), true).For(365 * 24 * time.Hour)
}

// admit returns the handler of /allow if allowed is set, and otherwise that of /revoke.
func (a *Access) admit(allowed bool) func(context.Context, *feature.Call, string) error {
	return func(ctx context.Context, call *feature.Call, args string) error {
		here := call.Origin.Address
		id, ok := a.parseID(here, args)
		if strings.EqualFold(args, "here") {
			id, ok = here.ID(), here.Group
		}
		if !ok {
			return i18n.Errorf("Give an id as /whoami shows it, such as telegram:1002, or in a group the word here.")
		}
		them, role, roleErr := a.Identify(ctx, store.Origin{Account: id, Address: store.Address{Group: true}}) // as in a group, so that group-only ids resolve too
		if role == Owner {
			return i18n.Errorf("%s is an owner, or linked to one. Only the configuration or /unlink changes that.", id)
		}
		// Each of a person's accounts is marked, so that unlinking one does not undo this.
		accounts, err := a.accountsOf(ctx, them.Person)
		for _, account := range accounts {
			call.Records = append(call.Records, admissions.Put("", string(account), allowed), markAnnounced(account))
		}
		switch {
		case !allowed:
			call.Records = append(call.Records, store.MarkRevocation())
			call.Say("%s is no longer allowed.", id)
		case id == here.ID() && call.Hidden:
			call.Say("%s is allowed now. The platform hides this group's ordinary messages from me, so I may miss talk and mentions. Make me an admin or let me read all messages to change that.", id)
		default:
			call.Say("%s is allowed now.", id)
		}
		return errors.Join(roleErr, err)
	}
}

// parseID reads "channel:id". A bare id is taken to be on the channel of here.
func (a *Access) parseID(here store.Address, text string) (store.ID, bool) {
	channel, id, joined := strings.Cut(text, ":")
	if !joined {
		channel, id = here.Channel, text
	}
	_, exists := a.Allow[channel]
	odd := func(c rune) bool {
		return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '-' && c != '_'
	}
	return store.NewID(channel, id), exists && id != "" && len(id) <= 100 && !strings.ContainsFunc(id, odd)
}

// ShareCode stores the hash of Code, so that every daemon on the store accepts it. It replaces this daemon's previous code.
func (a *Access) ShareCode(ctx context.Context, daemon int) error {
	shared := claimCodes.Put("", strconv.Itoa(daemon), hashCode(a.Code)).For(shareCodeFor)
	return a.Store.Apply(ctx, store.Effects{Records: []store.Record{shared}})
}

// hashCode returns the hash under which a one-time code is stored. It ignores case.
func hashCode(code string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ToUpper(code))))
}

func (a *Access) claim(ctx context.Context, call *feature.Call, code string) error {
	origin, role, roleErr := a.Identify(ctx, call.Origin)
	owners, ownersErr := a.owners(ctx)
	valid, err := claimCodes.List(ctx, a.Store, "")
	if err := errors.Join(roleErr, ownersErr, err); err != nil {
		return err
	}
	valid = append(valid, hashCode(a.Code))
	anonymous := origin.Address.Group && origin.Account == origin.Address.ID()
	switch {
	case len(owners) > 0 && role == Stranger:
		return a.TurnAway(ctx, call)
	case len(owners) > 0:
		call.Say("This bot has an owner already.")
	case anonymous || origin.Account == a.Operator:
		call.Say("Send that from your own account, in a private chat with the bot.")
	case code == "" || !slices.Contains(valid, hashCode(code)): // hashes are compared, so timing reveals nothing about the code
		call.Say("That is not the code. The daemon's log shows it, and it changes with each start.")
	default:
		call.Records = append(call.Records, claimed.Put("", "claimed", origin.Account).If(0))
		call.Say("You are the owner now. Say something, or send /help.")
	}
	return nil
}
