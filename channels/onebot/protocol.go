package onebot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The values of retcode that mean the same on every bridge.
const (
	codeQueued        = 1
	codeWrongToken    = 1403
	codeUnknownAction = 1404
)

// inline is the value of a request's "file" that params.content is appended to.
const inline = "base64://"

type request struct {
	Action string `json:"action"`
	Params params `json:"params"`
	Echo   string `json:"echo"`
}

// params are those of every action that we call.
type params struct {
	User      value        `json:"user_id,omitempty"`
	Group     value        `json:"group_id,omitempty"`
	MessageID value        `json:"message_id,omitempty"`
	ID        string       `json:"id,omitempty"`
	Message   []outSegment `json:"message,omitempty"` // never a string, in which [CQ:…] would be obeyed
	File      string       `json:"file,omitempty"`
	FileID    string       `json:"file_id,omitempty"`
	Name      string       `json:"name,omitempty"`
	Format    string       `json:"out_format,omitempty"`
	EventType int          `json:"event_type,omitempty"`

	content io.Reader
}

// outSegment is a piece of an outgoing message.
type outSegment struct {
	Type string  `json:"type"`
	Data outData `json:"data"`
}

type outData struct {
	Text string `json:"text,omitempty"`
	ID   string `json:"id,omitempty"`
	File string `json:"file,omitempty"`
}

// frame is an answer to a call or, if it has a PostType, an event.
type frame struct {
	PostType string          `json:"post_type"`
	Echo     value           `json:"echo"`
	Status   string          `json:"status"`
	Code     int             `json:"retcode"`
	Data     json.RawMessage `json:"data"`
	Wording  string          `json:"wording"`
	Message  string          `json:"message"`
}

// result returns an answer's *refusal, or else decodes its data.
func (f frame) result(action string, into any) error {
	if f.Status == "failed" || f.Code != 0 && f.Code != codeQueued {
		return &refusal{action, f.Code, brief(cmp.Or(f.Wording, f.Message), 250)}
	}
	if into == nil || f.Data == nil {
		return nil
	}
	return decode(f.Data, into)
}

// refusal is an action that the bridge answered with a failure.
type refusal struct {
	action string
	code   int
	words  string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the bridge refused %s with code %d: %s", r.action, r.code, r.words)
}

func refused(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

// decode leaves a field of an unexpected type empty, as bridges differ in all but the basics.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil
	}
	return err
}

// value is a field that one bridge writes as a string and the next as a number or an object.
type value string

func (v *value) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(v))
	}
	*v = value(data)
	return nil
}

// MarshalJSON writes an id as a number, as the standard asks, unless JavaScript would round it.
func (v value) MarshalJSON() ([]byte, error) {
	if _, err := strconv.ParseInt(string(v), 10, 53); err == nil {
		return strconv.AppendInt(nil, v.number(), 10), nil
	}
	return json.Marshal(string(v))
}

// number is 0 for anything but an integer.
func (v value) number() int64 {
	n, _ := strconv.ParseInt(string(v), 10, 64)
	return n
}

// brief puts text on one line of at most limit characters.
func brief(text string, limit int) string {
	return fmt.Sprintf("%.*s", limit, strings.Join(strings.Fields(text), " "))
}
