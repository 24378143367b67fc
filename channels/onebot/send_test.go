package onebot

import (
	"context"
	"encoding/base64"
	"os"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

func toAnn(text string) channels.Part {
	return channels.Part{To: store.Address{Chat: "20"}, Text: text, ReplyTo: "6", First: true}
}

func toGroup(text string) channels.Part {
	return channels.Part{To: store.Address{Chat: "g20", Group: true}, Text: text, ReplyTo: "6", First: true}
}

func with(part channels.Part, name, content string) channels.Part {
	part.File = &channels.File{Name: name, Size: int64(len(content)), Content: strings.NewReader(content), Voice: name == "speech.mp3"}
	return part
}

func TestSend(t *testing.T) {
	const (
		hi     = `{"data":{"text":"hi"},"type":"text"}`
		bare   = `send_group_msg {"group_id":20,"message":[` + hi + `]}`
		quoted = `send_group_msg {"group_id":20,"message":[{"data":{"id":"6"},"type":"reply"},` + hi + `]}`
		voice  = `send_private_msg {"message":[{"data":{"file":"base64://SUQz"},"type":"record"}],"user_id":20}`
	)
	later := toGroup("hi")
	later.First = false
	long := strings.Repeat("0123456789", 10_000)
	for name, c := range map[string]struct {
		part channels.Part
		want string
	}{
		"codes stay text": {toAnn("[CQ:at,qq=all]"), `send_private_msg {"message":[{"data":{"text":"[CQ:at,qq=all]"},"type":"text"}],"user_id":20}`},
		"first in group":  {toGroup("hi"), quoted},
		"later in group":  {later, bare},
		"picture":         {with(toGroup(""), "a.bin", "GIF89a"), `send_group_msg {"group_id":20,"message":[{"data":{"file":"base64://R0lGODlh"},"type":"image"}]}`},
		"voice":           {with(toAnn(""), "speech.mp3", "ID3"), voice},
		"no picture":      {with(toGroup(""), "报告.png", "hi"), `upload_group_file {"file":"base64://aGk=","group_id":20,"name":"报告.png"}`},
		"awkward name": {with(toAnn(""), `"file":"base64://`, long),
			`upload_private_file {"file":"base64://` + base64.StdEncoding.EncodeToString([]byte(long)) + `","name":"\"file\":\"base64://","user_id":20}`},
	} {
		connected(t, name, func(r *rig) {
			same(r.t, r.adapter.Send(r.t.Context(), c.part), nil)
			same(r.t, get(r, &r.calls), []string{c.want})
		})
	}
	connected(t, "without a quote that is gone", func(r *rig) {
		r.answer("get_msg", code(1200))
		r.on("send_group_msg", func(p object) any {
			if len(p["message"].([]any)) > 1 {
				return code(1200)
			}
			return nil
		})
		same(r.t, r.adapter.Send(r.t.Context(), toGroup("hi")), nil)
		same(r.t, get(r, &r.calls), []string{quoted, `get_msg {"message_id":6}`, bare})
	})
	connected(t, "refused speech goes as a file", func(r *rig) {
		r.answer("send_private_msg", code(1200))
		same(r.t, r.adapter.Send(r.t.Context(), with(toAnn(""), "speech.mp3", "ID3")), nil)
		same(r.t, get(r, &r.calls), []string{voice, `upload_private_file {"file":"base64://SUQz","name":"speech.mp3","user_id":20}`})
	})
	connected(t, "an unreadable file leaves the connection alone", func(r *rig) {
		part := with(toGroup(""), "a", "content")
		part.File.Content = (*os.File)(nil)
		fails(r.t, r.adapter.Send(r.t.Context(), part), channels.Transient, os.ErrInvalid.Error())
		same(r.t, r.adapter.Send(r.t.Context(), later), nil)
		same(r.t, get(r, &r.calls), []string{bare})
	})
	connected(t, "typing that the bridge lacks is not tried again", func(r *rig) {
		r.answer("set_input_status", code(1404))
		fails(r.t, r.adapter.Typing(r.t.Context(), toAnn("").To, ""), channels.Refused, "1404")
	})
	connected(t, "typing shows in private only", func(r *rig) {
		same(r.t, r.adapter.Typing(r.t.Context(), toGroup("").To, ""), nil)
		same(r.t, r.adapter.Typing(r.t.Context(), toAnn("").To, ""), nil)
		same(r.t, get(r, &r.calls), []string{`set_input_status {"event_type":1,"user_id":20}`})
	})
}

func TestRefusedSends(t *testing.T) {
	for name, c := range map[string]struct {
		code   code
		status any
		tries  int
		kind   channels.FailureKind
		after  time.Duration
		words  string
	}{
		"once":           {1200, `{"online":true}`, 1, channels.Transient, retryWait, "code 1200: no luck"},
		"again":          {1200, `{"online":true}`, 2, channels.Rejected, 0, "no luck"},
		"status unknown": {100, code(1404), 2, channels.Rejected, 0, "no luck"},
		"status silent":  {1200, silence{}, 2, channels.Rejected, 0, "no luck"},
		"logged out":     {1200, `{"online":false}`, 2, channels.Transient, offlineWait, "log it in"},
		"no such action": {1404, nil, 1, channels.Rejected, 0, "lacks the action"},
	} {
		connected(t, name, func(r *rig) {
			r.answer("send_group_msg", c.code)
			r.answer("get_msg", inGroup(say("still here")))
			r.answer("get_status", c.status)
			part := toGroup("hi")
			part.Retry = true // as after a restart, which must not use up the second try
			var err error
			for range c.tries {
				ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
				err = r.adapter.Send(ctx, part)
				cancel()
			}
			fails(r.t, err, c.kind, c.words)
			same(r.t, channels.Classify(err).After, c.after)
			same(r.t, strings.Count(strings.Join(get(r, &r.calls), ""), "send_group_msg"), c.tries)
		})
	}
}

func TestSendNeedsAConnectionAndANumber(t *testing.T) {
	a := New(Config{}, channels.Env{})
	fails(t, a.Send(t.Context(), toAnn("hi")), channels.Transient, "not connected")
	fails(t, a.Send(t.Context(), channels.Part{To: store.Address{Chat: "ann"}}), channels.Refused, "neither a QQ number")
}
