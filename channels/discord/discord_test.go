package discord

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/channels"
)

var _ interface {
	channels.Adapter
	channels.Typer
	channels.Previewer
} = (*Adapter)(nil)

func TestCloseCodes(t *testing.T) {
	const identify, resume = 2, 6
	for _, c := range []struct {
		codes []int
		kind  channels.FailureKind
		next  int
	}{
		{[]int{1001, 4000, 4001, 4002, 4005, 4008}, channels.Transient, resume},
		{[]int{4003, 4007, 4009}, channels.Transient, identify},
		{[]int{4004, 4010, 4011, 4012, 4013}, channels.Unauthorized, identify},
	} {
		for _, code := range c.codes {
			t.Run(fmt.Sprint(code), func(t *testing.T) {
				run(t, func(f *fake) {
					conn, _, done := f.connect()
					ready(conn)
					closeWith(conn, code)
					f.wantKind(<-done, c.kind, "")
					if _, got, _ := f.connect(); got.Op != c.next || got.D.Token != token {
						f.Errorf("then logged in with %+v, want op %d", got, c.next)
					}
				})
			})
		}
	}
}

func TestRefusedIntentIsDroppedOnce(t *testing.T) {
	run(t, func(f *fake) {
		start := time.Now()
		conn, first, done := f.connect()
		closeWith(conn, 4014)
		f.wantKind(<-done, channels.Transient, "4014")
		conn, second, done := f.connect()
		if first.D.Intents != 37377 || second.D.Intents != 4609 || time.Since(start) != 5*time.Second {
			f.Errorf("intents %d, then %d after %v", first.D.Intents, second.D.Intents, time.Since(start))
		}
		closeWith(conn, 4014)
		f.wantKind(<-done, channels.Unauthorized, "Developer Portal")
		if strings.Count(f.log.String(), "Message Content") != 1 {
			f.Errorf("want one warning, got %q", &f.log)
		}
	})
}

func TestSpentBudgetStopsAnIdentifyButNotAResume(t *testing.T) {
	run(t, func(f *fake) {
		_, _ = f.deliver()
		f.budget = 1
		f.restart(token)
		conn, got, done := f.connect()
		if got.Op != 6 {
			f.Errorf("logged in with %+v, want a resume", got)
		}
		closeWith(conn, 4009)
		f.wantKind(<-done, channels.Transient, "4009")
		err := f.adapter.Receive(f.Context(), f)
		f.wantKind(err, channels.Transient, "logins")
		if after := channels.Classify(err).After; after != time.Hour || len(f.sockets) != 0 {
			f.Errorf("waits %v, with %d sockets", after, len(f.sockets))
		}
	})
}

func TestAccountsWorkSideBySide(t *testing.T) {
	run(t, func(f *fake) {
		bad := New(Config{Token: "wrong", APIURL: "http://api.test"}, f.env)
		f.restart("Bot " + token + "\n") // as it may be pasted
		f.wantKind(bad.Receive(f.Context(), f), channels.Unauthorized, "Developer Portal")
		f.mustSend(text("k", "hello"))
	})
}
