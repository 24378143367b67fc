package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
)

func TestRestartResumesAfterTheLastStoredMessage(t *testing.T) {
	run(t, func(w *world) {
		p, done := w.ready()
		p.send(object{"op": opDispatch, "s": 2, "t": "SAY", "id": "-outer-", "d": 1})
		w.cut(p, done)
		if strings.Contains(w.sink.cursor, token) {
			w.Errorf("the cursor holds the token: %s", w.sink.cursor)
		}
		w.restart(token)
		again := w.wantLogin(2)
		again.dispatch(3, "SAY", 2)
		again.dispatch(4, "RESUMED", "")
		if got := w.sink.texts(); !slices.Equal(got, []string{"b-outer-1", "b2"}) || w.sink.connected != 2 {
			w.Errorf("stored %q and connected %d times", got, w.sink.connected)
		}
		if p.url != "first.test/?v=10" || again.url != "resume.test/?v=10" {
			w.Errorf("dialled %s, then %s", p.url, again.url)
		}
	})
}

func TestCatchingUpHoldsEventsUntilItHasWorkedOnce(t *testing.T) {
	run(t, func(w *world) {
		results, noticed := make(chan error), make(chan string, 8)
		restart := func() {
			w.restart(token)
			w.client.CatchUp = func(context.Context, channels.Sink, string) error { return <-results }
			w.client.Notice = func(_ context.Context, event Event) { noticed <- event.Type }
		}
		restart()
		p, done := w.ready()
		p.dispatch(2, "SAY", 1)
		if got := w.sink.texts(); len(got) != 0 || len(noticed) != 2 {
			w.Errorf("stored %q and noticed %d events", got, len(noticed))
		}
		results <- errors.New("broken")
		if err := <-done; err.Error() != "broken" {
			w.Errorf("ended with %v", err)
		}
		restart()
		p, got, done := w.connect()
		p.dispatch(2, "SAY", 1)
		results <- nil
		if texts := w.sink.texts(); got.Seq != 1 || !slices.Equal(texts, []string{"b1"}) {
			w.Errorf("resumed from %d and stored %q", got.Seq, texts)
		}
		w.cut(p, done)
		restart()
		w.wantLogin(2).dispatch(3, "SAY", 2)
		if texts := w.sink.texts(); len(texts) != 2 {
			w.Errorf("caught up again, and stored %q", texts)
		}
	})
}

func TestCursorThatIsNotOursIsNotResumed(t *testing.T) {
	for name, change := range map[string]func(*world){
		"another account": func(w *world) { w.restart("another-token") },
		"damaged":         func(w *world) { w.sink.cursor = "{" },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				p, done := w.ready()
				w.cut(p, done)
				change(w)
				w.wantLogin(0)
			})
		})
	}
}

func TestEventsWithoutMessagesCostNoCommit(t *testing.T) {
	run(t, func(w *world) {
		p, done := w.ready()
		p.dispatch(2, "PRESENCE", nil)
		p.dispatch(3, "RESUMED", nil)
		w.cut(p, done)
		if len(w.sink.commits) != 1 {
			w.Errorf("%d commits, want READY's alone", len(w.sink.commits))
		}
		w.wantLogin(3)
	})
}

func TestResumeNeverPassesAnEventThatWasNotStored(t *testing.T) {
	broken := errors.New("broken")
	for name, damage := range map[string]func(*world){
		"store": func(w *world) { w.sink.gate = func() error { return broken } },
		"translation": func(w *world) {
			w.client.Translate = func(context.Context, string, []Event) ([]channels.Message, error) { return nil, broken }
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				p, done := w.ready()
				damage(w)
				p.dispatch(2, "SAY", 1)
				p.dispatch(3, "PRESENCE", nil)
				if err := <-done; !errors.Is(err, broken) {
					w.Errorf("got %v", err)
				}
				w.wantLogin(1)
			})
		})
	}
}

func TestEndOfAConnectionDecidesTheNextLogin(t *testing.T) {
	for _, c := range []struct {
		name string
		end  func(*peer)
		seq  int64
		kind channels.FailureKind
	}{
		{"cut", func(p *peer) { p.conn.Close() }, 2, channels.Transient},
		{"reconnect", func(p *peer) { p.send(object{"op": opReconnect}) }, 2, channels.Transient},
		{"invalid but resumable", func(p *peer) { p.send(object{"op": opInvalidSession, "d": true}) }, 2, channels.Transient},
		{"invalid", func(p *peer) { p.send(object{"op": opInvalidSession, "d": false}) }, 0, channels.Transient},
		{"1001 is not echoed", func(p *peer) { p.closeWith(1001) }, 2, channels.Transient},
		{"code to identify", func(p *peer) { p.closeWith(4007) }, 0, channels.Transient},
		{"code to stop", func(p *peer) { p.closeWith(4004) }, 0, channels.Unauthorized},
	} {
		t.Run(c.name, func(t *testing.T) {
			run(t, func(w *world) {
				p, done := w.ready()
				p.dispatch(2, "SAY", 1)
				c.end(p)
				if err := <-done; err == nil || channels.Classify(err).Kind != c.kind {
					w.Errorf("got %v, want kind %d", err, c.kind)
				}
				if got := w.sink.texts(); len(got) != 1 {
					w.Errorf("stored %q, want the message that came before the end", got)
				}
				w.wantLogin(c.seq)
			})
		})
	}
}

func TestSocketThatStopsAcknowledgingIsClosedAndResumed(t *testing.T) {
	run(t, func(w *world) {
		p, done := w.ready()
		time.Sleep(10 * interval)
		if beats := p.heartbeats(); len(beats) != 10 || len(done) != 0 {
			w.Fatalf("a healthy socket had heartbeats %q; ended: %v", beats, len(done) != 0)
		}
		p.setDeaf(true)
		start := time.Now()
		if err := <-done; !errors.Is(err, errNoAck) || time.Since(start) > 2*interval {
			w.Errorf("got %v after %v", err, time.Since(start))
		}
		if p.conn.WriteJSON(nil) == nil {
			w.Error("the socket is still open")
		}
		w.mute = true
		for range 20 {
			if err := <-w.receive(w.Context()); err == nil {
				w.Fatal("a failed dial gave no error")
			}
		}
		w.mute = false
		w.wantLogin(1).dispatch(2, "SAY", 1)
		if got := w.sink.texts(); !slices.Equal(got, []string{"b1"}) {
			w.Errorf("stored %q", got)
		}
	})
}

func TestSlowCommitKeepsTheSocketAndBatchesWhatWaits(t *testing.T) {
	run(t, func(w *world) {
		p, done := w.ready()
		release := make(chan struct{})
		w.sink.gate = func() error { <-release; return nil }
		for seq := 2; seq <= 4; seq++ {
			p.dispatch(seq, "SAY", seq)
			synctest.Wait()
		}
		time.Sleep(5 * interval)
		if beats := p.heartbeats(); len(beats) != 5 || beats[4] != "1" {
			w.Errorf("heartbeats %q, want five that report only what is stored", beats)
		}
		close(release)
		synctest.Wait()
		if want := [][]string{nil, {"b2"}, {"b3", "b4"}}; !reflect.DeepEqual(w.sink.commits, want) || len(done) != 0 {
			w.Errorf("commits %q, want %q; ended: %v", w.sink.commits, want, len(done) != 0)
		}
		p.send(object{"op": opHeartbeat})
		if beats := p.heartbeats(); len(beats) != 6 || beats[5] != "4" {
			w.Errorf("heartbeats %q, want another at once, with 4", beats)
		}
	})
}

func TestFullBufferIsNotTakenForASilentGateway(t *testing.T) {
	run(t, func(w *world) {
		p, done := w.ready()
		release := make(chan struct{})
		w.sink.gate = func() error { <-release; return nil }
		p.setDeaf(true) // its acks would lie behind the backlog
		var want []string
		for n := range 3 * maxWaiting {
			want = append(want, fmt.Sprint("b", n))
		}
		go func() {
			for n := range want {
				p.dispatch(n+2, "SAY", n)
			}
		}()
		time.Sleep(5 * interval)
		close(release)
		if got := w.sink.texts(); !slices.Equal(got, want) || len(done) != 0 {
			w.Errorf("stored %d of %d; ended: %v", len(got), len(want), len(done) != 0)
		}
	})
}

func TestUnreadableFramesAreSkipped(t *testing.T) {
	run(t, func(w *world) {
		p, _ := w.ready()
		p.dispatch(2, "SAY", strings.Repeat("x", maxFrame))
		p.send("not a frame")
		p.dispatch(3, "SAY", 1)
		if got := w.sink.texts(); !slices.Equal(got, []string{"b1"}) {
			w.Errorf("stored %d messages", len(got))
		}
	})
}

func TestBadOpeningEndsTheConnection(t *testing.T) {
	hello := object{"op": opHello, "d": object{"heartbeat_interval": 1000}}
	for name, frames := range map[string][]object{
		"no hello":    nil,
		"no interval": {{"op": opHello, "d": object{"heartbeat_interval": 0}}},
		"no READY":    {hello},
		"no session":  {hello, {"op": opDispatch, "s": 1, "t": "READY", "d": object{}}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				start := time.Now()
				done := w.receive(w.Context())
				p := <-w.peers
				for _, frame := range frames {
					p.send(frame)
				}
				if err := <-done; err == nil || time.Since(start) > ioTimeout || w.sink.connected != 0 {
					w.Errorf("got %v after %v, connected %d times", err, time.Since(start), w.sink.connected)
				}
			})
		})
	}
}

func TestResumeFallsBackToTheUsualHost(t *testing.T) {
	run(t, func(w *world) {
		p, done := w.ready()
		w.cut(p, done)
		w.down = "resume.test:80"
		if p := w.wantLogin(1); p.url != "first.test/?v=10" {
			w.Errorf("dialled %s", p.url)
		}
	})
}

func TestDialsThroughTheProxy(t *testing.T) {
	run(t, func(w *world) {
		w.down = "first.test:80"
		w.client.Env.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test:3128"})
		w.wantLogin(0)
	})
}

func TestProxySchemes(t *testing.T) {
	for scheme, want := range map[string]string{"socks5": "no route", "socks5h": "no route", "https": "http:// or socks5://"} {
		run(t, func(w *world) {
			w.down = "proxy.test:1080"
			w.client.Env.Proxy = http.ProxyURL(&url.URL{Scheme: scheme, Host: w.down, User: url.UserPassword("me", token)})
			if err := <-w.receive(w.Context()); !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
				w.Errorf("%s: got %v, want %q", scheme, err, want)
			}
		})
	}
}

func TestCancellingEndsEvenAHandshakeAtOnce(t *testing.T) {
	for _, mute := range []bool{false, true} {
		run(t, func(w *world) {
			w.mute = mute
			ctx, cancel := context.WithCancel(w.Context())
			done := w.receive(ctx)
			synctest.Wait()
			start := time.Now()
			cancel()
			if err := <-done; !errors.Is(err, context.Canceled) || time.Since(start) != 0 {
				w.Errorf("got %v after %v", err, time.Since(start))
			}
		})
	}
}

func TestCloseFrameIsAwaitedAfterOpcode9(t *testing.T) {
	refused := errors.New("refused")
	for delay, want := range map[time.Duration]string{closeWait / 2: "bad token", closeWait * 2: "refused"} {
		run(t, func(w *world) {
			w.client.Refused = func() error { return refused }
			p, _, done := w.connect()
			p.send(object{"op": opInvalidSession, "d": false})
			time.Sleep(delay)
			p.closeWith(4004)
			if err := <-done; err.Error() != want {
				w.Errorf("with the close frame after %v: %v", delay, err)
			}
		})
	}
}
