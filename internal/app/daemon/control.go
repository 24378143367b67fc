package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"magpie/agent/memory"
	"magpie/channels/terminal"
	"magpie/internal/app/console"
	"magpie/internal/app/doctor"
	"magpie/internal/charset"
	"magpie/store"
	"magpie/store/bolt"
)

// The routes of the control socket, beside those of the API and of "magpie memory".
const (
	ChatRoute     = "/chat"
	DoctorRoute   = "/doctor"
	MonitorRoute  = "/monitor"
	SendRoute     = "/send" // takes a console.SendRequest, followed by its file's content
	SnapshotRoute = "/store/snapshot"
)

const (
	// snapshotStall is how long a reader may hold up a snapshot, and so the writes that wait for it.
	snapshotStall  = 15 * time.Second
	maxSearchLimit = 1000
)

// wireControl adds the routes of the commands. The API's and the terminal chat's come with their stages.
func (w *wiring) wireControl() {
	w.control.HandleFunc("GET "+MonitorRoute, w.serveEvents)
	w.control.HandleFunc("GET "+SnapshotRoute, w.serveSnapshot)
	w.control.HandleFunc("POST "+SendRoute, w.serveSend)
	w.control.HandleFunc("POST "+DoctorRoute, w.serveDoctor)
	w.control.HandleFunc("POST /memory/import", w.inScope(w.serveImport))
	w.control.HandleFunc("GET /memory/search", w.inScope(w.serveSearch))
	w.control.HandleFunc("GET /memory/export", w.inScope(w.serveExport))
}

// Dialer opens a connection to a daemon's control mux.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// ServeControl answers commands until ctx ends or stop is called.
func (d *Daemon) ServeControl(ctx context.Context) (stop func()) {
	server := &http.Server{Handler: d, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	stop = func() { _ = server.Close() }
	context.AfterFunc(ctx, stop)
	go func() { _ = server.Serve(d.listener) }()
	return stop
}

// Listening reports whether commands can reach the daemon.
func (d *Daemon) Listening() bool { return d.listener != nil }

// unlisten closes the socket of a daemon that is not for commands to reach.
func (d *Daemon) unlisten() {
	if d.listener != nil {
		d.listener.Close()
	}
}

// ListenAlone trades the socket for a listener that only the result reaches. Other commands
// then wait for the store, and are not cut off when this one ends.
func (d *Daemon) ListenAlone() Dialer {
	d.unlisten()
	pipes := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	d.listener = pipes
	return pipes.dial
}

// pipeListener is a net.Listener that only its own dial reaches.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// serveEvents streams the recent events and those that follow, as JSON lines.
func (d *Daemon) serveEvents(out http.ResponseWriter, r *http.Request) {
	recent, live := d.events.Subscribe(r.Context())
	stream := json.NewEncoder(out)
	for _, e := range recent {
		_ = stream.Encode(e) // a failed write fails the flush too
	}
	for http.NewResponseController(out).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case e := <-live:
			_ = stream.Encode(e)
		}
	}
}

func (d *Daemon) serveSnapshot(out http.ResponseWriter, _ *http.Request) {
	db, ok := d.store.(*bolt.DB)
	if !ok {
		http.Error(out, "the running daemon uses PostgreSQL; set store.url for this command too", http.StatusConflict)
		return
	}
	if err := db.Snapshot(deadlineWriter{out}); err != nil {
		d.log.Warn("the store was not copied for a backup", "error", err)
		panic(http.ErrAbortHandler) // the reader must not take a part for the whole
	}
}

// deadlineWriter is a response whose writes fail once its reader stalls.
type deadlineWriter struct{ out http.ResponseWriter }

func (w deadlineWriter) Write(p []byte) (int, error) {
	if err := http.NewResponseController(w.out).SetWriteDeadline(time.Now().Add(snapshotStall)); err != nil {
		return 0, err
	}
	return w.out.Write(p)
}

func (w *wiring) serveSend(out http.ResponseWriter, r *http.Request) {
	var p console.SendRequest
	var queued bool
	head := json.NewDecoder(r.Body)
	err := head.Decode(&p)
	if err == nil {
		queued, err = w.console.Send(r.Context(), p, io.MultiReader(head.Buffered(), r.Body))
	}
	_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the answer
	channel, listed := w.cfg.Channels[p.To.Channel]
	switch {
	case err != nil:
		http.Error(out, err.Error(), http.StatusUnprocessableEntity)
	case !queued:
		fmt.Fprintf(out, "Not queued again for %s: that key was used.\n", p.To.Key())
	case listed && !channel.On():
		fmt.Fprintf(out, "Queued for %s. It waits for a daemon that has the channel's credentials.\n", p.To.Key())
	default:
		fmt.Fprintf(out, "Queued for %s.\n", p.To.Key())
	}
}

// DoctorUpdate is a line of the answer at DoctorRoute: the checks that are still running and, in the last, the findings.
type DoctorUpdate struct {
	Running  []string        `json:"running,omitempty"`
	Findings doctor.Findings `json:"findings,omitempty"`
}

func (w *wiring) serveDoctor(out http.ResponseWriter, r *http.Request) {
	send := func(line DoctorUpdate) { // if the command has gone, the request's context ends the checks
		_ = json.NewEncoder(out).Encode(line)
		_ = http.NewResponseController(out).Flush()
	}
	self := &doctor.Daemon{Store: w.store, Secrets: w.secrets}
	if w.only == "" {
		self.Hub = w.hub
	}
	found := doctor.Examine(r.Context(), w.cfg, self, func(running []string) { send(DoctorUpdate{Running: running}) })
	send(DoctorUpdate{Findings: found})
}

// inScope gives a handler the origin of the request's scope, and answers with its error.
func (w *wiring) inScope(serve func(io.Writer, *http.Request, store.Origin) error) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		// A linked account resolves to its person. A group's id is nobody's account, and stays as it is.
		id := store.ID(r.URL.Query().Get("scope"))
		origin, _, err := w.router.Identify(r.Context(), store.Origin{Account: id, Address: store.PrivateChat(id)})
		if err == nil {
			err = serve(out, r, origin)
		}
		if err != nil {
			http.Error(out, err.Error(), http.StatusUnprocessableEntity)
		}
	}
}

func (w *wiring) serveImport(out io.Writer, r *http.Request, origin store.Origin) error {
	effects, count, err := w.memory.Import(r.Context(), origin.Scope(), r.Body)
	if err != nil {
		return err
	}
	if err := w.store.Apply(r.Context(), effects); err != nil {
		return err
	}
	fmt.Fprintf(out, "Records imported into %s: %d\n", origin.Scope(), count)
	return nil
}

func (w *wiring) serveSearch(out io.Writer, r *http.Request, origin store.Origin) error {
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	if limit < 1 || limit > maxSearchLimit {
		return fmt.Errorf("--limit must be from 1 to %d", maxSearchLimit)
	}
	hits, err := w.memory.Search(r.Context(), origin, r.FormValue("query"), limit)
	if err != nil {
		return err
	}
	if r.FormValue("json") == "true" {
		return terminal.PrintJSON(out, append([]memory.Hit{}, hits...)) // [] and not null
	}
	for _, hit := range hits {
		fmt.Fprintf(out, "%s\t%s\n", hit.ID, charset.VisibleLine(hit.Statement()))
	}
	return nil
}

func (w *wiring) serveExport(out io.Writer, r *http.Request, origin store.Origin) error {
	text, err := w.memory.Export(r.Context(), origin)
	if err != nil {
		return err
	}
	fmt.Fprint(out, terminal.Printable(text)) // members and models have written it
	return nil
}
