package onebot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/channels"
	"magpie/internal/backoff"
	"magpie/store"
)

const (
	// grace is how long a shutdown waits for messages that have arrived to be stored.
	grace = 2 * time.Second
	// maxStoreWait caps the backoff between attempts to store a message.
	maxStoreWait = 30 * time.Second
)

// Receive dials the bridge or listens for it. While listening, it outlasts the bridge's connections.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	connCtx, end := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer end(nil)
	running.Go(func() { end(a.connect(connCtx, sink)) })

	storing, stop := channels.WithGrace(ctx, grace)
	defer stop()
	for {
		if err := a.store(storing, connCtx, sink); err != nil {
			return err
		}
		select {
		case data := <-a.events:
			a.unstored = a.translate(storing, data)
		case <-connCtx.Done():
			if len(a.events) == 0 {
				return context.Cause(connCtx)
			}
		}
	}
}

// store saves the unstored messages, retrying while the connection lasts. After that, the next Receive takes over.
func (a *Adapter) store(ctx, connCtx context.Context, sink channels.Sink) error {
	retry := backoff.Policy{First: time.Second, Max: maxStoreWait}
	for tries := 1; a.unstored != nil; tries++ {
		err := sink.Accept(ctx, a.unstored)
		if err == nil {
			a.unstored = nil
			break
		}
		if tries == 1 {
			a.env.Log.Warn("a message could not be stored and will be tried again", "error", err)
		}
		if !backoff.Sleep(connCtx, retry.Delay(tries)) {
			return err
		}
	}
	return nil
}

// lookupTimeout bounds the calls that complete one message, since later ones wait behind it.
const lookupTimeout = 10 * time.Second

// event is a message or a notice. A quoted or forwarded message has the same shape.
type event struct {
	PostType   string `json:"post_type"`
	Type       string `json:"message_type"`
	NoticeType string `json:"notice_type"`
	SubType    string `json:"sub_type"`
	Time       value  `json:"time"`
	ID         value  `json:"message_id"`
	Self       value  `json:"self_id"`
	User       value  `json:"user_id"`
	Group      value  `json:"group_id"` // also set in a private chat that was opened from a group
	Sender     member `json:"sender"`
	// Message is an array of segments, or a string from a bridge that is misconfigured.
	Message json.RawMessage `json:"message"`
	File    struct {
		ID, Name, Size, URL value
	} `json:"file"`
}

type member struct {
	ID       value  `json:"user_id"`
	Nickname string `json:"nickname"`
	Card     string `json:"card"` // the name in this group
	Role     string `json:"role"`
}

func (m member) name() string { return cmp.Or(m.Card, m.Nickname) }

func (e event) author() value { return cmp.Or(e.Sender.ID, e.User) }

func (e event) inGroup() bool { return e.Type == "group" || e.NoticeType == "group_upload" }

// group is the number of the group that the event is in, or "".
func (e event) group() value {
	if e.inGroup() {
		return e.Group
	}
	return ""
}

func (e event) segments() (segments []segment) {
	_ = decode(e.Message, &segments) // anything but an array gives none
	return segments
}

// translate returns the message that an event holds, or nil.
func (a *Adapter) translate(ctx context.Context, data []byte) []channels.Message {
	var e event
	if decode(data, &e) != nil || e.User == e.Self || e.SubType == "notice" {
		return nil
	}
	var segments []segment
	switch {
	case e.NoticeType == "group_upload" || e.NoticeType == "offline_file":
		segments = []segment{{"file", fields{FileID: e.File.ID, Name: e.File.Name, Size: e.File.Size, URL: e.File.URL}}}
	case e.PostType != "message" || e.Type != "private" && e.Type != "group":
		return nil
	case strings.HasPrefix(string(e.Message), `"`):
		a.formatWarning.Do(func() {
			a.env.Log.Error("messages are being skipped because the bridge sends them as strings: set its message format (消息格式, messagePostFormat) to array")
		})
		return nil
	default:
		segments = e.segments()
	}
	if e.User.number() <= 0 || e.Self == "" || e.inGroup() && e.Group.number() <= 0 {
		a.env.Log.Warn("skipped an event that lacks the id of the account, the sender or the group")
		return nil
	}
	m := e.envelope()
	if len(segments) == 0 || len(segments) == 1 && a.uploads.isDuplicate(m, segments[0], e.NoticeType != "") {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	a.addContent(ctx, &m, e, segments)
	return []channels.Message{m}
}

// envelope returns a message with the event's sender, chat and time.
func (e event) envelope() channels.Message {
	m := channels.Message{
		ID: string(e.ID), Chat: store.Address{Chat: string(e.User)}, Sender: string(e.User),
		Name: e.Sender.name(), At: time.Now(), Addressed: true,
	}
	if seconds := e.Time.number(); seconds > 0 {
		m.At = time.Unix(seconds, 0)
	}
	if group := e.group(); group != "" {
		m.Chat = store.Address{Chat: groupPrefix + string(group), Group: true}
		m.Addressed = false
		m.Admin = e.Sender.Role == "owner" || e.Sender.Role == "admin"
		if e.SubType == "anonymous" {
			m.Sender, m.Admin = m.Chat.Chat, false
		}
	}
	// Message ids are short hashes or counters that start over, so the time tells them apart.
	m.Key = fmt.Sprintf("%s:%s:%s:%s", e.Self, m.Chat.Chat, e.Time, cmp.Or(e.ID, e.File.ID, e.File.Name))
	return m
}

// addContent adds a message's content. If a look-up fails, the message goes without that detail.
func (a *Adapter) addContent(ctx context.Context, m *channels.Message, e event, segments []segment) {
	r := reader{call: a.call, self: e.Self, sender: e.User, group: e.group()}
	quoted, hasQuote := r.quoted(ctx, segments)
	inner := r.read(ctx, segments)
	m.Text, m.Cards, m.Files, m.Forwarded = inner.text, inner.cards, inner.files, inner.forwarded
	m.Addressed = m.Addressed || inner.mentionsBot
	if m.Name == "" {
		m.Name = r.nameOf(ctx, e.User)
	}
	if hasQuote {
		m.RepliesTo(quoted)
	}
}

// uploads are the latest files that have been reported only once. A bridge may report a file
// as a message, as a notice or as both, in either order and under different ids.
type uploads []upload

type upload struct {
	chat, sender, name string
	notice             bool
	at                 time.Time
}

const keepUploads = 64

// isDuplicate reports whether a segment is the second report of a file. If not, it records it as the first.
func (u *uploads) isDuplicate(m channels.Message, s segment, notice bool) bool {
	if s.Type != "file" {
		return false
	}
	this := upload{m.Chat.Chat, m.Sender, s.Data.fileName(), notice, m.At}
	for i, first := range *u {
		sameFile := first.chat == this.chat && first.sender == this.sender && first.name == this.name
		if sameFile && first.notice != notice && first.at.Sub(this.at).Abs() < time.Minute {
			*u = slices.Delete(*u, i, i+1)
			return true
		}
	}
	*u = append(*u, this)
	*u = (*u)[max(0, len(*u)-keepUploads):]
	return false
}
