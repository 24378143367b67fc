// Package console is the daemon's HTTP server: the API, the pages that use it, hooks, health and metrics.
//
// Start at Console.routes, which lists the console's own routes and the features', and at call.run.
// Handlers take the data's owner from Request.Scope, never from the request itself. A member's Scope is always their own.
package console

import (
	"context"
	_ "embed"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"magpie/agent/budget"
	"magpie/channels/web"
	"magpie/internal/access"
	"magpie/internal/app/config"
	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/router"
	"magpie/store"
)

// Prefix starts the paths of the API.
const Prefix = "/api/v1"

// pagePolicy lets the pages use their own files and the API, and nothing else.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

//go:embed openapi.json
var openAPI []byte

// Console serves one configuration.
type Console struct {
	Listen, Token string
	URL           string // the public base URL, if there is one
	Hooks         []config.Hook
	Platforms     []string // the configured channels that are on
	Version       string
	Started       time.Time
	Pages         fs.FS

	Store  store.Store
	Router *router.Router
	Meter  *budget.Meter
	Web    *web.Adapter // nil unless the console listens
	Events *events.Bus
	Log    *slog.Logger
	// Current returns the console of the newest configuration. Open streams use it to check their caller's rights again.
	Current func() *Console

	guesses guesses
	streams streams
	probe   probe
}

// route is an endpoint of the API. Here feature.Owner means the operator: an owner who signed in with /web counts as a member.
type route struct {
	feature.Op
	serve func(*call) (any, error)
}

func (c *Console) routes() []route {
	own := func(pattern string, need feature.Need, serve func(*call) (any, error)) route {
		return route{feature.Op{Route: pattern, Need: need}, serve}
	}
	const anyone, member, operator = feature.Anyone, feature.Member, feature.Owner
	all := []route{
		own("GET /openapi.json", anyone, (*call).specification),
		own("POST /signin", anyone, (*call).signIn),
		own("POST /signout", member, (*call).signOut),
		own("GET /me", member, (*call).me),
		own("GET /overview", member, (*call).overview),
		own("GET /chats", member, (*call).chats),
		own("POST /chats", member, (*call).beginChat),
		own("DELETE /chats/{chat}", member, inChat((*call).deleteChat)),
		own("GET /chats/{chat}/messages", member, inChat((*call).messages)),
		own("POST /chats/{chat}/messages", member, inChat((*call).post)),
		own("GET /chats/{chat}/events", member, inChat((*call).followChat)),
		own("GET /chats/{chat}/files/{file}", member, inChat((*call).attachment)),
		own("POST /send", operator, (*call).send),
		own("GET /sessions", member, (*call).sessions),
		own("GET /conversations", member, (*call).conversations),
		own("GET /transcript", member, (*call).transcript),
		own("GET /undelivered", member, (*call).undelivered),
		own("POST /undelivered/retry", member, (*call).settleUndelivered),
		own("DELETE /undelivered", member, (*call).settleUndelivered),
		own("GET /events", operator, (*call).followEvents),
	}
	for _, op := range c.Router.Features.Ops() {
		if op.Route != "" {
			all = append(all, route{op, func(c *call) (any, error) { return c.serveOp(op) }})
		}
	}
	return all
}

// Feature returns the console's feature: the kind of work for hooks' tasks, the erasure of web chats, and /web if the console listens.
func (c *Console) Feature() feature.Feature {
	ended := func(_ context.Context, e *feature.Ending) store.Effects {
		e.PrefixFailure(i18n.Words("The task of the hook %s could not be done.", hookName.Get(e.Turn.Run.State)))
		return store.Effects{}
	}
	f := feature.Feature{Name: "console", Kinds: []feature.Kind{feature.NewTask(hookKind, store.Do, "", ended)}}
	f.Erase = func(_ context.Context, scope store.ID) (store.Effects, error) {
		return store.Effects{Purges: web.Purges(scope)}, nil
	}
	if c.Listen != "" {
		f.Ops = []feature.Op{{Command: "web", Run: c.offerLink, Help: i18n.Text("Get a link to the web console")}}
	}
	return f
}

// OperatorAPI returns the API without authentication, for a caller who is known to be the operator. Its paths start with Prefix.
func (c *Console) OperatorAPI() http.Handler {
	return c.api(func(c *Console, r *http.Request) (access.Rights, error) { return c.rightsOf(r, c.Router.Operator) })
}

// Handler returns everything that the console's listener serves.
func (c *Console) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(Prefix+"/", c.guardBrowsers(c.api((*Console).identify)))
	mux.HandleFunc("GET /healthz", c.health)
	mux.Handle("GET /metrics", c.plain(c.metrics))
	mux.Handle("POST /hooks/{name}", c.plain(c.hook))
	mux.Handle("/", c.guardBrowsers(http.FileServerFS(c.Pages)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (c *Console) api(identify func(*Console, *http.Request) (access.Rights, error)) http.Handler {
	mux := http.NewServeMux()
	for _, route := range c.routes() {
		mux.HandleFunc(route.Route, func(w http.ResponseWriter, r *http.Request) {
			call := c.newCall(w, r)
			call.identify = identify
			call.respond(call.run(route))
		})
	}
	mux.Handle("/", c.plain(func(http.ResponseWriter, *http.Request) (any, error) {
		return nil, feature.Fail(http.StatusNotFound, "there is no such call", "see "+Prefix+"/openapi.json for the paths and their methods")
	}))
	return http.StripPrefix(Prefix, mux)
}

// plain returns a handler that needs no sign-in, and sends results and errors in the API's format.
func (c *Console) plain(serve func(http.ResponseWriter, *http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.newCall(w, r).respond(serve(w, r)) })
}

func (c *call) specification() (any, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openAPI)
	}), nil
}

// Serve serves an address until ctx ends. If it cannot listen, it keeps trying.
func Serve(ctx context.Context, address string, handler http.Handler, log *slog.Logger) {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, WriteTimeout: feature.TransferTime, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 32 << 10, BaseContext: func(net.Listener) context.Context { return ctx }}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	told := false
	for ctx.Err() == nil {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err == nil {
			log.Info("the console is listening", "address", address)
			told = false
			err = server.Serve(listener)
		}
		if !told && ctx.Err() == nil {
			log.Error("the console cannot listen, and keeps trying; free that address or change console.listen", "error", err)
			told = true
		}
		backoff.Sleep(ctx, time.Second)
	}
}
