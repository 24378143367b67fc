package router

import (
	"cmp"
	"context"
	"slices"
	"time"

	"magpie/internal/charset"
	"magpie/store"
)

const (
	// An album has no end marker, so its turn starts once it has been quiet for albumWait.
	albumWait = 1200 * time.Millisecond
	// questionWait is how long a file without words waits for the question about it.
	questionWait = 2 * time.Second
	// maxTalk is how much of one overheard message is kept, in bytes.
	maxTalk = 1500
)

// input is the message as an entry of its session's inbox.
func (r *request) input(kind store.InputKind) store.Input {
	m := r.message
	input := store.Input{Session: r.session(), Kind: kind, Origin: r.origin, At: cmp.Or(m.At, time.Now()), Text: m.Text, Quote: m.Quote, Files: m.Files}
	if m.Forwarded {
		input.Forward = &m.Author
	}
	switch {
	case kind == store.Talk:
		input.Text = charset.Head(m.Text, maxTalk)
		if m.Quote != nil {
			input.Quote = &store.Quote{Name: m.Quote.Name, Text: charset.Head(m.Quote.Text, maxTalk/10)}
		}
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
	// principal is whose turn is running or comes next. It is empty if there is none.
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

// edit puts the new version of a message in the place of one that has not been answered.
func (r *request) edit(ctx context.Context, addressed bool) error {
	now, err := r.activity(ctx)
	if err != nil || r.origin.Message == "" {
		return err
	}
	same := func(origin store.Origin) bool {
		return origin.Message == r.origin.Message && origin.Account == r.origin.Account
	}
	i := slices.IndexFunc(now.inbox, func(input store.Input) bool { return same(input.Origin) && !input.Again })
	mine := now.principal.Account == r.origin.Account
	input := r.input(store.Message)
	if mine && now.Turn != nil && (slices.Contains(now.Turn.Heard, r.origin.Message) || i >= 0 && now.inbox[i].Kind.Wakes()) {
		// Tools have run, or the turn may have read the old words already: the new ones steer it.
		input.Text = "[Edited their message to:] " + input.Text
		r.Inbox = append(r.Inbox, input)
		return nil
	}
	if i < 0 { // it has been answered
		return nil
	}
	if now.inbox[i].Kind == store.Talk && !addressed {
		input = r.input(store.Talk)
	}
	input.Replaces = now.inbox[i].Seq
	r.Inbox = append(r.Inbox, input)
	if mine && now.Turn == nil { // nothing of the turn is stored yet, so it starts over
		r.Interrupts = append(r.Interrupts, store.Interrupt{Session: r.session()})
	}
	return nil
}
