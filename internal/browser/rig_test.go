package browser

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
)

// site serves a test's pages as site.test and other.test. Its dial reaches nothing else, and resolves no name.
type site struct {
	*http.ServeMux
	address string

	mu      sync.Mutex
	refused []string
}

func newSite(t *testing.T) *site {
	s := &site{ServeMux: http.NewServeMux()}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.address = server.Listener.Addr().String()
	return s
}

func (s *site) page(path, html string) {
	s.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprint(w, "<!doctype html>", html)
	})
}

func (s *site) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address == "site.test:80" || address == "other.test:80" {
		return new(net.Dialer).DialContext(ctx, network, s.address)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = append(s.refused, address)
	return nil, errors.New("the rule forbids it")
}

func (s *site) hasRefused(address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.refused, address)
}

func newPool(t *testing.T, s *site) *Pool {
	if _, err := Find(); err != nil {
		t.Skip(err)
	}
	p := NewPool(t.TempDir(), s.dial)
	t.Cleanup(p.Close)
	return p
}

// visitor does one action at a time in a scope's browser.
type visitor struct {
	*testing.T
	pool  *Pool
	scope string
}

func (v visitor) try(action Action) error { return v.pool.Start(v.Context(), v.scope, action) }

func (v visitor) must(action Action) {
	v.Helper()
	if err := v.try(action); err != nil {
		v.Fatal(err)
	}
}

// then returns the notes and the outline after an action, or its error.
func (v visitor) then(action Action) (text string) {
	err := v.try(func(ctx context.Context, b *Browser) (err error) {
		if err = action(ctx, b); err == nil {
			text, err = b.Outline(ctx)
		}
		text = strings.Join(append(b.Notes(), text), "\n")
		return err
	})
	if err != nil {
		return "error: " + err.Error()
	}
	return text
}

func (v visitor) open(address string) string {
	if strings.HasPrefix(address, "/") {
		address = "http://site.test" + address
	}
	return v.then(func(ctx context.Context, b *Browser) error { return b.Open(ctx, address) })
}

func (v visitor) click(ref string) string {
	return v.then(func(ctx context.Context, b *Browser) error { return b.Click(ctx, ref) })
}

func (v visitor) fill(ref, text string, submit bool) string {
	return v.then(func(ctx context.Context, b *Browser) error { return b.Type(ctx, ref, text, submit) })
}

func (v visitor) script(source string) (value string) {
	err := v.try(func(ctx context.Context, b *Browser) (err error) {
		value, err = b.Script(ctx, source)
		return err
	})
	if err != nil {
		return "error: " + err.Error()
	}
	return value
}

// ref finds the reference that comes before some words in an outline.
func (v visitor) ref(outline, words string) string {
	v.Helper()
	match := regexp.MustCompile(`\[(e\d+) ` + regexp.QuoteMeta(words)).FindStringSubmatch(outline)
	if match == nil {
		v.Fatalf("no %s in:\n%s", words, outline)
	}
	return match[1]
}

func (v visitor) want(text string, parts ...string) {
	v.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			v.Errorf("no %q in:\n%.2000s", part, text)
		}
	}
}

// smallWindow spares drawing and decoding most of a screenshot's pixels, until the test ends.
func (v visitor) smallWindow() {
	v.Helper()
	v.must(func(ctx context.Context, b *Browser) error {
		top, err := b.current()
		if err != nil {
			return err
		}
		v.Cleanup(func() { _, _ = cdp.Call(b.root, top.session, emulation.ClearDeviceMetricsOverride, cdp.Empty{}) })
		_, err = cdp.Call(ctx, top.session, emulation.SetDeviceMetricsOverride,
			emulation.SetDeviceMetricsOverrideParams{Width: smallWidth, Height: 320, DeviceScaleFactor: 1})
		return err
	})
}

const smallWidth = 440
