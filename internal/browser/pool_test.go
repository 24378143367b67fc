package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"magpie/internal/share"
)

func cookieSite(t *testing.T) *site {
	s := newSite(t)
	s.page("/login", `<script>document.cookie = 'visit=1'; document.cookie = 'lasting=2; max-age=9999'</script>`)
	s.HandleFunc("/who", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "cookies: (%s)", r.Header.Get("Cookie")) })
	return s
}

func (p *Pool) waitUntilEmpty() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.slots) > 0 {
		p.changed.Wait()
	}
}

func nothing(context.Context, *Browser) error { return nil }

func TestProfilesLastAndStayApart(t *testing.T) {
	t.Parallel()
	pool := newPool(t, cookieSite(t))
	pool.maxRunning = 1
	mei, bob := visitor{t, pool, "qq:mei"}, visitor{t, pool, "qq:../mei"}
	if err := pool.Use(t.Context(), mei.scope, nothing); !errors.Is(err, errNoPage) {
		t.Errorf("before any page: %v", err)
	}
	pool.idleTimeout = time.Millisecond
	mei.open("/login")
	pool.waitUntilEmpty()

	pool.idleTimeout = time.Hour
	bob.want(bob.open("/who"), "cookies: ()")
	mei.want(mei.then(nothing), "URL: about:blank")
	mei.want(mei.open("/who"), "visit=1", "lasting=2")
	if err := pool.Use(t.Context(), bob.scope, nothing); !errors.Is(err, errNoPage) {
		t.Errorf("the idle browser did not make room: %v", err)
	}

	// A busy browser keeps its slot, and Close ends its action.
	err := mei.try(func(ctx context.Context, _ *Browser) error {
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		if err := pool.Start(brief, bob.scope, nothing); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("beyond the cap: %v", err)
		}
		go pool.Close()
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, errShutDown) || !errors.Is(mei.try(nothing), errShutDown) {
		t.Errorf("after Close: %v", err)
	}
}

func TestBrokenBrowsersAreReplaced(t *testing.T) {
	t.Parallel()
	s := cookieSite(t)
	v := visitor{t, newPool(t, s), "a"}
	v.open("/login")
	v.pool.actionTimeout = 300 * time.Millisecond
	v.want(v.script(`for (;;);`), "did not answer within")
	v.pool.actionTimeout = actionTimeout
	v.want(v.open("/who"), "visit=1")

	ctx, stop := context.WithCancel(t.Context())
	s.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) {
		stop()
		<-r.Context().Done()
	})
	err := v.pool.Use(ctx, v.scope, func(ctx context.Context, b *Browser) error { return b.Open(ctx, "http://site.test/silent") })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("stopped: %v", err)
	}

	v.want(v.then(func(_ context.Context, b *Browser) error { return b.session.Process().Kill() }), "crashed")
	v.want(v.open("/who"), "lasting=2")
}

func TestChromiumMissingOrFailing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in for Chromium is a shell script")
	}
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	pool := NewPool(t.TempDir(), newSite(t).dial)
	defer pool.Close()
	v := visitor{t, pool, "a"}
	v.want(v.open("/"), "apt install chromium")
	for output, want := range map[string]string{"No usable sandbox!": "user namespaces", "libnss3.so is missing": "libnss3.so"} {
		if err := os.WriteFile(filepath.Join(bin, "chromium"), []byte("#!/bin/sh\necho '"+output+"' >&2\nexit 1\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		v.want(v.open("/"), want)
	}
}

func TestCheckURL(t *testing.T) {
	for _, address := range []string{"http://site.test", "HTTPS://site.test:8443/茶?q=a b#c"} {
		if err := CheckURL(address); err != nil {
			t.Errorf("%s: %v", address, err)
		}
		if CheckURL("view-source:"+strings.ToLower(address)) == nil {
			t.Errorf("the source of %s is allowed", address)
		}
	}
}

func TestAPersonHasOneActionAndGivesUpTheirOwnBrowserFirst(t *testing.T) {
	pool := NewPool("", nil)
	ann := share.For(t.Context(), share.Who{Person: "ann"})
	for range maxRunning + 1 { // a refusal gives its slot back
		if err := pool.Use(ann, "a", nothing); !errors.Is(err, errNoPage) {
			t.Fatal(err)
		}
	}
	if _, ok := pool.actions.TryAcquire(ann); !ok {
		t.Fatal("she has no slot")
	}
	brief, cancel := context.WithTimeout(ann, time.Millisecond)
	defer cancel()
	if err := pool.Use(brief, "a", nothing); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("beyond her share: %v", err)
	}
	for i, person := range []string{"ben", "ann", "cid"} {
		pool.slots[person] = &slot{person: person, used: time.Unix(int64(i), 0)}
	}
	for person, want := range map[string]string{"ann": "ann", "dan": "ben"} {
		if got := pool.longestIdle(person).person; got != want {
			t.Errorf("%s closes the browser of %s", person, got)
		}
	}
}
