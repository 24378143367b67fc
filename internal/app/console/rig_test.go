package console

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"magpie/agent/budget"
	"magpie/agent/genes"
	"magpie/agent/memory"
	"magpie/agent/tools/files"
	"magpie/agent/tools/tooltest"
	"magpie/channels"
	"magpie/channels/web"
	"magpie/internal/access"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/router"
	"magpie/scheduler"
	"magpie/skills/components"
	"magpie/skills/packs"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

const (
	token = "the-operator's&token"
	// Ben's id starts with Ann's.
	ann, ben store.ID = "tg:1", "tg:12"
)

// rig is a console with real stages and no workers, in a bubble. The platform tg takes nothing.
type rig struct {
	*Console
	memory  *memory.Memory
	t       *testing.T
	current *atomic.Pointer[Console]
	stopWeb context.CancelFunc
}

type unreachable struct{ channels.Adapter }

func (unreachable) Limits() channels.Limits { return channels.Limits{} }

func (unreachable) Receive(context.Context, channels.Sink) error {
	return channels.Fail(channels.Unauthorized, "refused")
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		db, dir, log, secrets := bolttest.Open(t), t.TempDir(), slog.New(slog.DiscardHandler), new(redact.Secrets)
		secrets.Add(token)
		folders := workspace.Folders(filepath.Join(dir, "workspaces"))
		hub := &channels.Hub{Store: db, Spool: workspace.Spool(filepath.Join(dir, "outbox")), Secrets: secrets, Log: log}
		people := &access.Access{Store: db, Platforms: hub, Operator: "terminal:local", Web: "web", Allow: map[string][]string{"tg": {"1", "12"}}, Zone: time.UTC, Log: log}
		c := &Console{Listen: "127.0.0.1:8700", Token: token, Platforms: []string{"tg"}, Store: db, Events: new(events.Bus), Log: log,
			Pages:  fstest.MapFS{"index.html": {Data: []byte("<p>pages")}},
			Router: &router.Router{Access: people, Channels: hub, Workspaces: folders},
			Meter:  &budget.Meter{Store: db, Zone: time.UTC},
			Web:    web.New(db, folders),
		}
		allowed := func(ctx context.Context, origin store.Origin) (store.Origin, bool, error) {
			return people.MayUse(ctx, origin, "")
		}
		memories := memory.New(memory.Config{Store: db, Zone: time.UTC, Secrets: secrets, Log: log})
		people.Features = feature.Set{
			files.Feature(files.Config{Workspaces: folders, MaxFile: channels.MaxFile}),
			(&scheduler.Scheduler{Store: db, Zone: time.UTC, People: people.IDs, Log: log}).Feature(),
			memories.Feature(),
			(&genes.Pool{Store: db, Secrets: secrets, Log: log}).Feature(),
			packs.New(packs.Config{Dir: filepath.Join(dir, "skills"), Log: log}).Feature(),
			components.New(components.Config{Dir: filepath.Join(dir, "components"), StateDir: filepath.Join(dir, "state"), Store: db,
				Allowed: allowed, Owners: people.Owners, Reserved: func(string) bool { return false }, Secrets: secrets, Log: log}).Feature(),
			c.Feature(),
			people.Feature(),
		}
		current := new(atomic.Pointer[Console])
		current.Store(c)
		c.Current = current.Load
		hub.Add("web", c.Web, false)
		hub.Add("tg", unreachable{}, false)
		var running sync.WaitGroup
		ctx, stopWeb := context.WithCancel(t.Context())
		running.Go(func() { hub.Run(ctx, c.Router, "web") })
		t.Cleanup(running.Wait)
		synctest.Wait()
		test(&rig{c, memories, t, current, stopWeb})
	})
}

// caller is a way to make requests, with headers as names and values in turn.
type caller []string

var asOperator = caller{"Authorization", "Bearer " + token}

func (who caller) with(headers ...string) caller { return append(append(caller{}, who...), headers...) }

// do makes a request such as "GET /me". A path that starts with // is outside the API. A stream is read for a second.
func (r *rig) do(who caller, line, body string) *httptest.ResponseRecorder {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
	defer cancel()
	return r.doUntil(ctx, who, line, body)
}

func (r *rig) doUntil(ctx context.Context, who caller, line, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	if path = Prefix + path; strings.HasPrefix(path, Prefix+"//") {
		path = path[len(Prefix)+1:]
	}
	request := httptest.NewRequestWithContext(ctx, method, "http://127.0.0.1:8700"+path, strings.NewReader(body))
	request.Header.Set(csrfHeader, "1")
	for i := 0; i < len(who); i += 2 {
		switch who[i] {
		case "Host":
			request.Host = who[i+1]
		case "From":
			request.RemoteAddr = who[i+1]
		default:
			request.Header.Set(who[i], who[i+1])
		}
	}
	response := httptest.NewRecorder()
	r.current.Load().Handler().ServeHTTP(response, request)
	return response
}

// want makes a request that must get a status, and returns the body.
func (r *rig) want(status int, who caller, line, body string) string {
	r.t.Helper()
	response := r.do(who, line, body)
	if response.Code != status {
		r.t.Errorf("%s gave %d, want %d: %.300s", line, response.Code, status, response.Body)
	}
	return response.Body.String()
}

func (r *rig) has(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("%q is missing from %.1000s", part, text)
		}
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) apply(effects store.Effects, err error) {
	r.t.Helper()
	r.must(err)
	r.must(r.Store.Apply(r.t.Context(), effects))
}

func decoded[T any](r *rig, body string) (value T) {
	r.t.Helper()
	r.must(json.Unmarshal([]byte(body), &value))
	return value
}

func private(account store.ID) store.Origin {
	return store.Origin{Person: account, Account: account, Address: store.PrivateChat(account)}
}

// link returns the body that redeems an account's /web.
func (r *rig) link(account store.ID) string {
	call := &feature.Call{Origin: private(account)}
	err := r.offerLink(r.t.Context(), call, "")
	r.apply(store.Effects{Records: call.Records}, err)
	_, code, _ := strings.Cut(call.Outbox[0].Text, "/#/link/")
	return `{"code": "` + code + `"}`
}

func (r *rig) signIn(body string) caller {
	cookie, _, _ := strings.Cut(r.do(nil, "POST /signin", body).Header().Get("Set-Cookie"), ";")
	return caller{"Cookie", cookie}
}

func (r *rig) beginChat(who caller) string {
	return "/chats/" + decoded[web.Chat](r, r.want(200, who, "POST /chats", "")).ID
}

// use makes a tool call in Ann's private chat.
func (r *rig) use(tool, args string) {
	r.t.Helper()
	call := &feature.Call{Origin: private(ann)}
	_, err := tooltest.Run(r.t.Context(), r.Router.Features.Tools(), tool, call, json.RawMessage(args))
	r.apply(call.Effects, err)
}

// form is a message with one file, and asForm its type.
func form(key, name, content string) string {
	return "--b\r\nContent-Disposition: form-data; name=file; filename=\"" + name + "\"\r\n\r\n" + content +
		"\r\n--b\r\nContent-Disposition: form-data; name=key\r\n\r\n" + key + "\r\n--b--\r\n"
}

func (who caller) asForm() caller { return who.with("Content-Type", "multipart/form-data; boundary=b") }
