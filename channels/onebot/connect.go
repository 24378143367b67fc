package onebot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/gateway"
)

var errReplaced = errors.New("a newer connection took its place")

// connect serves the bridge until ctx ends, or the dialled connection or the listener fails.
func (a *Adapter) connect(ctx context.Context, sink channels.Sink) error {
	if a.cfg.Listen != "" {
		return channels.Listen(ctx, a.cfg.Listen, a.handler(ctx, sink), func() error {
			a.env.Log.Info("waiting for the bridge to connect", "listen", a.cfg.Listen)
			return nil
		})
	}
	conn, err := gateway.Dial(ctx, a.env, a.cfg.URL, http.Header{"Authorization": {"Bearer " + a.cfg.Token}})
	if r, ok := errors.AsType[*gateway.Refusal](err); ok && (r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden) {
		return errWrongToken
	}
	if err != nil {
		return err
	}
	return a.serve(ctx, conn, sink.Connected)
}

// handler takes the bridge's connections, which last no longer than ctx.
func (a *Adapter) handler(ctx context.Context, sink channels.Sink) http.HandlerFunc {
	// The end of one connection must not be reported after the start of the next.
	var reporting sync.Mutex
	report := func(change func()) {
		reporting.Lock()
		defer reporting.Unlock()
		change()
	}
	return func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, fix string) {
			a.refusalWarning.Do(func() { a.env.Log.Warn("refused a connection: "+fix, "from", r.RemoteAddr) })
			http.Error(w, fix, status)
		}
		if !a.authorized(r) {
			refuse(http.StatusUnauthorized, "give the bridge the channel's token")
			return
		}
		if role := r.Header.Get("X-Client-Role"); role != "" && !strings.EqualFold(role, "Universal") {
			refuse(http.StatusBadRequest, "set the bridge to one universal websocket for events and actions")
			return
		}
		conn, err := (&websocket.Upgrader{HandshakeTimeout: patience}).Upgrade(w, r, nil)
		if err != nil {
			return // Upgrade has answered
		}
		err = a.serve(ctx, conn, func() {
			a.env.Log.Info("the bridge has connected", "from", r.RemoteAddr)
			report(sink.Connected)
		})
		if ctx.Err() != nil {
			return
		}
		a.env.Log.Warn("the bridge's connection has ended", "from", r.RemoteAddr, "error", err)
		report(func() {
			if a.link.Load().ctx.Err() != nil { // and no newer one has taken its place
				sink.Disconnected(err)
			}
		})
	}
}

// authorized compares hashes, so that its time tells nothing of the token, not even the length.
func (a *Adapter) authorized(r *http.Request) bool {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ") // after "Bearer" or, from older bridges, "Token"
	token = cmp.Or(token, r.URL.Query().Get("access_token"))
	got := sha256.Sum256([]byte(token))
	want := sha256.Sum256([]byte(a.cfg.Token))
	return token != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// serve makes conn the present connection, and returns why it ended.
func (a *Adapter) serve(ctx context.Context, conn *websocket.Conn, connected func()) error {
	link := newLink(ctx, conn, a.env.Log)
	if old := a.link.Swap(link); old != nil {
		old.end(errReplaced)
	}
	var running sync.WaitGroup
	running.Go(func() { link.end(link.read(a.events)) })
	running.Go(link.ping)

	// An open socket proves little: the token may yet be refused, or the path carry no actions.
	greeting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := link.call(greeting, "get_login_info", params{}, nil); err != nil {
		link.end(err)
	} else {
		connected()
	}
	running.Wait()
	return context.Cause(link.ctx)
}

// Check implements channels.Checker. A bridge can be asked only over a connection of one's own,
// so for an account that a daemon has connected, go by that connection instead.
func (a *Adapter) Check(ctx context.Context) (channels.Checkup, error) {
	checkup := channels.Checkup{Bot: "the bridge takes the token", Reach: "add the bridge's QQ account as a friend"}
	if a.cfg.Listen != "" {
		checkup.Bot = "untested until the bridge dials a running daemon"
		return checkup, nil
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	greeted := &greeting{hangUp: hangUp}
	if err := a.connect(ctx, greeted); !greeted.done {
		return channels.Checkup{}, err
	}
	return checkup, nil
}

// greeting is a Sink for connect alone, which calls nothing but Connected.
type greeting struct {
	channels.Sink
	hangUp func()
	done   bool
}

func (g *greeting) Connected() {
	g.done = true
	g.hangUp()
}
