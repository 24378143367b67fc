package router

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/store"
)

const (
	// linkCodes holds the account that asked for a code, by the code's hash.
	linkCodes = store.Kind[store.ID]("link.code")
	codeLife  = 10 * time.Minute
)

func codeName(code string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ToUpper(code))))
}

func (r *request) link(ctx context.Context) error {
	switch {
	case r.origin.Address.Group:
		// Whoever has read a code that was posted here could use it.
		r.Records = append(r.Records, linkCodes.Delete("", codeName(r.args)))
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
		r.Records = append(r.Records, linkCodes.Put("", codeName(code), r.origin.Account).For(codeLife))
		r.say("Within ten minutes, send me this in private from your other account. Whoever sends it shares your role, files and tasks, so show it to nobody.\n/link %s", code)
	}
	return nil
}

// redeem joins the sender's account to the person who asked for the code.
func (r *request) redeem(ctx context.Context) error {
	account, version, err := linkCodes.Get(ctx, r.Store, "", codeName(r.args))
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
	mine, _, err := people.Get(ctx, r.Store, "", string(r.origin.Person))
	switch {
	case err != nil:
		return err
	case account == r.origin.Account:
		r.say("Send that code from your other account.")
	case len(mine.Linked) > 0:
		r.say("This account is linked already. Send /unlink first, or ask for the code here and send it from the other account.")
	case r.role > firstRole:
		// Otherwise a member could gain an owner's rights by talking them into sending a code.
		r.say("This account has more rights than the one that asked for the code. Send /link here, and the code from there.")
	default:
		r.Records = append(r.Records, linkCodes.Delete("", codeName(r.args)).If(version))
		return r.join(ctx, first)
	}
	return nil
}

func (r *request) join(ctx context.Context, first store.Origin) error {
	account := r.origin.Account
	if err := r.bringFiles(first.Person); err != nil {
		r.Log.Error("a linked account's files cannot be copied", "account", account, "error", err)
		r.say("Something went wrong on my side, and the log has the details. Please ask again.")
		return nil
	}
	known, version, err := people.Get(ctx, r.Store, "", string(first.Person))
	if err != nil {
		return err
	}
	known.Linked = append(known.Linked, account)
	r.Records = append(r.Records, people.Put("", string(first.Person), known).If(version), links.Put("", string(account), link{Person: first.Person}))
	for _, chat := range []store.Origin{r.origin, first} {
		r.Outbox = append(r.Outbox, chat.Say("%s and %s are linked now, and share their role, files and tasks. /unlink undoes this.", first.Account, account))
	}
	return r.moveJobs(ctx, account, account, first.Person)
}

// bringFiles copies the sender's files to a person's workspace. Their own stays, for when they unlink.
func (r *request) bringFiles(to store.ID) error {
	mine, err := r.Workspaces.Open(string(r.origin.Account))
	if err != nil {
		return err
	}
	defer mine.Close()
	theirs, err := r.Workspaces.Open(string(to))
	if err != nil {
		return err
	}
	defer theirs.Close()
	return theirs.Adopt(mine, "from-"+r.origin.Address.Channel)
}

// moveJobs gives the jobs that were created from an account to another person.
func (r *request) moveJobs(ctx context.Context, account, from, to store.ID) error {
	jobs, err := r.Store.Jobs(ctx, from)
	for _, job := range jobs {
		if job.Origin.Account == account {
			job.Origin.Person = to
			r.Jobs = append(r.Jobs, job)
		}
	}
	return err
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
	return err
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
	leaving := slices.Clone(known.Linked)
	if r.origin.Account != id {
		leaving = []store.ID{r.origin.Account}
	}
	if r.args != "" {
		named, _ := r.parseID(r.args)
		linked, _, err := links.Get(ctx, r.Store, "", string(named))
		if leaving = nil; err != nil {
			return err
		} else if linked.Person == id {
			leaving = []store.ID{named}
		}
	}
	if len(leaving) == 0 {
		r.say("There is no such link to undo.")
		return nil
	}
	for _, account := range leaving {
		known.Linked = slices.DeleteFunc(known.Linked, func(linked store.ID) bool { return linked == account })
		r.Records = append(r.Records, links.Delete("", string(account)))
		r.say("%s is on its own again, with the files that it had before and the tasks that were set from it.", account)
		if err := r.moveJobs(ctx, account, id, account); err != nil {
			return err
		}
	}
	r.Records = append(r.Records, people.Put("", string(id), known).If(version))
	return nil
}
