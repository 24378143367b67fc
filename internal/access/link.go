package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// linkCodes holds the account that asked for a code, by the code's hash.
	linkCodes = store.Kind[store.ID]("link.code")
	codeLife  = 10 * time.Minute
)

// offerLink handles /link without arguments, which gives out a code.
func (a *Access) offerLink(ctx context.Context, call *feature.Call, _ string) error {
	switch _, role, err := a.Identify(ctx, call.Origin); {
	case err != nil:
		return err
	case role == Stranger:
		return a.TurnAway(ctx, call)
	case call.Origin.Address.Group:
		call.Say("/link works only in a private chat.")
	default:
		code := rand.Text()[:12]
		call.Records = append(call.Records, linkCodes.Put("", hashCode(code), call.Origin.Account).For(codeLife))
		call.Say("Within ten minutes, send me this in private from your other account. Whoever sends it shares your role, memories, files and tasks, so show it to nobody.\n/link %s", code)
	}
	return nil
}

// checkLink handles every case of /link CODE and /link ID except a valid code. Only that is queued, so strangers cannot fill the queue.
func (a *Access) checkLink(ctx context.Context, call *feature.Call, args string) (bool, error) {
	code, _ := feature.CutWord(args)
	_, role, roleErr := a.Identify(ctx, call.Origin)
	_, revoked, revokedErr := a.admission(ctx, call.Origin.Account)
	account, _, err := linkCodes.Get(ctx, a.Store, "", hashCode(code))
	switch err := errors.Join(roleErr, revokedErr, err); {
	case err != nil:
		return false, err
	case call.Origin.Address.Group: // whoever has read a code that was posted here could use it
		call.Records = append(call.Records, linkCodes.Delete("", hashCode(code)))
		return false, a.offerLink(ctx, call, "")
	case role == Stranger && (account == "" || revoked):
		return false, a.TurnAway(ctx, call)
	case strings.Contains(args, ":"):
		return false, a.linkGroupID(ctx, call, args)
	case account == "":
		return false, errBadCode
	}
	first, firstRole, firstErr := a.InChat(ctx, string(account), "")
	mine, mineErr := a.person(ctx, call.Origin.Person)
	theirs, err := a.Accounts(ctx, first.Person)
	channel, _ := call.Origin.Account.Split()
	switch err := errors.Join(firstErr, mineErr, err); {
	case err != nil:
		return false, err
	case slices.ContainsFunc(theirs, func(o store.Origin) bool { return o.Address.Channel == channel }):
		// Otherwise one member could let in any number of people.
		return false, i18n.Errorf("Send that code from your account on another platform. A person has one account on each.")
	case len(mine.Linked) > 0:
		return false, i18n.Errorf("This account is linked already. Send /unlink first, or ask for the code here and send it from the other account.")
	case role > firstRole:
		// Otherwise a member could gain an owner's rights by talking them into sending a code.
		return false, i18n.Errorf("This account has more rights than the one that asked for the code. Send /link here, and the code from there.")
	}
	return true, nil
}

var errBadCode = i18n.Errorf("That code is wrong, used or too old. Send /link from your first account for a new one.")

// join adds the sender's account to the person who asked for the code. checkLink has already accepted it.
func (a *Access) join(ctx context.Context, call *feature.Call, args string) error {
	code, confirmation := feature.CutWord(args)
	asker, codeVersion, codeErr := linkCodes.Get(ctx, a.Store, "", hashCode(code))
	first, _, firstErr := a.InChat(ctx, string(asker), "")
	known, version, knownErr := people.Get(ctx, a.Store, "", string(first.Person))
	_, role, roleErr := a.Identify(ctx, call.Origin)
	owners, err := a.Owners(ctx)
	switch err := errors.Join(codeErr, firstErr, knownErr, roleErr, err); {
	case err != nil:
		return err
	case asker == "":
		return errBadCode
	case !strings.EqualFold(confirmation, "yes") && a.hasData(ctx, call.Origin.Person):
		call.Say("This gives %s your memories, files and tasks. Only if that account is yours, send:\n/link %s yes", asker, strings.ToUpper(code))
		return nil
	}
	account := call.Origin.Account
	for _, f := range a.Features {
		if f.Adopt == nil {
			continue
		}
		effects, err := f.Adopt(ctx, account, first.Person)
		if errors.Is(err, workspace.ErrFull) {
			return i18n.Show(err)
		} else if err != nil {
			return fmt.Errorf("linking %s, in %s: %w", account, f.Name, err)
		}
		call.Add(effects)
	}
	known.Linked = append(known.Linked, account)
	call.Records = append(call.Records, linkCodes.Delete("", hashCode(code)).If(codeVersion),
		people.Put("", string(first.Person), known).If(version), links.Put("", string(account), link{Person: first.Person}))
	told := []store.Origin{call.Origin, first}
	if role == Stranger { // the link admits a stranger, so the owners are told too
		told = append(told, slices.DeleteFunc(owners, func(owner store.Origin) bool { return owner.Person == first.Person })...)
	}
	for _, chat := range told {
		call.Outbox = append(call.Outbox, chat.Say("%s and %s are linked now, and share their role, memories, files and tasks. /unlink undoes this.", first.Account, account))
	}
	return nil
}

// hasData reports whether a person has any data that a link would share. An error counts as yes.
func (a *Access) hasData(ctx context.Context, person store.ID) bool {
	return slices.ContainsFunc(a.Features, func(f feature.Feature) bool {
		if f.HasData == nil {
			return false
		}
		has, err := f.HasData(ctx, person)
		return has || err != nil
	})
}

// linkGroupID lets an owner link, from a private chat, the id under which groups see them. So no code has to be posted in a group.
func (a *Access) linkGroupID(ctx context.Context, call *feature.Call, args string) error {
	id, ok := a.parseID(call.Origin.Address, args)
	switch existing, _, err := links.Get(ctx, a.Store, "", string(id)); {
	case !call.Owner:
		return feature.ErrNeedsOwner
	case err != nil:
		return err
	case !ok || existing.Person != "" || id == call.Origin.Person:
		return i18n.Errorf("Give the id that /whoami shows you in the group. It must not be linked yet.")
	}
	call.Records = append(call.Records, links.Put("", string(id), link{Person: call.Origin.Person, InGroups: true}))
	call.Say("In groups, %s now has your rights. To undo this, send /unlink %s", id, id)
	return people.Update(ctx, a.Store, &call.Effects, "", string(call.Origin.Person), func(p *person) { p.InGroups = append(p.InGroups, id) })
}

func (a *Access) unlink(ctx context.Context, call *feature.Call, args string) error {
	id := call.Origin.Person
	if call.Origin.Address.Group {
		return i18n.Errorf("/unlink works only in a private chat.")
	}
	known, version, err := people.Get(ctx, a.Store, "", string(id))
	if err != nil {
		return err
	}
	// The person's id is that of their first account, so unlinking from that account detaches all the others.
	leaving := slices.Concat(known.Linked, known.InGroups)
	if args != "" {
		named, _ := a.parseID(call.Origin.Address, args)
		leaving = slices.DeleteFunc(leaving, func(account store.ID) bool { return account != named })
	} else if call.Origin.Account != id {
		leaving = append([]store.ID{call.Origin.Account}, known.InGroups...) // this account may have added the group ids
	}
	if len(leaving) == 0 {
		return i18n.Errorf("There is no such link to undo.")
	}
	for _, account := range leaving {
		leaves := func(id store.ID) bool { return id == account }
		known.Linked, known.InGroups = slices.DeleteFunc(known.Linked, leaves), slices.DeleteFunc(known.InGroups, leaves)
		call.Records = append(call.Records, links.Delete("", string(account)))
		call.Say("%s is on its own again, with the files that it had before and the tasks that were set from it.", account)
		for _, f := range a.Features {
			if f.Unlink != nil {
				effects, failed := f.Unlink(ctx, account, id)
				call.Add(effects)
				err = errors.Join(err, failed)
			}
		}
	}
	call.Records = append(call.Records, people.Put("", string(id), known).If(version), store.MarkRevocation())
	return err
}

func (a *Access) whoami(ctx context.Context, call *feature.Call, _ string) error {
	origin, lang := call.Origin, call.Origin.Lang
	_, role, roleErr := a.Identify(ctx, origin)
	lines := []string{lang.F("You are %s (%s).", origin.Account, role.name())}
	if origin.Address.Group {
		chat, err := a.Platforms.PlatformAddress(ctx, origin.Address)
		lines = append(lines, lang.F("This group is %s.", chat.ID()))
		for _, id := range origin.Within {
			lines = append(lines, lang.F("It lies within %s.", id))
		}
		call.Reply(lines...)
		return errors.Join(roleErr, err)
	}
	known, err := a.person(ctx, origin.Person)
	for _, other := range slices.Concat([]store.ID{origin.Person}, known.Linked, known.InGroups) {
		if other != origin.Account {
			lines = append(lines, lang.F("You are also %s.", other))
		}
	}
	call.Reply(lines...)
	return errors.Join(roleErr, err)
}
