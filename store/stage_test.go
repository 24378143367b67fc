package store_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func TestWhatWakesAStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := bolttest.Open(t)
		nudge := make(chan struct{}, 1)
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		time.AfterFunc(7*time.Second, func() { store.Nudge(nudge) })
		time.AfterFunc(9*time.Second, func() {
			if err := s.Apply(ctx, store.Effects{Outbox: []store.Outgoing{{To: store.PrivateChat("chat:ann")}}}); err != nil {
				t.Error(err)
			}
		})
		var passes []float64
		store.Stage{Topic: store.OutgoingDue, Nudge: nudge, Pass: func(context.Context) (time.Time, error) {
			passes = append(passes, time.Since(began).Seconds())
			if len(passes) == 1 {
				return began.Add(5 * time.Second), nil
			}
			return began.Add(time.Hour), nil
		}}.Run(ctx, s, slog.New(slog.DiscardHandler))
		// The start, the time that it named, a nudge, a commit, and the longest sleep.
		if want := []float64{0, 5, 7, 9, 39}; !slices.Equal(passes, want) {
			t.Errorf("passes at %v, want %v", passes, want)
		}
	})
}

func TestFailingStoreIsRetriedAndLoggedHourly(t *testing.T) {
	for name, run := range map[string]func(context.Context, store.Store, *slog.Logger, func() error){
		"stage": func(ctx context.Context, s store.Store, log *slog.Logger, try func() error) {
			store.Stage{Pass: func(context.Context) (time.Time, error) { return time.Time{}, try() }}.Run(ctx, s, log)
		},
		"insist": func(ctx context.Context, _ store.Store, log *slog.Logger, try func() error) {
			_ = store.RetryWrite(ctx, log, func(context.Context) error { return try() })
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour-time.Second)
			defer cancel()
			var log strings.Builder
			tries := 0
			run(ctx, bolttest.Open(t), slog.New(slog.NewTextHandler(&log, nil)), func() error { tries++; return io.ErrShortWrite })
			if lines := strings.Count(log.String(), "\n"); tries != 3*1800 || lines != 3 {
				t.Errorf("%s: %d tries and %d log lines in three hours", name, tries, lines)
			}
		})
	}
}

func TestInsistEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		for _, last := range []error{nil, store.ErrConflict, store.ErrLeaseLost} {
			results := []error{io.ErrShortWrite, last}
			err := store.RetryWrite(t.Context(), log, func(context.Context) (err error) {
				err, results = results[0], results[1:]
				return err
			})
			if !errors.Is(err, last) {
				t.Errorf("got %v, want %v", err, last)
			}
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		wrote := false
		if err := store.RetryWrite(ended, log, func(ctx context.Context) error { wrote = true; return ctx.Err() }); err != nil || !wrote {
			t.Errorf("at shutdown: wrote %v, error %v", wrote, err)
		}
	})
}
