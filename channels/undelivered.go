package channels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"magpie/store"
)

// Undelivered is a chat's record of the parts that could not be delivered.
type Undelivered struct {
	To    store.Address `json:"to"`
	Parts []DeadPart    `json:"parts"` // oldest first
	// Dropped counts the parts before those, for which there was no room.
	Dropped int `json:"dropped,omitempty"`
	// Announced is how many of them the owners have heard of.
	Announced int       `json:"announced,omitempty"`
	Told      time.Time `json:"told"` // when the owners last heard of it
}

// DeadPart is a part that was given up.
type DeadPart struct {
	At    time.Time `json:"at"`
	Text  string    `json:"text,omitempty"`
	File  string    `json:"file,omitempty"`
	Cause string    `json:"cause"`
	// Kept is the copy of File, for sending it again.
	Kept *store.File `json:"kept,omitempty"`
}

// DeadLetters holds an Undelivered by address key, for holdFor after its last failure.
const DeadLetters = store.Kind[Undelivered]("undelivered")

// keptFiles marks the spooled files that belong to an Undelivered. Each record is named after its file and holds
// the address key, so that the file can be deleted whether the Undelivered is erased, trimmed or expires.
const keptFiles = store.Kind[string]("undelivered-file")

// The limits of one chat's record. Beyond them the oldest parts are dropped, and the owners are told.
const (
	maxDeadParts = 1000
	maxDeadText  = 1 << 20
	maxDeadFiles = 500 << 20
)

func (u *Undelivered) add(part DeadPart) {
	u.Parts = append(u.Parts, part)
	var kept, text int
	var files int64
	for _, part := range slices.Backward(u.Parts) {
		if text += len(part.Text); part.Kept != nil {
			files += part.Kept.Size
		}
		if kept > 0 && (kept == maxDeadParts || text > maxDeadText || files > maxDeadFiles) {
			break
		}
		kept++
	}
	u.Dropped += len(u.Parts) - kept
	u.Parts = u.Parts[len(u.Parts)-kept:]
}

// Shown returns the parts for a listing. If any were dropped, a first entry says how many.
func (u Undelivered) Shown() (parts []DeadPart) {
	if u.Dropped > 0 {
		parts = append(parts, DeadPart{At: u.Parts[0].At, Cause: fmt.Sprintf("%d earlier messages are not kept, as there were too many", u.Dropped)})
	}
	for _, part := range u.Parts {
		part.Kept = nil
		parts = append(parts, part)
	}
	return parts
}

// Resend returns the writes that queue the parts again, with their files. The caller deletes the record in the same commit.
func (u Undelivered) Resend() (effects store.Effects) {
	for _, part := range u.Parts {
		if part.Kept != nil {
			effects.Records = append(effects.Records, keptFiles.Delete("", part.Kept.Copy))
		}
		if part.Text != "" || part.Kept != nil {
			effects.Outbox = append(effects.Outbox, store.Letter{To: u.To, Text: part.Text, File: part.Kept})
		}
	}
	return effects
}

// SweepUndelivered deletes the files of undelivered parts that have been deleted or have expired.
func (h *Hub) SweepUndelivered(ctx context.Context) error {
	marks, err := h.Store.Records(ctx, string(keptFiles), "")
	if err != nil {
		return err
	}
	for _, mark := range marks {
		chat, err := keptFiles.Decode(mark)
		record, _, getErr := DeadLetters.Get(ctx, h.Store, "", chat)
		if err := errors.Join(err, getErr); err != nil {
			return err
		}
		if slices.ContainsFunc(record.Parts, func(part DeadPart) bool { return part.Kept != nil && part.Kept.Copy == mark.Name }) {
			continue
		}
		// A conflict means that the file is being sent again.
		switch err := h.Store.Apply(ctx, store.Effects{Records: []store.Record{keptFiles.Delete("", mark.Name).If(mark.Version)}}); {
		case err == nil:
			_ = h.Spool.Remove(mark.Name) // if this fails, Sweep removes it later
		case !errors.Is(err, store.ErrConflict):
			return err
		}
	}
	return nil
}

// giveUp records a part as undelivered, tells the chat if possible, and tells the owners at most once a day.
// It reports whether the record now owns the letter's file.
func (c *channel) giveUp(ctx context.Context, letter store.Letter, failure *Failure) (effects store.Effects, tookFile bool) {
	dead := DeadPart{At: time.Now(), Text: letter.Parts[0].Plain, Cause: c.Secrets.Hide(failure.Error())}
	if letter.File != nil && letter.Done == 0 {
		dead.File, dead.Kept = letter.File.Name, letter.File
	}
	c.log.Error("a message could not be delivered", "to", letter.To.Key(), "error", failure)
	if letter.Notice {
		return effects, false
	}
	tell := func(notice store.Letter) {
		notice.Notice = true
		effects.Outbox = append(effects.Outbox, notice)
	}
	chat := store.Origin{Address: letter.To, Message: letter.ReplyTo, Lang: letter.Lang}
	switch {
	case dead.File != "" && letter.File.Instead != "" && failure.Kind != Refused:
		instead := chat.Reply(letter.File.Instead)
		instead.Markdown = true
		return store.Effects{Outbox: []store.Letter{instead}}, false
	case failure.Kind == TooLarge:
		tell(chat.Say("%s is too large to send here. Ask for a smaller or split version.", dead.File))
	case failure.Kind != Refused && failure.Kind != Held:
		tell(chat.Say("A message of mine could not be delivered: %s", dead.Cause))
	}

	// Without the old record or the owners the failure is still logged and recorded, so these errors are ignored.
	record, _, _ := DeadLetters.Get(ctx, c.Store, "", letter.To.Key())
	record.To = letter.To
	record.add(dead)
	daily := time.Since(record.Told) >= 24*time.Hour
	dropped := record.Dropped > record.Announced && (daily || record.Announced == 0)
	if owners, err := c.host.Owners(ctx); err == nil && (daily || dropped) {
		record.Told, record.Announced = dead.At, record.Dropped
		for _, owner := range owners {
			switch {
			case owner.Address.ID() == letter.To.ID():
			case dropped:
				tell(owner.Say("So many messages to %s could not be delivered that the oldest are no longer kept. Dropped so far: %d", letter.To.Key(), record.Dropped))
			default:
				tell(owner.Say("A message to %s could not be delivered: %s", letter.To.Key(), dead.Cause))
			}
		}
	}
	effects.Records = []store.Record{DeadLetters.Put("", letter.To.Key(), record).For(holdFor)}
	if dead.Kept != nil {
		effects.Records = append(effects.Records, keptFiles.Put("", dead.Kept.Copy, letter.To.Key()))
	}
	return effects, dead.Kept != nil
}
