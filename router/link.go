package router

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// linkCodes holds the account that asked for a code, by the code's hash.
	linkCodes = store.Kind[store.ID]("link.code")
	codeLife  = 10 * time.Minute
)

func (r *request) link(ctx context.Context) error {
	switch {
	case r.origin.Address.Group:
		// Whoever has read a code that was posted here could use it.
		code, _ := cutWord(r.args)
		r.Records = append(r.Records, linkCodes.Delete("", hashCode(code)))
		if r.role == stranger {
			return r.turnAway(ctx)
		}
		r.say("/link works only in a private chat.")
	case r.args != "" && !strings.Contains(r.args, ":"):
		return r.redeem(ctx)
	case r.role == stranger:
		return r.turnAway(ctx)
	case r.args != "":
		return r.linkGroupID(ctx)
	default:
		code := rand.Text()[:12]
		r.Records = append(r.Records, linkCodes.Put("", hashCode(code), r.origin.Account).For(codeLife))
		r.say("Within ten minutes, send me this in private from your other account. Whoever sends it shares your role, memories, files and tasks, so show it to nobody.\n/link %s", code)
	}
	return nil
}

// redeem joins the sender's account to the person who asked for the code.
func (r *request) redeem(ctx context.Context) error {
	code, confirmation := cutWord(r.args)
	account, version, err := linkCodes.Get(ctx, r.Store, "", hashCode(code))
	if err != nil {
		return err
	}
	_, revoked, err := r.verdict(ctx, []store.ID{r.origin.Account})
	switch {
	case err != nil:
		return err
	case r.role == stranger && (version == 0 || revoked):
		return r.turnAway(ctx)
	case version == 0:
		r.say("That code is wrong, used or too old. Send /link from your first account for a new one.")
		return nil
	}
	chats, err := r.privateChats(ctx, []store.ID{account})
	if err != nil {
		return err
	}
	first, firstRole, err := r.identify(ctx, chats[0])
	if err != nil {
		return err
	}
	mine, err := r.person(ctx, r.origin.Person)
	theirs, accountsErr := r.Accounts(ctx, first.Person)
	if err := errors.Join(err, accountsErr); err != nil {
		return err
	}
	channel, _ := r.origin.Account.Split()
	switch {
	case slices.ContainsFunc(theirs, func(o store.Origin) bool { return o.Address.Channel == channel }):
		// Otherwise one member could let in any number of people.
		r.say("Send that code from your account on another platform. A person has one account on each.")
	case len(mine.Linked) > 0:
		r.say("This account is linked already. Send /unlink first, or ask for the code here and send it from the other account.")
	case r.role > firstRole:
		// Otherwise a member could gain an owner's rights by talking them into sending a code.
		r.say("This account has more rights than the one that asked for the code. Send /link here, and the code from there.")
	case r.routing: // the rest reads and copies files
		return feature.ErrQueue
	case !strings.EqualFold(confirmation, "yes") && r.hasData(ctx):
		r.say("This gives %s your memories, files and tasks. Only if that account is yours, send:\n/link %s yes", account, strings.ToUpper(code))
	default:
		r.Records = append(r.Records, linkCodes.Delete("", hashCode(code)).If(version))
		return r.join(ctx, first)
	}
	return nil
}

// hasData reports whether the sender has anything that a link would share, or may have.
func (r *request) hasData(ctx context.Context) bool {
	for _, f := range r.Features {
		if f.Has == nil {
			continue
		}
		if has, err := f.Has(ctx, r.origin.Person); has || err != nil {
			return true
		}
	}
	return false
}

func (r *request) join(ctx context.Context, first store.Origin) error {
	account := r.origin.Account
	var adopted store.Effects
	for _, f := range r.Features {
		if f.Adopt == nil {
			continue
		}
		effects, err := f.Adopt(ctx, account, first.Person)
		if errors.Is(err, workspace.ErrFull) {
			r.say("That did not work: %v.", err)
			return nil
		} else if err != nil {
			return fmt.Errorf("linking %s, in %s: %w", account, f.Name, err)
		}
		adopted.Add(effects)
	}
	known, version, err := people.Get(ctx, r.Store, "", string(first.Person))
	if err != nil {
		return err
	}
	r.Add(adopted)
	known.Linked = append(known.Linked, account)
	r.Records = append(r.Records, people.Put("", string(first.Person), known).If(version), links.Put("", string(account), link{Person: first.Person}))
	told := []store.Origin{r.origin, first}
	if r.role == stranger { // this lets someone in
		owners, err := r.Owners(ctx)
		if err != nil {
			return err
		}
		told = append(told, slices.DeleteFunc(owners, func(owner store.Origin) bool { return owner.Person == first.Person })...)
	}
	for _, chat := range told {
		r.Outbox = append(r.Outbox, chat.Say("%s and %s are linked now, and share their role, memories, files and tasks. /unlink undoes this.", first.Account, account))
	}
	return nil
}

// linkGroupID lets an owner say, in private, by which id groups know them. No code is posted where others read.
func (r *request) linkGroupID(ctx context.Context) error {
	if !r.needsOwner() {
		return nil
	}
	id, ok := r.parseID(r.args)
	existing, _, err := links.Get(ctx, r.Store, "", string(id))
	if !ok || existing.Person != "" || id == r.origin.Person {
		r.say("Give the id that /whoami shows you in the group. It must not be linked yet.")
		return err
	}
	r.Records = append(r.Records, links.Put("", string(id), link{Person: r.origin.Person, InGroups: true}))
	r.say("In groups, %s now has your rights. To undo this, send /unlink %s", id, id)
	return errors.Join(err, r.changePerson(ctx, func(p *person) { p.InGroups = append(p.InGroups, id) }))
}

func (r *request) unlink(ctx context.Context) error {
	id := r.origin.Person
	if r.origin.Address.Group {
		r.say("/unlink works only in a private chat.")
		return nil
	}
	known, version, err := people.Get(ctx, r.Store, "", string(id))
	if err != nil {
		return err
	}
	// The first account cannot leave what bears its id, so the others leave it.
	leaving := slices.Concat(known.Linked, known.InGroups)
	if r.origin.Account != id {
		leaving = append([]store.ID{r.origin.Account}, known.InGroups...) // it may have named those
	}
	if r.args != "" {
		named, _ := r.parseID(r.args)
		leaving = slices.DeleteFunc(slices.Concat(known.Linked, known.InGroups), func(account store.ID) bool { return account != named })
	}
	if len(leaving) == 0 {
		r.say("There is no such link to undo.")
		return nil
	}
	for _, account := range leaving {
		leaves := func(id store.ID) bool { return id == account }
		known.Linked, known.InGroups = slices.DeleteFunc(known.Linked, leaves), slices.DeleteFunc(known.InGroups, leaves)
		r.Records = append(r.Records, links.Delete("", string(account)))
		r.say("%s is on its own again, with the files that it had before and the tasks that were set from it.", account)
		moved, err := r.Scheduler.Move(ctx, account, id, account)
		if err != nil {
			return err
		}
		r.Add(moved)
	}
	r.Records = append(r.Records, people.Put("", string(id), known).If(version), store.MarkRevocation())
	return nil
}
