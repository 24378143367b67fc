package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/store"
)

const (
	connectTimeout = 2 * time.Minute  // a program such as npx may have to download the server
	startTimeout   = 20 * time.Second // how long a call waits for a server that is starting
	listTimeout    = 30 * time.Second
	callTimeout    = 5 * time.Minute
	listEvery      = time.Minute
	maxMessage     = 16 << 20
	maxTools       = 200

	// olderProtocol is the last version that opens with "initialize".
	olderProtocol = "2025-11-25"
)

// dialer opens a transport whose reads and writes all return once ctx ends. It calls drop if it
// learns that the server is gone. After ctx has ended, wait returns when nothing is left of it.
type dialer func(ctx context.Context, drop context.CancelCauseFunc) (transport sdk.Transport, wait func(), err error)

// client is one server, through all its connections.
type client struct {
	server Server
	log    *slog.Logger
	dial   dialer
	relist chan struct{} // asks for the tools to be listed now
	older  bool          // the next handshake is olderProtocol's

	tried     chan struct{} // closed once the first attempt to connect has given tools or failed
	markTried func()

	mu    sync.Mutex
	tools []feature.Tool
	conn  *connection // nil while the server is down
	down  error       // why
}

// connection is one session with a server.
type connection struct {
	session *sdk.ClientSession
	ctx     context.Context // its cause says why the session ended
	drop    context.CancelCauseFunc
	calls   atomic.Int32 // under way
}

func newClient(server Server, log *slog.Logger) *client {
	c := &client{server: server, log: log, relist: make(chan struct{}, 1), down: errors.New("it is starting")}
	c.tried = make(chan struct{})
	c.markTried = sync.OnceFunc(func() { close(c.tried) })
	if server.URL != "" {
		c.dial = dialHTTP(server)
	} else {
		c.dial = dialStdio(server, log)
	}
	return c
}

// run keeps the server connected until ctx ends.
func (c *client) run(ctx context.Context) {
	retry := backoff.Policy{First: time.Second, Max: 5 * time.Minute}
	for failures := 1; ; failures++ {
		lasted, err := c.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		if lasted > listEvery {
			failures = 0
		}
		wait := retry.Delay(failures)
		c.log.Warn("an MCP server is down", "error", err, "retry_in", wait)
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// connect holds one connection, and returns how long it served and why it ended.
func (c *client) connect(ctx context.Context) (lasted time.Duration, err error) {
	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	transport, wait, err := c.dial(ctx, drop)
	if err != nil {
		return 0, c.markDown(err)
	}
	defer wait()
	conn := &connection{ctx: ctx, drop: drop}
	if conn.session, err = c.handshake(conn, transport); err != nil {
		drop(err)
		return 0, c.markDown(context.Cause(ctx))
	}
	defer func() { _ = conn.session.Close() }() // the server may be gone already
	go func() { drop(cmp.Or(conn.session.Wait(), errors.New("it closed the connection"))) }()
	since := time.Now()
	drop(c.watch(conn))
	return time.Since(since), c.markDown(context.Cause(ctx))
}

func (c *client) markDown(why error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, c.down = nil, why
	c.markTried()
	return why
}

// handshake alternates between the protocol's two handshakes while it fails, because the SDK
// falls back only if the newer one is refused, and some servers exit or keep silent instead.
func (c *client) handshake(conn *connection, transport sdk.Transport) (*sdk.ClientSession, error) {
	defer time.AfterFunc(connectTimeout, func() { conn.drop(noAnswer(connectTimeout)) }).Stop()
	var options sdk.ClientSessionOptions
	if c.older {
		options.ProtocolVersion = olderProtocol
	}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "magpie", Version: "1"}, &sdk.ClientOptions{
		Capabilities:           &sdk.ClientCapabilities{},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { store.Nudge(c.relist) },
	}).Connect(conn.ctx, transport, &options)
	if err != nil {
		c.older = !c.older
	}
	return session, err
}

// noAnswer is the error of a server that has not answered for so long.
type noAnswer time.Duration

func (s noAnswer) Error() string { return fmt.Sprintf("it did not answer within %v", time.Duration(s)) }

// watch lists the tools until the server fails. That is also the test of its health: the newer
// protocol has no ping, and not every server announces a change.
func (c *client) watch(conn *connection) error {
	for first := true; ; first = false {
		listed, err := await(conn.ctx, listTimeout, conn.list)
		if err == nil {
			offered := c.convertTools(listed, first)
			c.mu.Lock()
			c.conn, c.tools = conn, offered
			c.mu.Unlock()
			if first {
				c.markTried()
				c.log.Info("an MCP server is connected", "tools", len(offered))
			}
		} else if conn.calls.Load() == 0 { // a server that does one thing at a time may only be busy
			return fmt.Errorf("listing its tools: %w", err)
		}
		select {
		case <-conn.ctx.Done():
			return nil
		case <-time.After(listEvery):
		case <-c.relist:
		}
	}
}

// list returns the tools by name, so that requests to the model stay the same, and at most one more than maxTools.
func (conn *connection) list(ctx context.Context) (listed []*sdk.Tool, err error) {
	for tool, err := range conn.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		listed = append(listed, tool)
		if len(listed) > maxTools {
			break
		}
	}
	slices.SortStableFunc(listed, func(a, b *sdk.Tool) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(listed, func(a, b *sdk.Tool) bool { return a.Name == b.Name }), nil
}

// call sends a call once. Its error says whether the tool may have run.
func (c *client) call(ctx context.Context, params *sdk.CallToolParams) (*sdk.CallToolResult, error) {
	c.mu.Lock()
	conn, down := c.conn, c.down
	c.mu.Unlock()
	if conn == nil {
		return nil, c.notRun(down)
	}
	conn.calls.Add(1)
	defer conn.calls.Add(-1)
	calling, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(conn.ctx, func() { cancel(context.Cause(conn.ctx)) })()
	result, err := await(calling, callTimeout, func(ctx context.Context) (*sdk.CallToolResult, error) {
		return conn.session.CallTool(ctx, params)
	})
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, errExpired):
		conn.drop(errExpired)
		return nil, c.notRun(errExpired)
	case refused && refusal.Code == jsonrpc.CodeInvalidParams:
		return nil, fmt.Errorf("the MCP server %s refused the call: %s", c.server.Name, refusal.Message)
	case errors.Is(err, noAnswer(callTimeout)):
		conn.drop(err)
	default:
		store.Nudge(c.relist)
	}
	return nil, fmt.Errorf("the call to the MCP server %s failed (%w); it may have run, so check before repeating it",
		c.server.Name, cmp.Or(context.Cause(conn.ctx), err))
}

func (c *client) notRun(why error) error {
	return fmt.Errorf("the MCP server %s is being reconnected (%w); the call did not run, so try it again later", c.server.Name, why)
}

// await bounds a request. The SDK alone does not, while it is writing to a server that has stopped reading.
func await[T any](ctx context.Context, limit time.Duration, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, noAnswer(limit))
	defer cancel()
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = request(ctx)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return none, cmp.Or(context.Cause(ctx), err)
		}
		return result, nil
	}
}
