package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"magpie/channels"
)

const secretHeader = "X-Telegram-Bot-Api-Secret-Token"

// sharedSink is a sink for a test whose requests cross a real socket.
type sharedSink struct {
	sync.Mutex
	sink
	up chan struct{}
}

func (s *sharedSink) Connected() { close(s.up) }

func (s *sharedSink) Accept(ctx context.Context, messages []channels.Message, _ ...channels.Cursor) error {
	s.Lock()
	defer s.Unlock()
	return s.sink.Accept(ctx, messages)
}

// hooked is an adapter that receives by webhook.
type hooked struct {
	address string
	secrets []string
	sink    *sharedSink
	ended   chan error
}

// hook returns once Receive is connected, or with its error.
func hook(ctx context.Context, t *testing.T, f *fake, url string, broken error) (*hooked, error) {
	for {
		free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		h := &hooked{address: free.Addr().String(), sink: &sharedSink{sink: sink{broken: broken}, up: make(chan struct{})}, ended: make(chan error, 1)}
		same(t, free.Close(), nil)
		env := f.env()
		env.Secret = func(secret string) { h.secrets = append(h.secrets, secret) }
		a := newAdapter(t, Config{Token: f.token(), Listen: h.address, WebhookURL: url}, env)
		go func() { h.ended <- a.Receive(ctx, h.sink) }()
		select {
		case <-h.sink.up:
			return h, nil
		case err := <-h.ended:
			if !errors.Is(err, syscall.EADDRINUSE) { // or the port was taken meanwhile
				return nil, err
			}
		}
	}
}

// post delivers an update as Telegram does, and returns the status.
func (h *hooked) post(t *testing.T, f *fake, update string) int {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+h.address+"/tg", strings.NewReader(update))
	request.Header.Set(secretHeader, f.webhook.Get("secret_token"))
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestWebhookAnswersAfterTheCommit(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f, full, update := newFake(), errors.New("disk full"), `{"update_id":1,`+says("hello")+`}`
	h, err := hook(ctx, t, f, "https://bot.test/tg", full)
	same(t, err, nil)
	same(t, h.post(t, f, update), http.StatusServiceUnavailable)
	same(t, <-h.ended, full)
	before := h.secrets

	h, err = hook(ctx, t, f, "https://bot.test/tg", nil)
	same(t, err, nil)
	for _, update := range []string{update, update, `{"update_id":2,"message":{"text":["odd"]}}`} {
		same(t, h.post(t, f, update), http.StatusOK)
		h.sink.Lock()
		same(t, h.sink.texts(), []string{"hello"})
		h.sink.Unlock()
	}
	cancel()
	same(t, <-h.ended, context.Canceled)

	same(t, f.calls, []string{"getMe", "setWebhook", "getMe", "setWebhook"})
	same(t, h.secrets, before)
	allowed, _ := json.Marshal(allowedUpdates())
	same(t, map[string][]string(f.webhook), map[string][]string{
		"url": {"https://bot.test/tg"}, "secret_token": h.secrets, "max_connections": {"1"}, "allowed_updates": {string(allowed)},
	})
}

func TestRefusedWebhookNamesTheKey(t *testing.T) {
	_, err := hook(t.Context(), t, newFake(), "http://bot.test", nil)
	failed(t, err, channels.Rejected, "webhook_url")
}

func TestWebhookRefusesWhatIsNotTelegramsUpdate(t *testing.T) {
	h, update := &webhook{secret: webhookSecret("42:a")}, `{"update_id":1}`
	handler := h.handler(func(update json.RawMessage) error {
		t.Errorf("%s was committed", update)
		return nil
	})
	for _, c := range []struct {
		method, secret, body string
		status               int
	}{
		{"POST", "", update, 401},
		{"POST", h.secret[:32], update, 401},
		{"POST", webhookSecret("42:b"), update, 401},
		{"GET", h.secret, update, 405},
		{"POST", h.secret, "{", 400},
		{"POST", h.secret, "{}", 400},
		{"POST", h.secret, update + strings.Repeat(" ", channels.MaxWebhookBody), 413},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), c.method, "/", strings.NewReader(c.body))
		r.Header.Set(secretHeader, c.secret)
		handler.ServeHTTP(w, r)
		same(t, w.Code, c.status)
	}
}
