package router

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/store"
)

const (
	// claimed holds the owner who sent /claim. The configuration's owners, once there are any, replace them.
	claimed = store.Kind[store.ID]("owner")
	// claimCodes holds, by daemon, the hash of the code that it printed. One that has stopped leaves its code for shareCodeFor.
	claimCodes   = store.Kind[string]("claim.code")
	shareCodeFor = 24 * time.Hour
)

// ShareCode has every daemon on the store take Code, in the place of the one that this daemon had before a restart.
func (a *Access) ShareCode(ctx context.Context, daemon int) error {
	shared := claimCodes.Put("", strconv.Itoa(daemon), hashCode(a.Code)).For(shareCodeFor)
	return a.Store.Apply(ctx, store.Effects{Records: []store.Record{shared}})
}

// hashCode is all that the store keeps of a one-time code, which may be typed in either case.
func hashCode(code string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ToUpper(code))))
}

func (r *request) claim(ctx context.Context) error {
	owners, ownersErr := r.owners(ctx)
	valid, codesErr := claimCodes.List(ctx, r.Store, "")
	if err := errors.Join(ownersErr, codesErr); err != nil {
		return err
	}
	valid = append(valid, hashCode(r.Code))
	anonymous := r.origin.Address.Group && r.origin.Account == r.origin.Address.ID()
	switch {
	case len(owners) > 0 && r.role == stranger:
		return r.turnAway(ctx)
	case len(owners) > 0:
		r.say("This bot has an owner already.")
	case anonymous || r.origin.Account == r.Operator:
		r.say("Send that from your own account, in a private chat with the bot.")
	case r.args == "" || !slices.Contains(valid, hashCode(r.args)): // the time of comparing hashes tells nothing of a code
		r.say("That is not the code. The daemon's log shows it, and it changes with each start.")
	default:
		r.Records = append(r.Records, claimed.Put("", "claimed", r.origin.Account).If(0))
		r.say("You are the owner now. Say something, or send /help.")
	}
	return nil
}
