// Package console is the daemon's HTTP face: the API, the pages that use it, hooks, health and metrics.
//
// Start at routes, of which every call of the API is a row, and at call.run. A call runs for one viewer.
// A handler never reads whose data is wanted: it is given that as call.scope, which for a member can only be their own.
package console

import (
	"context"
	_ "embed"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"magpie/agent"
	"magpie/agent/genes"
	"magpie/agent/memory"
	"magpie/channels/web"
	"magpie/internal/app/config"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/router"
	"magpie/skills/components"
	"magpie/skills/packs"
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
	URL           string // the public base, if there is one
	Hooks         []config.Hook
	Platforms     []string // the configured channels that are on
	Version       string
	Started       time.Time
	Pages         fs.FS

	Store      store.Store
	Router     *router.Router
	Agent      *agent.Agent
	Web        *web.Adapter // nil unless the console listens
	Memory     *memory.Memory
	Genes      *genes.Pool
	Skills     *packs.Library
	Components *components.Registry
	Events     *events.Bus
	Secrets    *redact.Secrets
	Log        *slog.Logger
	// Current returns the console of the newest configuration, by which a stream's rights are checked while it lasts.
	Current func() *Console

	guesses guesses
	streams streams
	probe   probe
}

// role is what a caller is to the console. An owner who came by a link is a member here.
type role string

const (
	anyone   role = "anyone"
	member   role = "member"
	operator role = "operator"
)

// route is a call of the API. Its handler returns what to send as JSON, nil for nothing, or an http.Handler.
type route struct {
	pattern string
	least   role
	serve   func(*call) (any, error)
	needs   feature.Group // if that is switched off for a member, so is the call
}

func routes() []route {
	return []route{
		{"GET /openapi.json", anyone, (*call).specification, ""},
		{"POST /signin", anyone, (*call).signIn, ""},
		{"POST /signout", member, (*call).signOut, ""},
		{"GET /me", member, (*call).me, ""},
		{"GET /overview", member, (*call).overview, ""},
		{"GET /chats", member, (*call).chats, ""},
		{"POST /chats", member, (*call).beginChat, ""},
		{"DELETE /chats/{chat}", member, inChat((*call).deleteChat), ""},
		{"GET /chats/{chat}/messages", member, inChat((*call).messages), ""},
		{"POST /chats/{chat}/messages", member, inChat((*call).post), ""},
		{"GET /chats/{chat}/events", member, inChat((*call).followChat), ""},
		{"GET /chats/{chat}/files/{file}", member, inChat((*call).attachment), ""},
		{"POST /send", operator, (*call).send, ""},
		{"GET /sessions", member, (*call).sessions, ""},
		{"GET /conversations", member, (*call).conversations, ""},
		{"GET /transcript", member, (*call).transcript, ""},
		{"GET /tasks", member, (*call).tasks, ""},
		{"POST /tasks/{task}/{action}", member, (*call).changeTask, ""},
		{"GET /undelivered", member, (*call).undelivered, ""},
		{"POST /undelivered/retry", member, (*call).settleUndelivered, ""},
		{"DELETE /undelivered", member, (*call).settleUndelivered, ""},
		{"GET /files", member, inWorkspace((*call).files), feature.Files},
		{"GET /file", member, atPath((*call).file), feature.Files},
		{"PUT /file", member, atPath((*call).putFile), feature.Files},
		{"DELETE /file", member, atPath((*call).deleteFile), feature.Files},
		{"GET /memories", member, (*call).memories, feature.Memory},
		{"PUT /memory", member, (*call).editMemory, feature.Memory},
		{"DELETE /memory", member, (*call).forget, ""},
		{"GET /genes", member, (*call).genes, feature.Memory},
		{"DELETE /genes/{name}", member, (*call).removeGene, feature.Memory},
		{"GET /skills", member, inWorkspace((*call).skills), feature.Skills},
		{"POST /skills", operator, (*call).installSkills, ""},
		{"GET /skills/{name}", member, inWorkspace((*call).skill), feature.Skills},
		{"DELETE /skills/{name}", member, inWorkspace((*call).removeSkill), feature.Skills},
		{"GET /components", member, (*call).components, feature.Components},
		{"GET /components/{name}", member, (*call).component, feature.Components},
		{"POST /components/{name}/trust", operator, (*call).trust, ""},
		{"POST /components/{name}/disable", member, command("components", "disable ", "name"), ""},
		{"DELETE /components/{name}", member, command("components", "remove ", "name"), ""},
		{"GET /people", operator, (*call).people, ""},
		{"POST /people/{id}/allow", operator, command("allow", "", "id"), ""},
		{"POST /people/{id}/revoke", operator, command("revoke", "", "id"), ""},
		{"GET /events", operator, (*call).followEvents, ""},
	}
}

// Trusting is the API for a caller who is known to be the operator. Its paths start with Prefix.
func (c *Console) Trusting() http.Handler {
	return c.api(func(c *Console, r *http.Request) (viewer, error) { return c.viewerOf(r, c.Router.Operator) })
}

// Handler is all that the console's listener serves.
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

func (c *Console) api(identify func(*Console, *http.Request) (viewer, error)) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			call := &call{Console: c, w: w, r: r, ctx: r.Context(), identify: identify}
			call.respond(call.run(route))
		})
	}
	mux.Handle("/", c.plain(func(http.ResponseWriter, *http.Request) (any, error) {
		return nil, &failure{http.StatusNotFound, "there is no such call", "see " + Prefix + "/openapi.json for the paths and their methods"}
	}))
	return http.StripPrefix(Prefix, mux)
}

// plain serves what has no viewer, and answers as the API does.
func (c *Console) plain(serve func(http.ResponseWriter, *http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(&call{Console: c, w: w, r: r, ctx: r.Context()}).respond(serve(w, r))
	})
}

func (c *call) specification() (any, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openAPI)
	}), nil
}

// Serve listens at an address until ctx ends, and keeps trying while it cannot.
func Serve(ctx context.Context, address string, handler http.Handler, log *slog.Logger) {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, WriteTimeout: transferTime, IdleTimeout: 2 * time.Minute,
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
		store.Sleep(ctx, time.Second)
	}
}
