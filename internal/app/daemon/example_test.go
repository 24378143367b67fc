package daemon_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"magpie/channels"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/sandbox"
	"magpie/store"
)

// pigeon is a made-up platform. A real one is a package under channels.
var pigeon = &channels.Platform{Name: "pigeon", Title: "Pigeon post", NewConfig: func() channels.Config { return new(loft) }}

// delivered takes what the bot sends by pigeon.
var delivered = make(chan string, 1)

// loft is the keys of an account.
type loft struct {
	Ring string `key:"ring" secret:"true" doc:"The number on the pigeon's ring"`
	Town string `key:"town" default:"Ghent" doc:"Where the loft is"`
}

func (l *loft) On() bool         { return l.Ring != "" }
func (l *loft) Identity() string { return l.Ring }

func (l *loft) Open(channels.Env) (channels.Adapter, error) { return adapter{l.Town}, nil }

// adapter brings one message, from Ann.
type adapter struct{ town string }

func (adapter) Limits() channels.Limits { return channels.Limits{MaxText: 1000} }

func (adapter) Receive(ctx context.Context, sink channels.Sink) error {
	sink.Connected()
	message := channels.Message{ID: "1", Key: "1", Chat: store.Address{Chat: "ann"}, Sender: "ann", At: time.Now(), Addressed: true, Text: "/whoami"}
	if err := sink.Accept(ctx, []channels.Message{message}); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

func (a adapter) Send(_ context.Context, part channels.Part) error {
	delivered <- fmt.Sprintf("From %s to %s: %s", a.town, part.To.Chat, part.Text)
	return nil
}

func (adapter) Open(context.Context, store.Attachment) (io.ReadCloser, error) {
	return nil, fs.ErrNotExist
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A platform is added by one line.
func ExamplePlatforms() {
	platforms := append(daemon.Platforms(), pigeon)

	folder := must(os.MkdirTemp("", "magpie"))
	defer func() { check(os.RemoveAll(folder)) }()
	path := filepath.Join(folder, "config.yaml")
	check(os.WriteFile(path, []byte(`
owners: ["pigeon:ann"]
channels:
  pigeon:
    ring: BE-4012345
`), 0o600))
	cfg := must(config.Load(path, platforms))
	fmt.Println("Secrets:", cfg.Secrets())

	defer slog.SetDefault(slog.Default())
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		fmt.Println(<-delivered)
		stop()
	}()
	check(must(daemon.Open(cfg, io.Discard, slog.LevelError)).Serve(ctx))
	// Output:
	// Secrets: [BE-4012345]
	// From Ghent to ann: You are pigeon:ann (owner).
}

// TestMain lets the test binary be the sandbox's supervisor, which a daemon tries as it starts.
func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}
