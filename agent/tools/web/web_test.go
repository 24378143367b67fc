package web

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

const secret = "sk_live_*0123456789*"

func TestMain(m *testing.M) {
	sandbox.Main()
	document.Main()
	os.Exit(m.Run())
}

func newCall(t *testing.T) *feature.Call {
	call := tooltest.NewCall(t, workspace.Folders(t.TempDir()), tooltest.Person("test:1"), secret)
	call.MaxResult = 4000
	return call
}

// site is a server on loopback.
type site struct {
	*httptest.Server
	visits atomic.Int64
}

func serve(t *testing.T, handle http.HandlerFunc) *site {
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.visits.Add(1)
		handle(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func answer(code int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = []string{contentType}
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}
}

// stalling is a server in memory, for fake clocks. It sends the start of an answer and then nothing.
func stalling(start string) web.Dial {
	return func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			_, _ = http.ReadRequest(bufio.NewReader(server))
			fmt.Fprint(server, start)
			_, _ = io.Copy(io.Discard, server)
		}()
		return client, nil
	}
}

func TestDeclarationsAreSmall(t *testing.T) {
	for class, tool := range map[feature.Class]feature.Tool{feature.Unsafe: fetchTool(Config{}), feature.ReadOnly: searchTool(Config{})} {
		if size := len(tool.Name) + len(tool.Doc) + len(tool.Schema); size > 480 || tool.Class != class || tool.Group != feature.Web {
			t.Errorf("%s: %d bytes, class %d, group %q", tool.Name, size, tool.Class, tool.Group)
		}
	}
}
