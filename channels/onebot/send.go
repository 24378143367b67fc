package onebot

import (
	"context"
	"strings"
	"time"

	"magpie/channels"
	"magpie/store"
)

const (
	maxPicture = 20 << 20 // a larger one goes as a file
	// retryWait is the wait before the only retry of a send that QQ refused.
	retryWait = 10 * time.Second
	// offlineWait is the time between attempts while the bridge's account is logged out.
	offlineWait = time.Minute
)

// recipient is a person or a group.
type recipient struct {
	params
	kind string // as in the names of actions
}

func recipientAt(to store.Address) (recipient, error) {
	number, group := strings.CutPrefix(to.Chat, groupPrefix)
	switch {
	case value(number).number() <= 0:
		return recipient{}, channels.Fail(channels.Refused, "%q is neither a QQ number nor %s and a group's number", to.Chat, groupPrefix)
	case group:
		return recipient{params{Group: value(number)}, "group"}, nil
	}
	return recipient{params{User: value(number)}, "private"}, nil
}

// Send delivers a text or a file.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	to, err := recipientAt(part.To)
	if err != nil {
		return err
	}
	if part.File != nil {
		err = a.sendFile(ctx, to, part.File)
	} else {
		err = a.sendText(ctx, to, part)
	}
	if refused(err) {
		return a.afterRefusal(ctx, part.Key, err)
	}
	return err
}

func (a *Adapter) sendText(ctx context.Context, to recipient, part channels.Part) error {
	action, text := "send_"+to.kind+"_msg", outSegment{"text", outData{Text: part.Text}}
	if part.Quotes() {
		to.Message = []outSegment{{"reply", outData{ID: part.ReplyTo}}, text}
		if err := a.call(ctx, action, to.params, nil); !refused(err) || !a.gone(ctx, part.ReplyTo) {
			return err
		}
	}
	to.Message = []outSegment{text}
	return a.call(ctx, action, to.params, nil)
}

// gone reports whether a message has been recalled or forgotten.
func (a *Adapter) gone(ctx context.Context, id string) bool {
	var found event
	err := a.call(ctx, "get_msg", params{MessageID: value(id)}, &found)
	return refused(err) || err == nil && len(found.segments()) == 0
}

// sendFile sends a picture or speech as a message and, failing that, uploads it like any other file.
func (a *Adapter) sendFile(ctx context.Context, to recipient, file *channels.File) error {
	if kind := segmentFor(file); kind != "" {
		p := to.params
		p.Message, p.content = []outSegment{{kind, outData{File: inline}}}, file.Reader()
		if err := a.call(ctx, "send_"+to.kind+"_msg", p, nil); !refused(err) {
			return err
		}
	}
	to.File, to.Name, to.content = inline, file.Name, file.Reader()
	return a.call(ctx, "upload_"+to.kind+"_file", to.params, nil)
}

// segmentFor returns the type of segment that shows a file within the chat, or "".
func segmentFor(file *channels.File) string {
	if file.Voice {
		return "record"
	}
	switch file.ContentType() {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		if file.Size <= maxPicture {
			return "image"
		}
	}
	return ""
}

// afterRefusal decides what to do after a refused send. Bridges give one code for a mute, a filtered text and a
// passing fault, and QQ bans accounts that keep trying, so a part is retried only once unless the account is logged out.
func (a *Adapter) afterRefusal(ctx context.Context, key string, err error) error {
	if channels.Classify(err).Code == codeUnknownAction {
		return channels.Fail(channels.Rejected, "the bridge lacks the action, so use one that has it, such as NapCat (%w)", err)
	}
	status := struct{ Online bool }{Online: true} // unless the bridge says otherwise
	_ = a.call(ctx, "get_status", params{}, &status)
	if !status.Online {
		return channels.Fail(channels.Transient, "the bridge's QQ account is offline: log it in again").RetryAfter(offlineWait)
	}
	if _, again := a.refusedParts.Get(key); again {
		return &channels.Failure{Kind: channels.Rejected, Err: err}
	}
	a.refusedParts.Put(key, true)
	return &channels.Failure{After: retryWait, Err: err}
}

// Typing implements channels.Typer, through an extension of NapCat's. Groups have no typing indicator.
func (a *Adapter) Typing(ctx context.Context, address store.Address, _ string) error {
	to, err := recipientAt(address)
	if err != nil || to.Group != "" {
		return err
	}
	to.EventType = 1 // typing, as opposed to speaking
	return a.call(ctx, "set_input_status", to.params, nil)
}
