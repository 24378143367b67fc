package qq

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"magpie/channels"
)

var hello = channels.Part{To: private, Text: "hello"}

func TestTokenIsRenewedOnceForEveryone(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		for _, step := range []struct {
			name   string
			before func()
			want   int
		}{
			{"at first", func() {}, 1},
			{"with a minute left", func() { time.Sleep(119 * time.Minute) }, 1},
			{"near its end", func() { time.Sleep(15 * time.Second) }, 2},
			{"when it has lapsed early", func() { p.tokenEnds = time.Time{} }, 3},
		} {
			step.before()
			var senders sync.WaitGroup
			for range 20 {
				senders.Go(func() {
					if err := p.Send(t.Context(), hello); err != nil {
						t.Error(err)
					}
				})
			}
			senders.Wait()
			if got := p.count("getAppAccessToken"); got != step.want {
				t.Errorf("%s: %d token requests, want %d", step.name, got, step.want)
			}
		}
		if want := []string{"access-token-1", "access-token-2", "access-token-3"}; !slices.Equal(p.secrets, want) {
			t.Errorf("redacting %v", p.secrets)
		}
	})
}

func TestTokenOutlivesAFailedRenewal(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.mustSend(hello)
		p.faults["getAppAccessToken"] = []fault{{503, 0}, {503, 0}}
		time.Sleep(2*time.Hour - 30*time.Second)
		p.mustSend(hello)
		time.Sleep(time.Minute)
		wantFailure(t, p.Send(t.Context(), hello), channels.Transient, "access token")
	})
}

func TestTokenRefusals(t *testing.T) {
	for _, c := range []struct {
		fault
		kind  channels.FailureKind
		words string
	}{
		{fault{200, 100016}, channels.Unauthorized, "app_id or the secret"},
		{fault{200, 100001}, channels.Throttled, "limiting"},
		{fault{200, 123}, channels.Unauthorized, "check app_id"},
		{fault{404, 0}, channels.Unauthorized, "token_url"},
		{fault{200, 0}, channels.Transient, "no access token"},
	} {
		simulate(t, func(t *testing.T, p *platform) {
			p.faults["getAppAccessToken"] = []fault{c.fault}
			wantFailure(t, p.Send(t.Context(), hello), c.kind, c.words)
		})
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestBrokenServersAreRetried(t *testing.T) {
	for words, broken := range map[string]transport{
		"deadline": func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		},
		"not that of QQ": func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("<html>Sign in"))}, nil
		},
	} {
		simulate(t, func(t *testing.T, p *platform) {
			p.mustSend(hello)
			p.env.HTTP.Transport = broken
			wantFailure(t, p.Send(t.Context(), hello), channels.Transient, words)
		})
	}
}
