package qq

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/store"
)

const (
	greeting    = `{"op":0,"id":"outer","t":"C2C_MESSAGE_CREATE","d":{"id":"m1","author":{"user_openid":"ANN"},"content":"hi"}}`
	acked       = `{"op":12,"d":0}` + "\n"
	askedAgain  = `{"op":12,"d":1}` + "\n"
	testKeySeed = "the-client-secretthe-client-secr"
)

func unsigned(body string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
}

// signed is a call as QQ makes it, at a distance from now.
func signed(body string, skew time.Duration) *http.Request {
	r, stamp := unsigned(body), fmt.Sprint(time.Now().Add(skew).Unix())
	r.Header.Set("X-Signature-Timestamp", stamp)
	r.Header.Set("X-Signature-Ed25519", hex.EncodeToString(ed25519.Sign(ed25519.NewKeyFromSeed([]byte(testKeySeed)), []byte(stamp+body))))
	return r
}

func check(stamp any, token string) string {
	return fmt.Sprintf(`{"op":13,"d":{"plain_token":%q,"event_ts":"%v"}}`, token, stamp)
}

func (p *platform) hook(to channels.Sink) http.Handler {
	return p.newWebhook(func(event gateway.Event) error { return p.commit(p.t.Context(), to, magpie.user, event) })
}

func (p *platform) callHook(to channels.Sink, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.hook(to).ServeHTTP(w, r)
	return w
}

func TestAddressCheckGivesTheDocumentedSignature(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.cfg.Secret = "DG5g3B4j9X2KOErG"
		time.Sleep(time.Until(time.Unix(1725442341, 0)))
		const want = `{"plain_token":"Arq0D5A61EgUu4OxUvOp","signature":"87befc99c42c651b3aac0278e71ada338433ae26fcb24307bdc5ad38c1adc2d0` +
			`1bcfcadc0842edac85e85205028a1132afe09280305f13aa6909ffc2d652c706"}` + "\n"
		if got := p.callHook(&sink{}, unsigned(check(1725442341, "Arq0D5A61EgUu4OxUvOp"))).Body.String(); got != want {
			t.Errorf("got %s", got)
		}
	})
}

func TestWebhookRequestsThatStoreNothing(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		now := time.Now().Unix()
		altered := func(body string) *http.Request {
			r := signed(body+" ", 0)
			r.Body = io.NopCloser(strings.NewReader(body))
			return r
		}
		restamped := signed(greeting, -time.Hour)
		restamped.Header.Set("X-Signature-Timestamp", fmt.Sprint(now))
		for name, c := range map[string]struct {
			request *http.Request
			status  int
		}{
			"unsigned":              {unsigned(greeting), 401},
			"altered":               {altered(greeting), 401},
			"restamped":             {restamped, 401},
			"stale":                 {signed(greeting, -6*time.Minute), 401},
			"from the future":       {signed(greeting, 6*time.Minute), 401},
			"no JSON":               {signed("hi", 0), 400},
			"too large":             {signed(greeting+strings.Repeat(" ", channels.MaxWebhookBody), 0), 413},
			"no POST":               {httptest.NewRequest(http.MethodGet, "/", nil), 405},
			"an unreadable event":   {signed(`{"op":0,"t":"C2C_MESSAGE_CREATE","d":7}`, 0), 200},
			"a signed check":        {signed(check(now, "token"), 0), 200},
			"a wrongly signed one":  {altered(check(now, "token")), 401},
			"a stale check":         {unsigned(check(now-600, "token")), 400},
			"an event as the token": {unsigned(check(now, greeting)), 400},
			"an event in the time":  {unsigned(check(fmt.Sprint(now, "{"), `"op":0}`)), 400},
			"a long token":          {unsigned(check(now, strings.Repeat("a", 129))), 400},
			"no token":              {unsigned(check(now, "")), 400},
		} {
			got := &sink{}
			if w := p.callHook(got, c.request); w.Code != c.status || len(got.messages) > 0 {
				t.Errorf("%s: HTTP %d %s, and stored %v", name, w.Code, w.Body, got.messages)
			}
		}
	})
}

func TestWebhookReadsEventsAsTheGatewayDoes(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		got := &sink{}
		p.faults["i1"] = []fault{{503, 0}}
		for _, frame := range []string{
			greeting,
			`{"op":0,"t":"GROUP_MSG_RECEIVE","d":{"group_openid":"CLUB"}}`,
			`{"op":0,"id":"e1","t":"INTERACTION_CREATE","d":` + press("i1", group, "ANN", "1", "yes") + `}`,
			`{"op":0,"id":"e2","t":"INTERACTION_CREATE","d":` + press("i2", group, "ANN", "2", "no") + `}`,
		} {
			if w := p.callHook(got, signed(frame, -4*time.Minute)); w.Body.String() != acked {
				t.Errorf("%s was answered with %s", frame, w.Body)
			}
		}
		synctest.Wait()
		if len(got.messages) != 3 || cite(got.messages[1].ID).Event != "e1" || !slices.Equal(got.reachable, []store.Address{group}) || <-p.presses != "i2" {
			t.Errorf("got %+v", got)
		}
	})
}

// slowSink commits, or fails to, when it is told.
type slowSink struct {
	channels.Sink
	up      chan struct{}
	commits chan error
}

func (s slowSink) Connected() { close(s.up) }

func (s slowSink) Accept(context.Context, []channels.Message, ...channels.Cursor) error {
	return <-s.commits
}

func TestAckWaitsForTheCommit(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		to, w := slowSink{commits: make(chan error)}, httptest.NewRecorder()
		go p.hook(to).ServeHTTP(w, signed(greeting, 0))
		if synctest.Wait(); w.Body.Len() > 0 {
			t.Errorf("answered %s before the commit", w.Body)
		}
		to.commits <- nil
		if synctest.Wait(); w.Body.String() != acked {
			t.Errorf("answered %s", w.Body)
		}
	})
}

func TestReceiveServesTheWebhookUntilStoringFails(t *testing.T) {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p, to := newPlatform(t), slowSink{up: make(chan struct{}), commits: make(chan error, 1)}
	p.cfg.Listen = taken.Addr().String()
	wantFailure(t, p.Receive(t.Context(), to), channels.Transient, "free that address")
	taken.Close()

	ended := make(chan error, 1)
	go func() { ended <- p.Receive(t.Context(), to) }()
	select {
	case <-to.up:
	case err := <-ended:
		t.Skipf("another program took the port: %v", err)
	}
	full := errors.New("the disk is full")
	for _, c := range []struct {
		commit error
		want   string
	}{{nil, acked}, {full, askedAgain}} {
		to.commits <- c.commit
		r := signed(greeting, 0)
		r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", p.cfg.Listen
		response, err := new(http.Transport).RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		if response.Body.Close(); string(got) != c.want {
			t.Errorf("answered %s, want %s", got, c.want)
		}
	}
	if err := <-ended; !errors.Is(err, full) || p.count("bot") != 0 {
		t.Errorf("ended with %v after %v", err, p.requests)
	}
}

func TestWebhookNeedsTheRightSecret(t *testing.T) {
	for _, secret := range []string{"", "another"} {
		p := newPlatform(t)
		p.cfg.Listen, p.cfg.Secret = "127.0.0.1:0", secret
		p.restart()
		wantFailure(t, p.Receive(t.Context(), &sink{}), channels.Unauthorized, "secret")
	}
}
