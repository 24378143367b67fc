package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	if len(os.Args) == 2 && os.Args[1] == "serve" {
		fmt.Println("a banner")
		fmt.Fprintln(os.Stderr, "a complaint")
		server := newFake()
		add(server, "env", func(context.Context) *sdk.CallToolResult { return text(strings.Join(os.Environ(), "\n")) })
		add(server, "die", func(context.Context) *sdk.CallToolResult { os.Exit(3); return nil })
		_ = server.Run(context.Background(), &sdk.StdioTransport{})
		fmt.Fprint(os.Stderr, "goodbye")
		return
	}
	os.Exit(m.Run())
}

func text(s string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: s}}}
}

func add(server *sdk.Server, name string, run func(context.Context) *sdk.CallToolResult) {
	server.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) { return run(ctx), nil })
}

// newFake has one tool, echo, which returns its arguments.
func newFake() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "fake"}, nil)
	server.AddTool(&sdk.Tool{
		Name: "echo", Description: "Repeats its\narguments. Nothing more.", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true},
		InputSchema: json.RawMessage(`{"type":"object","properties":{"say":{"type":"string"},"times":{"type":"integer"}},"required":["say"]}`),
	}, func(_ context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return text(string(request.Params.Arguments)), nil
	})
	return server
}

func smallPNG() []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 32, 32)))
	return file.Bytes()
}

type logBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *logBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, data...)
	return len(data), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}

// rig runs one server's client, under the name s.
type rig struct {
	*testing.T
	clients *Clients
	log     *logBuffer
	call    *feature.Call
	stop    func()
}

// start reaches the server by dial, unless that is nil.
func start(t *testing.T, server Server, dial dialer) *rig {
	server.Name = "s"
	r := &rig{T: t, log: new(logBuffer), call: newCall(t)}
	r.clients = New([]Server{server}, slog.New(slog.NewTextHandler(r.log, nil)))
	if dial != nil {
		r.clients.all[0].dial = dial
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.clients.run(ctx, "") })
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	return r
}

func newCall(t *testing.T) *feature.Call {
	call := tooltest.NewCall(t, workspace.Folders(t.TempDir()), tooltest.Person("telegram:1"))
	call.Vision = true
	return call
}

func (r *rig) tool(name string) feature.Tool {
	for _, tool := range r.clients.tools(r.Context(), true, "") {
		if tool.Name == "mcp__s__"+name {
			return tool
		}
	}
	return feature.Tool{}
}

// use returns what the model would be told.
func (r *rig) use(name, args string) string {
	tool := r.tool(name)
	if tool.Run == nil {
		return "error: not listed"
	}
	return tooltest.Told(tool.Run(r.Context(), r.call, args))
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never saw %s; the log:\n%s", what, r.log)
		}
	}
}

// connected waits for the nth connection.
func (r *rig) connected(n int) {
	r.Helper()
	r.until("a connection", func() bool { return strings.Count(r.log.String(), "is connected") >= n })
}
