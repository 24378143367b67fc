package mcp

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
)

// wire connects to a server in memory.
type wire struct {
	server *sdk.Server
	dials  atomic.Int32
	frozen atomic.Int32 // on connections up to this one, nothing reaches the server
}

type reader struct {
	net.Conn
	frozen func() bool
}

func (r reader) Read(data []byte) (int, error) {
	for {
		if n, err := r.Conn.Read(data); err != nil || !r.frozen() {
			return n, err
		}
	}
}

func (w *wire) dial(ctx context.Context, _ context.CancelCauseFunc) (sdk.Transport, func(), error) {
	n := w.dials.Add(1)
	near, far := net.Pipe()
	context.AfterFunc(ctx, func() { near.Close() })
	_, err := w.server.Connect(ctx, &sdk.IOTransport{Reader: reader{far, func() bool { return n <= w.frozen.Load() }}, Writer: far}, nil)
	return &sdk.IOTransport{Reader: near, Writer: near}, func() {}, err
}

func inMemory(t *testing.T, test func(*testing.T, *rig, *wire)) {
	synctest.Test(t, func(t *testing.T) {
		w := &wire{server: newFake()}
		r := start(t, Server{Command: []string{"unused"}}, w.dial)
		r.connected(1)
		test(t, r, w)
	})
}

func TestToolsAreDescribedAndGrantedByRole(t *testing.T) {
	inMemory(t, func(t *testing.T, r *rig, w *wire) {
		add(w.server, "write", func(context.Context) *sdk.CallToolResult { return text("") })
		time.Sleep(time.Second)
		if echo := r.tool("echo"); echo.Class != feature.ReadOnly || echo.Group != feature.MCP || echo.Summary != "Repeats its arguments" {
			t.Errorf("echo is %+v", echo)
		}
		if write := r.tool("write"); write.Class != feature.Unsafe || write.Summary == "" {
			t.Errorf("write is %+v", write)
		}
		for members, want := range map[bool]int{false: 0, true: 2} {
			r.clients.all[0].server.Members = members
			if got := len(r.clients.tools(t.Context(), false, "")); got != want {
				t.Errorf("with members: %v, a member has %d tools", members, got)
			}
		}
		w.server.RemoveTools("write")
		time.Sleep(time.Second)
		tooltest.Has(t, r.use("write", "{}"), "not listed")
	})
}

func TestArgumentsAndErrors(t *testing.T) {
	inMemory(t, func(t *testing.T, r *rig, w *wire) {
		for args, want := range map[string]string{
			`{"_intent":"x","say":"","times":"","c":0,"d":false}`: `{"c":0,"d":false,"say":""}`,
			`{"say":1,"times":"0"}`:                               `{"say":"1","times":0}`,
			`{"times":"often"}`:                                   `{"times":"often"}`,
			`{"id":12345678901234567890}`:                         `{"id":12345678901234567890}`,
			``:                                                    `{}`,
			`null`:                                                `{}`,
			`[1]`:                                                 `error: the arguments are not a valid JSON object`,
		} {
			tooltest.Has(t, r.use("echo", args), want)
		}
		w.server.AddTool(&sdk.Tool{Name: "fail", InputSchema: decoded(t, `{"type":"object","properties":{"row":{"type":"integer"}}}`)},
			func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				return &sdk.CallToolResult{IsError: true, Content: text("no such row").Content, StructuredContent: []int{1, 2}}, nil
			})
		time.Sleep(time.Second)
		tooltest.Has(t, r.use("fail", `{"row":"last"}`), "error: no such row\n[1,2]\nthe argument row must be a whole number")
		stale := r.tool("fail")
		w.server.RemoveTools("fail")
		if _, err := stale.Run(t.Context(), r.call, "{}"); err == nil {
			t.Error("a removed tool ran")
		} else {
			tooltest.Has(t, err.Error(), "refused the call")
		}
	})
}

func TestAHungCallIsSentOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, r *rig, w *wire) {
		var runs atomic.Int32
		add(w.server, "hang", func(ctx context.Context) *sdk.CallToolResult {
			runs.Add(1)
			select {
			case <-ctx.Done():
			case <-t.Context().Done():
			}
			return text("late")
		})
		time.Sleep(time.Second)

		stopped, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.tool("hang").Run(stopped, r.call, "{}"); !errors.Is(err, context.DeadlineExceeded) || w.dials.Load() != 1 {
			t.Errorf("a stopped call gave %v, after %d dials", err, w.dials.Load())
		}

		tooltest.Has(t, r.use("hang", "{}"), "did not answer within 5m", "may have run")
		r.connected(2)
		tooltest.Has(t, r.use("echo", `{"say":"back"}`), "back")
		if runs.Load() != 2 {
			t.Errorf("two calls ran %d times", runs.Load())
		}
	})
}

func TestAFrozenServerKeepsItsToolsAndIsReconnected(t *testing.T) {
	inMemory(t, func(t *testing.T, r *rig, w *wire) {
		w.frozen.Store(2)
		time.Sleep(listEvery + listTimeout + time.Second)
		tooltest.Has(t, r.use("echo", "{}"), "did not answer within 30s", "did not run")
		r.connected(2)
		tooltest.Has(t, r.use("echo", `{"say":"back"}`), "back")
	})
}

func TestABusyServerIsLeftToFinish(t *testing.T) {
	inMemory(t, func(t *testing.T, r *rig, w *wire) {
		add(w.server, "slow", func(context.Context) *sdk.CallToolResult {
			w.frozen.Store(1)
			time.Sleep(callTimeout - time.Minute)
			return text("finished")
		})
		time.Sleep(time.Second)
		tooltest.Has(t, r.use("slow", "{}"), "finished")
	})
}

func TestRetriesBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seconds []int
		began := time.Now()
		r := start(t, Server{}, func(context.Context, context.CancelCauseFunc) (sdk.Transport, func(), error) {
			seconds = append(seconds, int(time.Since(began).Seconds()))
			return nil, nil, errors.New("no")
		})
		time.Sleep(20 * time.Minute)
		r.stop()
		if want := []int{0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811, 1111}; !slices.Equal(seconds, want) {
			t.Errorf("dialled at %v", seconds)
		}
	})
}

func TestAServerThatIgnoresTheNewerHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &wire{server: newFake()}
		w.server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
			return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
				if method == "server/discover" {
					<-t.Context().Done()
				}
				return next(ctx, method, request)
			}
		})
		r := start(t, Server{}, w.dial)
		r.connected(1)
		tooltest.Has(t, r.use("echo", `{"say":"old"}`), "old")
	})
}
