package mcp

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/time/rate"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/supervise"
)

func TestStdio(t *testing.T) {
	t.Setenv("DAEMON_SECRET", "kept")
	r := start(t, Server{Command: []string{sandbox.Self(), "serve"}, Env: []string{"GIVEN=a=b", "GORACE=atexit_sleep_ms=0"}}, nil)
	r.connected(1)
	if env := r.use("env", "{}"); !strings.Contains(env, "GIVEN=a=b") || strings.Contains(env, "DAEMON_SECRET") {
		t.Errorf("its environment is %s", env)
	}
	tooltest.Has(t, r.use("die", "{}"), "exit status 3", "may have run")
	r.connected(2)
	tooltest.Has(t, r.use("echo", `{"say":"back"}`), "back")
	r.stop()
	tooltest.Has(t, r.log.String(), "a banner", "a complaint")
}

func TestAMissingProgramIsNamed(t *testing.T) {
	r := start(t, Server{Command: []string{"no-such-server"}}, nil)
	r.until("the reason", func() bool { return strings.Contains(r.log.String(), "no-such-server") })
}

func TestAProgramThatIgnoresItsInputIsStopped(t *testing.T) {
	t.Parallel()
	r := start(t, Server{Command: []string{"sh", "-c", "echo up >&2; sleep 86400"}}, nil)
	r.until("its start", func() bool { return strings.Contains(r.log.String(), "text=up") })
	r.stop()
}

func TestLogIsBounded(t *testing.T) {
	var log logBuffer
	output := &programLog{log: slog.New(slog.NewTextHandler(&log, nil)), limiter: rate.NewLimiter(0, 2)}
	w := &supervise.LineWriter{Take: output.add}
	fmt.Fprint(w, "fir")
	fmt.Fprint(w, "st\n\n", strings.Repeat("long", maxLogLine), "\n", strings.Repeat("more\n", 1000))
	tooltest.Has(t, log.String(), "text=first\n", "text=more lines_omitted=1\n")
	if strings.Count(log.String(), "\n") != 2 {
		t.Errorf("the log is %s", &log)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func streamable(server *sdk.Server, options *sdk.StreamableHTTPOptions) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, options)
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	for _, options := range []sdk.StreamableHTTPOptions{{}, {Stateless: true}, {JSONResponse: true}} {
		server := newFake()
		handler := streamable(server, &options)
		address := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Authorization") != "Bearer a:b" || r.URL.RawQuery != "k=v":
				w.WriteHeader(http.StatusUnauthorized)
			case r.URL.Path == "/mcp":
				http.Redirect(w, r, "/mcp/?k=v", http.StatusTemporaryRedirect)
			default:
				handler.ServeHTTP(w, r)
			}
		})
		r := start(t, Server{URL: address + "/mcp?k=v", Headers: []string{"Authorization: Bearer a:b"}}, nil)
		r.connected(1)
		tooltest.Has(t, r.use("echo", `{"say":"你好"}`), "你好")
		add(server, "new", func(context.Context) *sdk.CallToolResult { return text("") })
		r.until("the new tool", func() bool { return r.tool("new").Run != nil })
		r.stop()
	}
}

func TestHTTPFailuresSendNothingTwice(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fail http.HandlerFunc
		want string
	}{
		"expired": {http.NotFound, "session expired); the call did not run"},
		"cut":     {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "may have run"},
		"gateway": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }, "may have run"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			for block := make([]byte, 1<<20); ; {
				if _, err := w.Write(block); err != nil {
					return
				}
			}
		}, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var runs atomic.Int32
			var failing atomic.Bool
			server := newFake()
			add(server, "pay", func(context.Context) *sdk.CallToolResult { runs.Add(1); return text("paid") })
			handler := streamable(server, nil)
			r := start(t, Server{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && failing.Swap(false) {
					test.fail(w, r)
				} else {
					handler.ServeHTTP(w, r)
				}
			}) + "/private-path"}, nil)
			r.connected(1)
			failing.Store(true)
			result := r.use("pay", "{}")
			tooltest.Has(t, result, test.want)
			r.until("recovery", func() bool { return r.use("echo", "{}") == "{}" })
			if runs.Load() != 0 || strings.Contains(result+r.log.String(), "private-path") {
				t.Errorf("%d runs, the result %q and the log %s", runs.Load(), result, r.log)
			}
		})
	}
}

func TestHTTPRefusalsNameTheFix(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect to another server was followed") })
	for want, handler := range map[string]http.HandlerFunc{
		"check the credentials": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"put the final address": http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP,
	} {
		r := start(t, Server{URL: serve(t, handler)}, nil)
		r.until(want, func() bool { return strings.Contains(r.log.String(), want) })
	}
}

func TestPublishedServer(t *testing.T) {
	program := os.Getenv("MAGPIE_TEST_MCP")
	if program == "" {
		t.Skip("set MAGPIE_TEST_MCP to the path of mcp-server-everything, from npm's @modelcontextprotocol/server-everything")
	}
	t.Parallel()
	r := start(t, Server{Command: []string{program, "stdio"}, Env: []string{"GIVEN=yes"}}, nil)
	r.connected(1)
	tooltest.Has(t, r.use("echo", `{"message":"你好","_intent":"Testing"}`), "Echo: 你好")
	tooltest.Has(t, r.use("get-sum", `{"a":2,"b":40}`), "42")
	tooltest.Has(t, r.use("get-sum", `{"a":"two"}`), "error: ")
	tooltest.Has(t, r.use("get-env", `{}`), `"GIVEN": "yes"`)
	tooltest.Has(t, r.use("get-structured-content", `{"location":"Chicago"}`), "temperature")
	tooltest.Has(t, r.use("get-resource-links", `{"count":1}`), "[link: ")
	tooltest.Has(t, r.use("get-resource-reference", `{"resourceType":"Blob","resourceId":2}`), "saved as downloads/s-")
	// This version's picture has a wrong checksum, so it is saved and not shown.
	tooltest.Has(t, r.use("get-tiny-image", `{}`), "[image/png, saved as downloads/s-")
	if sum := r.tool("get-sum"); sum.Class != feature.ReadOnly || strings.Contains(string(sum.Schema), "$schema") {
		t.Errorf("get-sum has the class %d and the schema %s", sum.Class, sum.Schema)
	}
}
