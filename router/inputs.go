package router

import (
	"cmp"
	"context"
	"slices"
	"time"

	"magpie/channels"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// An album has no end marker, so its turn starts once it has been quiet for albumWait.
	albumWait = 1200 * time.Millisecond
	// questionWait is how long a file without a caption waits for a question about it.
	questionWait = 2 * time.Second
	// maxTalk is how many bytes are kept of a group message that is not addressed to the bot.
	maxTalk = 1500
)

// input returns the message as an entry for its session's inbox.
func (r *request) input(kind store.InputKind) store.Input {
	m := r.message
	input := store.Input{Session: r.session(), Kind: kind, Origin: r.Origin, At: cmp.Or(m.At, time.Now()), Text: m.Text, Quote: m.Quote, Files: m.Files, Cards: m.Cards}
	if kind.Wakes() {
		input.Opening = m.Opening
	} else if m.Quote != nil {
		input.Quote = &store.Quote{Name: m.Quote.Name, Text: charset.Head(m.Quote.Text, maxTalk/10)}
	}
	if m.Forwarded {
		input.Forward = &m.Author
	}
	switch {
	case kind == store.Talk:
		input.Text, input.Cards = charset.Head(m.Text, maxTalk), charset.Head(m.Cards, maxTalk)
	case m.Text == "" && slices.ContainsFunc(m.Files, func(file store.Attachment) bool { return !file.Voice }):
		input.NotBefore = time.Now().Add(questionWait)
	case m.Album:
		input.NotBefore = time.Now().Add(albumWait)
	}
	return input
}

// activity is what a chat's session is doing.
type activity struct {
	store.Session
	inbox []store.Input
	// principal is the person whose turn is running or comes next, or zero if there is none.
	principal store.Origin
}

func (r *request) activity(ctx context.Context) (a activity, err error) {
	if a.Session, err = r.Store.Session(ctx, r.session()); err != nil {
		return a, err
	}
	a.inbox, err = r.Store.Inbox(ctx, r.session())
	if a.Turn != nil {
		a.principal = a.Turn.Origin
	} else if i := firstWaking(a.inbox); i >= 0 {
		a.principal = a.inbox[i].Origin
	}
	return a, err
}

func firstWaking(inbox []store.Input) int {
	return slices.IndexFunc(inbox, func(input store.Input) bool { return input.Kind.Wakes() })
}

// edit handles an edited message. If the old version is still unread, the new one replaces it. If the edit addresses the bot for the
// first time, it is answered. Otherwise it becomes a note for the sender's next step or the chat's next turn.
func (r *request) edit(ctx context.Context, addressed bool) error {
	now, err := r.activity(ctx)
	if err != nil || r.Origin.Message == "" {
		return err
	}
	var old, noted store.Input // the message itself and an earlier edit of it, if they are in the inbox
	for _, input := range now.inbox {
		if input.Key == r.editKey() {
			noted = input
		} else if input.Origin.Message == r.Origin.Message && input.Origin.Account == r.Origin.Account && !input.Again {
			old = input
		}
	}
	typed, waiting := !r.message.Passive, old.Kind.Wakes()
	mine := now.principal.Account == r.Origin.Account
	heard := mine && now.Turn != nil && slices.Contains(now.Turn.MessageIDs, r.Origin.Message)
	asks := typed && addressed && !waiting && !heard && (r.message.Unasked || old.Seq != 0)
	note := r.editNote(noted, addressed || waiting || heard)
	input := r.input(store.Message)
	switch {
	case typed && waiting && (!mine || now.Turn == nil):
		input.Replaces, input.Edited = old.Seq, old.Edited
		if mine { // nothing of the turn is stored yet, so it starts over
			r.Interrupts = append(r.Interrupts, store.Interrupt{Session: r.session()})
		}
	case asks, typed && heard && now.Turn.Asks(): // the pending approval was asked for the old text
		if refused, err := r.refuseFlood(ctx, ""); refused || err != nil {
			return err
		}
		if !now.Busy { // otherwise a turn may be reading the old version, and would consume the new one unread
			input.Replaces = old.Seq
		}
		input.Edited = input.Replaces == 0
	case old.Kind == store.Talk && !now.Busy:
		input = r.input(store.Talk)
		input.Replaces = old.Seq
	default:
		r.Inbox = append(r.Inbox, note)
		return nil
	}
	r.Inbox = append(r.Inbox, input)
	if noted.Seq != 0 { // replace the earlier edit, which would look like the newest version
		r.Inbox = append(r.Inbox, note)
	}
	return nil
}

// editKey makes a new edit of a message replace a waiting one, so that a live location cannot fill the inbox.
func (r *request) editKey() string { return "edit " + r.Origin.Message }

// editNote returns the edit as an input that starts no turn. It replaces earlier, which may be zero.
func (r *request) editNote(earlier store.Input, forBot bool) store.Input {
	note := r.input(store.Talk)
	if forBot {
		note = r.input(store.Edit)
	}
	note.Edited, note.Key = true, r.editKey()
	switch {
	case !r.message.FilesChanged && len(earlier.Files) == 0: // they need not be fetched again
		note.Text, note.Files = channels.WithFileNames(note.Text, note.Files), nil
	case r.message.FilesChanged && len(note.Files) == 0:
		note.Text += " " + channels.Tag("its files were removed")
	}
	return note
}
