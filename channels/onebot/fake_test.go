package onebot

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/channeltest"
)

const token = "bridge-token"

type object = map[string]any

// rig is an adapter between a fake bridge and a fake sink.
type rig struct {
	channels.Sink
	t       *testing.T
	adapter *Adapter
	ended   chan error
	stop    context.CancelFunc

	mu        sync.Mutex
	conn      *websocket.Conn
	answers   map[string]func(object) any // an action's data, its failure as a code, or silence
	calls     []string
	deaf      bool // pings go unanswered
	storeErr  error
	stored    []channels.Message
	connected int
	left      int
	log       bytes.Buffer
}

type (
	code    int
	silence struct{}
)

// required lists each action's parameters.
var required = map[string]string{
	"get_login_info": "", "get_status": "", "get_msg": "message_id", "get_forward_msg": "id",
	"get_group_member_info": "group_id user_id", "set_input_status": "user_id event_type",
	"send_private_msg": "user_id message", "send_group_msg": "group_id message",
	"upload_private_file": "user_id file name", "upload_group_file": "group_id file name",
	"get_record": "file out_format", "get_image": "file", "get_file": "file_id",
	"get_private_file_url": "file_id", "get_group_file_url": "group_id file_id",
}

// newRig points an adapter at the fake bridge, which also serves /files/NAME.
func newRig(t *testing.T, cfg Config) *rig {
	r := &rig{t: t, answers: map[string]func(object) any{}, ended: make(chan error, 1)}
	r.adapter = New(cfg, channels.Env{HTTP: channeltest.Serve(t, r).Client(), Log: slog.New(slog.NewTextHandler(r, nil))})
	return r
}

// connected runs a test in a bubble, with the adapter connected to the bridge.
func connected(t *testing.T, name string, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{URL: "ws://bridge.test/", Token: token})
			r.receive()
			synctest.Wait()
			test(r)
		})
	})
}

func (r *rig) receive() {
	ctx, stop := context.WithCancel(r.t.Context())
	r.stop = stop
	go func() { r.ended <- r.adapter.Receive(ctx, r) }()
}

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch name, isFile := strings.CutPrefix(req.URL.Path, "/files/"); {
	case isFile && req.Header.Get("Authorization") != "":
		r.t.Error("a download was shown the token")
	case name == "expired":
		w.WriteHeader(http.StatusBadRequest)
	case name == "busy":
		w.WriteHeader(http.StatusServiceUnavailable)
	case isFile:
		fmt.Fprint(w, "content of ", name)
	case name == "/strict" && req.Header.Get("Authorization") != "Bearer "+token:
		w.WriteHeader(http.StatusForbidden)
	default:
		conn, err := new(websocket.Upgrader).Upgrade(w, req, nil)
		switch {
		case err != nil:
			r.t.Error(err)
		case req.Header.Get("Authorization") != "Bearer "+token:
			_ = conn.WriteJSON(object{"status": "failed", "retcode": 1403, "echo": nil})
			conn.Close()
		default:
			r.bridge(conn)
		}
	}
}

// bridge answers calls until the connection ends.
func (r *rig) bridge(conn *websocket.Conn) {
	defer conn.Close()
	conn.SetReadLimit(50 << 20)
	pong := conn.PingHandler()
	conn.SetPingHandler(func(data string) error {
		if get(r, &r.deaf) {
			return nil
		}
		return pong(data)
	})
	set(r, &r.conn, conn)
	for {
		_, data, err := conn.ReadMessage()
		if err != nil {
			return
		}
		var call struct {
			Action string
			Params object
			Echo   any
		}
		if json.Unmarshal(data, &call) != nil {
			continue
		}
		if err := check(call.Action, call.Params); err != nil || call.Echo == nil {
			r.t.Errorf("%.200s breaks the protocol: %v", data, err)
		}
		r.mu.Lock()
		if call.Action != "get_login_info" {
			shown, _ := json.Marshal(call.Params)
			r.calls = append(r.calls, call.Action+" "+string(shown))
		}
		answer := r.answers[call.Action]
		r.mu.Unlock()
		go func() {
			reply := object{"status": "ok", "retcode": 0, "data": nil, "echo": call.Echo}
			if answer != nil {
				reply["data"] = answer(call.Params)
			}
			switch data := reply["data"].(type) {
			case silence:
				return
			case code:
				reply["status"], reply["retcode"], reply["data"], reply["wording"] = "failed", data, nil, "no\nluck"
			}
			text, _ := json.Marshal(reply)
			write(conn, string(text))
		}()
	}
}

var writing sync.Mutex

func write(conn *websocket.Conn, text string) {
	writing.Lock()
	defer writing.Unlock()
	_ = conn.WriteMessage(websocket.TextMessage, []byte(text))
}

func check(action string, p object) error {
	names, known := required[action]
	if !known {
		return errors.New("unknown action")
	}
	for name := range strings.FieldsSeq(names) {
		if _, number := p[name].(float64); p[name] == nil || number != slices.Contains([]string{"user_id", "group_id", "message_id", "event_type"}, name) {
			return fmt.Errorf("%s is missing or of the wrong type", name)
		}
	}
	if strings.HasPrefix(action, "upload_") {
		return checkFile(p["file"])
	}
	segments, isArray := p["message"].([]any)
	if strings.HasPrefix(action, "send_") && (!isArray || p["user_id"] != nil && p["group_id"] != nil) {
		return errors.New("not an array of segments for one chat")
	}
	for _, s := range segments {
		if s := s.(object); s["type"] == "image" || s["type"] == "record" {
			return checkFile(s["data"].(object)["file"])
		}
	}
	return nil
}

func checkFile(file any) error {
	encoded, ok := strings.CutPrefix(file.(string), "base64://")
	if !ok {
		return errors.New("a path is not on the bridge's disk")
	}
	_, err := io.Copy(io.Discard, base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	return err
}

func get[T any](r *rig, field *T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *field
}

func set[T any](r *rig, field *T, to T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*field = to
}

func (r *rig) on(action string, answer func(object) any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[action] = answer
}

// answer fixes an action's result: JSON in a string, a code or silence.
func (r *rig) answer(action string, result any) {
	if text, ok := result.(string); ok {
		result = json.RawMessage(text)
	}
	r.on(action, func(object) any { return result })
}

// push sends frames and returns all that has been stored once things are at rest.
func (r *rig) push(frames ...string) []channels.Message {
	for _, frame := range frames {
		write(get(r, &r.conn), frame)
	}
	synctest.Wait()
	return get(r, &r.stored)
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.log.String(), text)
}

func (r *rig) Disconnected(error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left++
}

func (r *rig) Connected() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connected++
}

func (r *rig) Accept(ctx context.Context, messages []channels.Message, _ ...channels.Cursor) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := errors.Join(r.storeErr, ctx.Err()); err != nil {
		return err
	}
	r.stored = append(r.stored, messages...)
	return nil
}

// In events the bot is 10, Ann is 20, and her group is 20 too.
func private(segments string) string {
	return `{"post_type":"message","message_type":"private","time":1700000000,"self_id":10,"user_id":20,"message_id":-5,
		"sender":{"nickname":"Ann"},"message":[` + segments + `]}`
}

func inGroup(segments string) string {
	return `{"post_type":"message","message_type":"group","time":1700000000,"self_id":"10","user_id":"20","group_id":"20","message_id":"6",
		"sender":{"nickname":"Ann","card":"Annie","role":"admin"},"message":[` + segments + `]}`
}

func seg(kind, data string) string   { return `{"type":"` + kind + `","data":{` + data + `}}` }
func say(text string) string         { return seg("text", fmt.Sprintf(`"text":%q`, text)) }
func join(segments ...string) string { return strings.Join(segments, ",") }

func texts(messages []channels.Message) (all []string) {
	for _, m := range messages {
		all = append(all, m.Text)
	}
	return all
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %.500s\nwant %.500s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func fails(t *testing.T, err error, kind channels.FailureKind, words string) {
	t.Helper()
	if err == nil || channels.Classify(err).Kind != kind || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want kind %d with %q", err, kind, words)
	}
}
