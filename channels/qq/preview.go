package qq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"net/http"
	"net/url"
	"strings"
	"time"

	"magpie/channels"
	"magpie/store"
)

const (
	// streamLife is how long a stream is sure to last. QQ ends it after about ten minutes.
	streamLife = 9 * time.Minute
	// finishPatience is how long an answer waits for a stream that keeps failing.
	finishPatience = time.Minute
	// maxSkip bounds the search for an index that a stream has not had yet.
	maxSkip = 1024
)

// The values of input_state.
const (
	streamRunning = 1
	streamDone    = 10
)

// stream is a preview. Its JSON is the handle.
type stream struct {
	ID    string    `json:"id,omitempty"` // empty until QQ has taken a piece
	Cites string    `json:"cites"`
	Seq   int       `json:"seq"`
	Began time.Time `json:"began"`
	Index int       `json:"index"` // of the next piece
	// Size and Sum stand for the text that shows.
	Size int    `json:"size"`
	Sum  uint32 `json:"sum"`
	// Lines is set once QQ has refused a piece for not ending in a newline.
	Lines bool `json:"lines,omitempty"`
}

type piece struct {
	Text  string `json:"content_raw"`
	Mode  string `json:"input_mode"`
	State int    `json:"input_state"`
}

// streamOf reads a handle. Anything else gives a stream that has not begun.
func streamOf(handle string) stream {
	var s stream
	if json.Unmarshal([]byte(handle), &s) != nil {
		return stream{}
	}
	return s
}

func (s stream) handle() string {
	data, _ := json.Marshal(s) // which cannot fail
	return string(data)
}

func (s stream) leadsTo(text string) bool {
	return len(text) >= s.Size && crc32.ChecksumIEEE([]byte(text[:s.Size])) == s.Sum
}

// Preview streams a draft to a private chat. A message earns one stream, so one that is gone is not started again.
func (a *Adapter) Preview(ctx context.Context, draft channels.Draft) (string, error) {
	to := chatAt(draft.To)
	s := streamOf(draft.Handle)
	if s.ID == "" {
		s.Cites = draft.ReplyTo
		s.Seq = cmp.Or(s.Seq, streamSeq)
		s.Began = time.Now()
	}
	if !to.private || s.Cites == "" {
		return "", channels.Fail(channels.Refused, "QQ streams only a reply in a private chat")
	}
	if !s.leadsTo(draft.Text) {
		return draft.Handle, channels.Fail(channels.Rejected, "a stream's text can only grow")
	}
	err := a.grow(ctx, to, &s, draft.Text)
	if remedyFor(err) == endLines {
		s.Lines = true
		if s.ID == "" {
			s.Seq = lineStreamSeq
		}
		err = a.grow(ctx, to, &s, draft.Text)
	}
	if remedyFor(err) == skipRepeat {
		err = channels.Fail(channels.Refused, "this message has had its stream")
	}
	if err != nil {
		return draft.Handle, err
	}
	return s.handle(), nil
}

func (a *Adapter) grow(ctx context.Context, to chat, s *stream, text string) error {
	if s.Lines {
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
	if len(text) <= s.Size {
		return nil
	}
	err := a.push(ctx, to, s, piece{text, "replace", streamRunning})
	if err == nil {
		s.Size, s.Sum = len(text), crc32.ChecksumIEEE([]byte(text))
	}
	return err
}

// push sends a piece. A handle lags behind its stream if an answer of QQ's was lost
// or the handle is from before a crash, so indexes that QQ has had are skipped.
func (a *Adapter) push(ctx context.Context, to chat, s *stream, p piece) error {
	for skip := 1; ; skip *= 2 {
		var answer struct {
			ID string `json:"id"`
		}
		err := a.post(ctx, to.path+"/stream_messages", struct {
			piece
			citation
			Type   string `json:"content_type"`
			Seq    int    `json:"msg_seq"`
			Index  int    `json:"index"`
			Stream string `json:"stream_msg_id,omitempty"`
		}{p, cite(s.Cites), "markdown", s.Seq, s.Index, s.ID}, &answer)
		switch {
		case remedyFor(err) == skipRepeat && s.ID != "" && skip < maxSkip:
			s.Index += skip
		case err != nil:
			return err
		case s.ID == "" && answer.ID == "":
			return errors.New("QQ began a stream but gave no id for it")
		default:
			s.ID, s.Index = cmp.Or(s.ID, answer.ID), s.Index+1
			return nil
		}
	}
}

// replace finishes a stream with a part's text, which leaves no place for buttons. Failing that, it sends
// the part by itself. Only then does it retract the stream, so that one that is found closed
// before its time is proof that an earlier attempt showed the answer, one way or the other.
func (a *Adapter) replace(ctx context.Context, to chat, s stream, part channels.Part) error {
	if text := part.Text; part.File == nil && !part.Plain && s.leadsTo(text) {
		err := a.push(ctx, to, &s, piece{text, "replace", streamDone})
		if remedyFor(err) == endLines {
			err = a.push(ctx, to, &s, piece{text + "\n", "replace", streamDone})
		}
		switch {
		case remedyFor(err) == leaveStream, remedyFor(err) == skipRepeat: // it is closed
			if part.Retry && time.Since(s.Began) < streamLife {
				return nil
			}
		case arrived(err):
			return nil
		case mayPass(err) && time.Since(part.Created) < finishPatience:
			return err
		}
	}
	err := a.send(ctx, to, part)
	if err == nil || channels.Final(err) { // no attempt follows
		if err := a.retract(ctx, to, s); err != nil {
			a.env.Log.Debug("a stream was left to end by itself", "error", err)
		}
	}
	return err
}

// Retract ends a stream, and deletes it if it is no more than two minutes old.
func (a *Adapter) Retract(ctx context.Context, to store.Address, handle string) error {
	if s := streamOf(handle); s.ID != "" {
		return a.retract(ctx, chatAt(to), s)
	}
	return nil
}

func (a *Adapter) retract(ctx context.Context, to chat, s stream) error {
	// Appending needs no knowledge of what shows, which may be more than the handle says.
	ending := a.push(ctx, to, &s, piece{"\n", "append", streamDone})
	deleting := a.call(ctx, http.MethodDelete, to.path+"/messages/"+url.PathEscape(s.ID), body{}, nil)
	if arrived(ending) || !mayPass(ending) || deleting == nil {
		return nil
	}
	return ending
}

// typingLasts is the longest that QQ shows a mark.
const typingLasts = time.Minute

type typing struct {
	Type    int `json:"input_type"`
	Seconds int `json:"input_second"`
}

// Typing shows the mark in a private chat, as a reply and once for each message. Elsewhere it does nothing.
func (a *Adapter) Typing(ctx context.Context, to store.Address, replyTo string) error {
	in := chatAt(to)
	if !in.private || replyTo == "" {
		return nil
	}
	mark := outgoing{Type: typingMessage, Typing: typing{1, int(typingLasts.Seconds())}, citation: cite(replyTo), Seq: typingSeq}
	if err := a.post(ctx, in.path+"/messages", mark, nil); !arrived(err) {
		return err
	}
	return nil
}
