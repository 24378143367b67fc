//go:build unix

package rig

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// Fields is a JSON object.
type Fields = map[string]any

// Serve starts a server on loopback and returns its URL.
func Serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

// ServeModel starts a server that answers chat completions and nothing else, and returns its URL.
func ServeModel(t *testing.T, handler http.HandlerFunc) string {
	mux := http.NewServeMux()
	mux.Handle("POST /chat/completions", handler)
	return Serve(t, mux.ServeHTTP)
}

func answerJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func decodeFields(data []byte) (all Fields) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&all)
	return all
}

func relayTo(e *Env) *httputil.ReverseProxy {
	target, _ := url.Parse(e.Config()["api_url"].(string))
	relay := httputil.NewSingleHostReverseProxy(target)
	relay.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return relay
}

// ReshapeTelegram lets a test change updates into kinds that the fake lacks. refuse may give a reason to refuse a call.
func ReshapeTelegram(t *testing.T, e *Env, reshape func(update, message Fields), refuse func(body string) string) {
	relay := relayTo(e)
	relay.ModifyResponse = func(r *http.Response) error {
		if !strings.HasSuffix(r.Request.URL.Path, "/getUpdates") {
			return nil
		}
		data, _ := io.ReadAll(r.Body)
		all := decodeFields(data)
		updates, _ := all["result"].([]any)
		for _, update := range updates {
			reshape(update.(Fields), update.(Fields)["message"].(Fields))
		}
		data, _ = json.Marshal(all)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(data)), -1
		r.Header.Del("Content-Length")
		return nil
	}
	e.Set("channels.telegram.api_url", Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if refuse != nil && refuse(string(body)) != "" {
			answerJSON(w, 400, Fields{"ok": false, "error_code": 400, "description": refuse(string(body))})
			return
		}
		relay.ServeHTTP(w, r)
	}))
}

// AsEdits turns each message that starts with "edit " into an edit of the first.
func AsEdits(update, m Fields) {
	if text, ok := strings.CutPrefix(m["text"].(string), "edit "); ok {
		m["message_id"], m["text"], m["edit_date"] = 1, text, time.Now().Unix()
		update["edited_message"] = m
		delete(update, "message")
	}
}

// ReshapeDiscord does the same for Discord's messages. gets answers GET requests by the end of their path.
func ReshapeDiscord(t *testing.T, e *Env, reshape func(message Fields), gets map[string]any) {
	relay, socket := relayTo(e), "ws"+strings.TrimPrefix(e.Config()["api_url"].(string), "http")+"/socket"
	e.Set("channels.discord.api_url", Serve(t, func(w http.ResponseWriter, r *http.Request) {
		for end, body := range gets {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, end) {
				answerJSON(w, 200, body)
				return
			}
		}
		switch {
		case strings.Contains(r.URL.Path, "/gateway"):
			answerJSON(w, 200, Fields{"url": "ws://" + r.Host + "/socket", "shards": 1})
		case strings.HasPrefix(r.URL.Path, "/socket"):
			far, handshake, err := websocket.DefaultDialer.Dial(socket, nil)
			if err != nil {
				return
			}
			defer handshake.Body.Close()
			defer far.Close()
			near, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
			if err != nil {
				return
			}
			defer near.Close()
			go func() {
				defer far.Close()
				for kind, data, err := near.ReadMessage(); err == nil; kind, data, err = near.ReadMessage() {
					_ = far.WriteMessage(kind, data)
				}
			}()
			for _, data, err := far.ReadMessage(); err == nil; _, data, err = far.ReadMessage() {
				event := decodeFields(data)
				if event["t"] == "MESSAGE_CREATE" {
					reshape(event["d"].(Fields))
				}
				_ = near.WriteJSON(event)
			}
		default:
			relay.ServeHTTP(w, r)
		}
	}))
}

// WithToolServer starts the daemon with the MCP server "depot", which has one tool, and returns the model's name for it.
func WithToolServer(t *testing.T, e *Env, tool Fields, call func(arguments Fields) Fields) string {
	e.Set("mcp", []Fields{{"name": "depot", "members": true, "url": Serve(t, func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		request := decodeFields(data)
		params, _ := request["params"].(Fields)
		reply := Fields{"jsonrpc": "2.0", "id": request["id"]}
		switch {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		case request["id"] == nil:
			w.WriteHeader(http.StatusAccepted)
			return
		case request["method"] == "initialize":
			reply["result"] = Fields{"protocolVersion": "2025-06-18", "capabilities": Fields{"tools": Fields{}}, "serverInfo": Fields{"name": "depot", "version": "1"}}
		case request["method"] == "tools/list":
			reply["result"] = Fields{"tools": []Fields{tool}}
		case request["method"] == "tools/call" && params["name"] == tool["name"]:
			arguments, _ := params["arguments"].(Fields)
			reply["result"] = call(arguments)
		default:
			reply["error"] = Fields{"code": -32601, "message": "unknown"}
		}
		answerJSON(w, 200, reply)
	})}}).Start()
	var name []byte
	e.Await("the server's tool", func() bool {
		time.Sleep(200 * time.Millisecond)
		name = regexp.MustCompile(`mcp__depot__[\w-]+`).Find([]byte(e.Use(Ben, Tool("load_tools", "query", "depot"))))
		return name != nil
	})
	return string(name)
}

// ToolText is an MCP result with one text.
func ToolText(text string) Fields { return Fields{"content": []Fields{{"type": "text", "text": text}}} }

// WrittenCall is a scenario in which the model's first reply holds a call to write_file in its own markup, and a second makes a proper call.
func WrittenCall(t *testing.T, markup string, unseen ...string) {
	e := OnTelegram(t).Start()
	var asked atomic.Int64
	e.Send(Incoming{From: Ann, Text: "Put leeks on my list"}, func(r Request) Reply {
		switch {
		case len(r.Results()) > 0:
			return Reply{Text: "The list is saved."}
		case asked.Add(1) > 1:
			return Reply{Calls: []Call{Tool("write_file", "path", "list.txt", "content", "leeks")}}
		}
		return Reply{Text: "Saving it now.\n\n" + markup}
	})
	if !Eventually(8*time.Second, func() bool { return e.Count(DM(Ann), "The list is saved.") > 0 }) {
		t.Errorf("the turn ended without the call; the chat shows %q", e.Board().Text(DM(Ann)))
	}
	Lacks(t, "the chat", e.Board().Text(DM(Ann)), unseen...)
	Has(t, "the file", e.Use(Ann, Tool("read_file", "path", "list.txt")), "leeks")
}
