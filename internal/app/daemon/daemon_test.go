package daemon

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/app/config"
	"magpie/store"
)

func TestSweepKeepsHistoryAsLongAsConfigured(t *testing.T) {
	for text, wantKept := range map[string]bool{
		"":                               true,
		"retention: {history_days: 365}": false,
		"retention: {history_days: 0}":   true,
		"retention: {history_days: 400}": true,
		fmt.Sprintf("retention: {history_days: %d}", math.MaxInt32): true,
	} {
		cfg := configFrom(t, text)
		synctest.Test(t, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			defer slog.SetDefault(slog.Default())
			d, err := Open(cfg, io.Discard, slog.LevelWarn)
			must(err)
			defer func() { _, _ = d.listener.Close(), d.store.Close() }()
			ids := []store.SessionID{"telegram:1", "telegram:2"}
			for _, id := range ids {
				for _, open := range []int{0, store.NewConversation} {
					must(d.store.Apply(t.Context(), store.Effects{Interrupts: []store.Interrupt{{Session: id, Open: open}}, Inbox: []store.Input{{Session: id, Kind: store.Message}}}))
					claimed, _, err := d.store.Claim(t.Context(), "", 1)
					must(err)
					inbox, err := d.store.Inbox(t.Context(), id)
					must(err)
					must(d.store.Commit(t.Context(), claimed[0].Lease, store.Step{Consume: []uint64{inbox[0].Seq}, Journal: []store.Entry{{At: time.Now()}}}))
				}
			}
			orphan := filepath.Join(cfg.DataDir, "outbox", "orphan")
			must(os.MkdirAll(filepath.Dir(orphan), 0o700))
			must(os.WriteFile(orphan, nil, 0o600))
			must(os.Chtimes(orphan, time.Now(), time.Now()))

			go d.sweep(t.Context())
			time.Sleep(367 * 24 * time.Hour)
			for _, id := range ids {
				conversations, err := d.store.Conversations(t.Context(), id)
				if must(err); len(conversations) == 0 || (len(conversations) == 2) != wantKept {
					t.Errorf("with %q, %s has the conversations %v", text, id, conversations)
				}
			}
			if _, err := os.Stat(orphan); err == nil {
				t.Error("a file that no letter needs is still in the spool")
			}
		})
	}
}

func TestEvalHidesTheRealData(t *testing.T) {
	scratch := scratchConfig(&config.Config{Path: "/etc/m.yaml", DataDir: "/usr/local/m"}, config.Model{}, "/scratch", "")
	if got := strings.Join(scratch.Hidden(), " "); got != "/etc/m.yaml /scratch /usr/local/m" {
		t.Errorf("hidden are %s", got)
	}
}

func configFrom(t *testing.T, text string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, Platforms())
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}
