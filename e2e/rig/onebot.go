//go:build unix

package rig

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

const oneBotSelf = 4242

// OneBot fakes a OneBot v11 bridge, for text only.
type OneBot struct {
	*server
	token  string
	listen string // where the daemon waits for the bridge, if it does not dial
	board  *Board
	mu     sync.Mutex
	conn   *websocket.Conn
	last   object
	serial int
	logins int
}

// NewOneBot starts a bridge for the daemon to dial.
func NewOneBot(t testing.TB) *OneBot {
	f := &OneBot{token: Word() + Word(), board: newBoard()}
	f.server = newServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+f.token {
			w.WriteHeader(http.StatusUnauthorized)
		} else if conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil); err == nil {
			f.serve(conn)
		}
	}))
	return f
}

// Reverse has the daemon wait for Dial. Call it before New.
func (f *OneBot) Reverse() *OneBot {
	f.listen = FreeAddress(f.t)
	return f
}

// Dial connects to a daemon that is listening.
func (f *OneBot) Dial() {
	conn, response, err := new(websocket.Dialer).Dial("ws://"+f.listen+"/",
		http.Header{"Authorization": {"Bearer " + f.token}, "X-Self-Id": {fmt.Sprint(oneBotSelf)}, "X-Client-Role": {"Universal"}})
	if err != nil {
		f.t.Fatal(err)
	}
	response.Body.Close()
	go f.serve(conn)
}

// Another implements Platform.
func (*OneBot) Another(t testing.TB) Platform { return NewOneBot(t) }

// Name implements Platform.
func (f *OneBot) Name() string { return "onebot" }

// Board implements Platform.
func (f *OneBot) Board() *Board { return f.board }

// Person implements Platform.
func (f *OneBot) Person(user int64) string { return fmt.Sprint("onebot:", user) }

// Config implements Platform.
func (f *OneBot) Config() map[string]any {
	if f.listen != "" {
		return object{"token": f.token, "listen": f.listen}
	}
	return object{"token": f.token, "api_url": "ws" + strings.TrimPrefix(f.url, "http")}
}

// Connections implements Platform.
func (f *OneBot) Connections() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logins
}

// Deliver implements Platform.
func (f *OneBot) Deliver(in Incoming) {
	segments := []object{{"type": "text", "data": object{"text": in.Text}}}
	if in.Mention {
		segments = append(segments, object{"type": "at", "data": object{"qq": fmt.Sprint(oneBotSelf)}})
	}
	f.mu.Lock()
	f.serial++
	f.last = object{"post_type": "message", "message_type": "private", "time": time.Now().Unix(), "self_id": oneBotSelf, "message_id": f.serial,
		"user_id": in.From, "sender": object{"user_id": in.From, "nickname": fmt.Sprint("Person", in.From)}, "message": segments}
	if in.Group != 0 {
		f.last["message_type"], f.last["group_id"] = "group", in.Group
	}
	f.mu.Unlock()
	f.Redeliver()
}

// Redeliver implements Platform.
func (f *OneBot) Redeliver() {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.conn.WriteJSON(f.last) // a bridge keeps nothing for later
}

func (f *OneBot) serve(conn *websocket.Conn) {
	defer conn.Close()
	for {
		var call struct {
			Action, Echo string
			Params       struct {
				User    int64 `json:"user_id"`
				Group   int64 `json:"group_id"`
				Message []struct{ Data struct{ Text string } }
			}
		}
		if conn.ReadJSON(&call) != nil {
			return
		}
		f.mu.Lock()
		answer := object{"echo": call.Echo, "status": "ok", "retcode": 0}
		switch call.Action {
		case "get_login_info":
			f.conn, answer["data"] = conn, object{"user_id": oneBotSelf, "nickname": "rig"}
			f.logins++
		case "send_private_msg", "send_group_msg":
			sent := Sent{Room: DM(call.Params.User)}
			if call.Action == "send_group_msg" {
				sent.Room = Group(call.Params.Group)
			}
			for _, segment := range call.Params.Message {
				sent.Text += segment.Data.Text
			}
			answer["data"] = object{"message_id": f.board.add(sent)}
		default:
			answer["status"], answer["retcode"] = "failed", 1404
		}
		_ = conn.WriteJSON(answer)
		f.mu.Unlock()
	}
}
