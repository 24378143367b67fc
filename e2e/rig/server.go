//go:build unix

package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// server is the HTTP side of a fake.
type server struct {
	t     testing.TB
	url   string
	proxy atomic.Pointer[Proxy]
	stubs sync.Map // of http.HandlerFunc, by the end of a path
}

func newServer(t testing.TB, handler http.Handler) *server {
	s := &server{t: t}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if proxy := s.proxy.Load(); proxy != nil && !proxy.opened(r.RemoteAddr) {
			t.Errorf("%s %s did not come through its proxy", r.Method, r.URL.Path)
		}
		for ending, stub := range s.stubs.Range {
			if strings.HasSuffix(r.URL.Path, ending.(string)) {
				stub.(http.HandlerFunc)(w, r)
				return
			}
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { listening.CloseClientConnections(); listening.Close() })
	s.url = listening.URL
	return s
}

// Behind fails the scenario on any request that has not come through the proxy.
func (s *server) Behind(proxy *Proxy) { s.proxy.Store(proxy) }

// Answer gives the calls whose paths end so a fixed answer, with a header given as a name and a value, if any.
func (s *server) Answer(ending string, status int, body string, header ...string) {
	s.stubs.Store(ending, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if len(header) == 2 {
			w.Header().Set(header[0], header[1])
		}
		respond(w, status, json.RawMessage(body))
	}))
}

// post calls the daemon's webhook, which must accept the call.
func (s *server) post(address string, body []byte, header http.Header) {
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+address+"/hook", bytes.NewReader(body))
	request.Header, request.Close = header, true
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("the webhook answered %s", response.Status)
	}
}

// FreeAddress is one for the daemon to listen at. Its port lies below those
// that the kernel hands out, so no other fake is given it in the meantime.
func FreeAddress(t testing.TB) string {
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(12000))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}
