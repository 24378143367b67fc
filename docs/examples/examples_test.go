// Package examples_test runs the example components as the daemon would, against local servers.
package examples_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/skills/components"
	"magpie/store"
	"magpie/store/bolt"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// script serves each path's answers in turn, and then its last for ever. An answer that is a number is a status.
func script(t *testing.T, answers map[string][]string) string {
	mux := http.NewServeMux()
	for path, list := range answers {
		var served atomic.Int64
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			answer := list[min(int(served.Add(1)), len(list))-1]
			if status, err := strconv.Atoi(answer); err == nil {
				w.WriteHeader(status)
			} else {
				fmt.Fprint(w, answer)
			}
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// example is one component, trusted.
type example struct {
	*testing.T
	name     string
	db       store.Store
	registry *components.Registry
	spaces   workspace.Folders
}

// install copies an example, with other content in its JSON file and next to no time between runs.
func install(t *testing.T, name, file, content string) *example {
	t.Parallel()
	if result, err := sandbox.Run(t.Context(), sandbox.Spec{Argv: []string{"python3", "-V"}}); err != nil || result.Status != 0 {
		t.Skipf("the examples need python3 in the sandbox: %v", err)
	}
	dir := t.TempDir()
	folder := filepath.Join(dir, "components", name)
	if !json.Valid(must(os.ReadFile(filepath.Join(name, file)))) {
		t.Errorf("%s is not JSON", file)
	}
	if err := os.CopyFS(folder, os.DirFS(name)); err != nil {
		t.Fatal(err)
	}
	manifest := regexp.MustCompile(`every: \d+m`).ReplaceAllString(string(must(os.ReadFile(filepath.Join(name, "component.yaml")))), "every: 100ms")
	for path, text := range map[string]string{file: content, "component.yaml": manifest} {
		if err := os.WriteFile(filepath.Join(folder, path), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	e := &example{T: t, name: name, db: must(bolt.Open(filepath.Join(dir, "db"))), spaces: workspace.Folders(filepath.Join(dir, "spaces"))}
	t.Cleanup(func() {
		_ = e.db.Close()
		// Trusted copies may be read-only, which would keep them from being deleted.
		_ = filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error { return os.Chmod(path, 0o700) })
	})
	e.registry = components.New(components.Config{
		Dir: filepath.Dir(folder), StateDir: filepath.Join(dir, "state"), Store: e.db, MinInterval: time.Millisecond,
		Reserved: func(string) bool { return false },
		Owners:   func(context.Context) ([]store.Origin, error) { return nil, nil },
		Allowed: func(_ context.Context, origin store.Origin) (store.Origin, bool, error) {
			return origin, origin.Address.Chat != "owner", nil // trust may subscribe the owner, whose runs would use up answers
		},
		Secrets: new(redact.Secrets), Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	for range 2 { // the first shows the source
		call := e.call("owner")
		tooltest.Command(t, e.registry.Feature(), call, "/trust "+name)
		if err := e.db.Apply(t.Context(), call.Effects); err != nil {
			t.Fatal(err)
		}
	}
	return e
}

func origin(chat string) store.Origin {
	id := store.ID("telegram:" + chat)
	return store.Origin{Person: id, Account: id, Address: store.PrivateChat(id)}
}

func (e *example) call(chat string) *feature.Call {
	space := must(e.spaces.Open("telegram:" + chat))
	e.Cleanup(space.Close)
	return &feature.Call{Origin: origin(chat), Owner: chat == "owner", Workspace: space, Secrets: new(redact.Secrets), MaxResult: 1 << 14}
}

// use calls a tool, and checks that its result or error holds want.
func (e *example) use(tool feature.Tool, chat, args, want string) {
	e.Helper()
	call := e.call(chat)
	result, err := tool.Run(e.Context(), call, args)
	if err != nil {
		result = "error: " + err.Error()
	} else if err := e.db.Apply(e.Context(), call.Effects); err != nil {
		e.Fatal(err)
	}
	if !strings.Contains(result, want) {
		e.Fatalf("%s gives %q, without %q", args, result, want)
	}
}

func (e *example) act(chat, action, parameters, want string) {
	e.Helper()
	e.use(e.registry.Feature().Tools[0], chat, fmt.Sprintf(`{"action":%q,"name":%q,"parameters":%s}`, action, e.name, parameters), want)
}

// watch subscribes each chat with its parameters, and starts the watchers.
func (e *example) watch(parameters map[string]string) {
	e.Helper()
	for chat, theirs := range parameters {
		e.act(chat, "subscribe", theirs, "gets the events")
	}
	var running sync.WaitGroup
	running.Go(func() { e.registry.Run(e.Context(), "") })
	e.Cleanup(running.Wait)
}

// hears checks the first lines that a chat is sent.
func (e *example) hears(chat string, want ...string) {
	e.Helper()
	var got []string
	for deadline := time.Now().Add(2 * time.Minute); len(got) < len(want) && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		for _, message := range must(e.db.Outbox(e.Context(), origin(chat).Address)) {
			got = append(got, strings.Split(message.Text, "\n")...)
			if err := e.db.Settle(e.Context(), store.Outcome{Message: message, Finished: true}); err != nil {
				e.Fatal(err)
			}
		}
	}
	if !slices.Equal(got, want) {
		e.Errorf("%s heard %q, want %q", chat, got, want)
	}
}

func TestPrice(t *testing.T) {
	quotes := func(amounts ...string) (answers []string) {
		for _, amount := range amounts {
			answers = append(answers, `{"data":{"amount":`+amount+`}}`)
		}
		return answers
	}
	address := script(t, map[string][]string{
		"/BTC": quotes("100", "103", `"105"`, "104", "94.5"),
		"/ETH": quotes("10", "11", "12"),
		"/A?B": quotes(`"0.00000012"`),
		"/BAD": quotes("null"),
	})
	e := install(t, "price", "source.json", `{"url":"`+address+`/{symbol}","path":["data","amount"]}`)
	e.watch(map[string]string{"ann": `{"symbol":"btc"}`, "bob": `{"symbol":"ETH","percent":20}`})
	price := e.registry.Feature().Hooks.Tools(t.Context(), false, "")[0]
	e.use(price, "ann", `{"symbol":"a?b"}`, "A?B is 0.00000012")
	e.use(price, "ann", `{"symbol":"bad"}`, "has no price")
	e.use(price, "ann", `{"symbol":"none"}`, "NONE: HTTP Error 404")
	e.act("ann", "try", `{"symbol":"btc","percent":-1}`, "percent must be above 0")
	e.hears("ann", "BTC is 105, +5.0% from 100", "BTC is 94.5, -10.0% from 105")
	e.hears("bob", "ETH is 12, +20.0% from 10")
}

func TestServer(t *testing.T) {
	address := script(t, map[string][]string{
		"/site": {"500", "200", "502", "503", "504", "200"},
		"/api":  {"500"},
	})
	e := install(t, "server", "servers.json", fmt.Sprintf(`{"site":"%s/site","api":"%[1]s/api"}`, address))
	e.watch(map[string]string{"ann": `{"server":"site"}`})
	e.hears("ann", "site is down: HTTP Error 503: Service Unavailable", "site is up again")
	e.act("bob", "try", `{"failures":1}`, "printed:\napi is down: HTTP Error 500")
	e.act("bob", "try", `{"server":"`+address+`"}`, "there are site, api")
}

func TestFeed(t *testing.T) {
	rss := func(titles ...string) string {
		var items strings.Builder
		for _, title := range titles {
			fmt.Fprintf(&items, "<item><title>%s</title><link>https://example.org/%d</link></item>", title, len(title))
		}
		return "<rss><channel>" + items.String() + "</channel></rss>"
	}
	atom := func(entries string) string { return `<feed xmlns="http://www.w3.org/2005/Atom">` + entries + "</feed>" }
	address := script(t, map[string][]string{
		"/rss": {rss("a"), rss("新闻\n&amp; more", "bb", "a"), rss(), rss("ccc", "bb", "a")},
		"/atom": {atom(""), atom(`<entry><id>2</id><title>Go 2</title><link rel="self" href="/self"/><link href="/go"/></entry>
			<entry><id>1</id><title>Other</title></entry>`)},
		"/page": {"<html></html>"},
	})
	e := install(t, "feed", "feeds.json", fmt.Sprintf(`{"rss":"%s/rss","atom":"%[1]s/atom","page":"%[1]s/page"}`, address))
	e.watch(map[string]string{"ann": `{"feed":"rss"}`, "bob": `{"feed":"atom","containing":"go"}`})
	e.act("ann", "try", `{"feed":"page"}`, "neither RSS nor Atom")
	e.act("ann", "try", `{"feed":"`+address+`"}`, "there are rss, atom, page")
	e.hears("ann", "bb https://example.org/2", "新闻 & more https://example.org/17", "ccc https://example.org/3")
	e.hears("bob", "Go 2 "+address+"/go")
}
