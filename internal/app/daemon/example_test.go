package daemon_test

import (
	"context"
	"crypto/rand"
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

// Pigeons take Ann's texts to the bot, and its answers to her.
var toBot, toAnn = make(chan string), make(chan string, 1)

func ask(text string) string {
	toBot <- text
	return <-toAnn
}

// loft is the keys of an account.
type loft struct {
	Ring string `key:"ring" secret:"true" doc:"The number on the pigeon's ring"`
	Town string `key:"town" default:"Ghent" doc:"Where the loft is"`
}

func (l *loft) On() bool         { return l.Ring != "" }
func (l *loft) Identity() string { return l.Ring }

func (l *loft) Open(channels.Env) (channels.Adapter, error) { return adapter{l.Town}, nil }

// adapter brings Ann's messages.
type adapter struct{ town string }

func (adapter) Limits() channels.Limits { return channels.Limits{MaxText: 1000} }

func (adapter) Receive(ctx context.Context, sink channels.Sink) error {
	sink.Connected()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case text := <-toBot:
			id := rand.Text()
			message := channels.Message{ID: id, Key: id, Chat: store.Address{Chat: "ann"}, Sender: "ann", At: time.Now(), Addressed: true, Text: text}
			if err := sink.Accept(ctx, []channels.Message{message}); err != nil {
				return err
			}
		}
	}
}

func (a adapter) Send(_ context.Context, part channels.Part) error {
	toAnn <- fmt.Sprintf("From %s to %s: %s", a.town, part.To.Chat, part.Text)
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

// configure loads a configuration that has the pigeon post, and some more lines.
func configure(more string) (cfg *config.Config, remove func()) {
	platforms := append(daemon.Platforms(), pigeon)

	folder := must(os.MkdirTemp("", "magpie"))
	path := filepath.Join(folder, "config.yaml")
	check(os.WriteFile(path, []byte(`
owners: ["pigeon:ann"]
channels:
  pigeon:
    ring: BE-4012345
`+more), 0o600))
	return must(config.Load(path, platforms)), func() { check(os.RemoveAll(folder)) }
}

func serve(d *daemon.Daemon) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- d.Serve(ctx) }()
	return func() {
		cancel()
		check(<-stopped)
	}
}

// A platform is added by one line, which here is the first of configure.
func ExamplePlatforms() {
	cfg, remove := configure("")
	defer remove()
	defer slog.SetDefault(slog.Default())
	fmt.Println("Secrets:", cfg.Secrets())

	defer serve(must(daemon.Open(cfg, io.Discard, slog.LevelError)))()
	fmt.Println(ask("/whoami"))
	// Output:
	// Secrets: [BE-4012345]
	// From Ghent to ann: You are pigeon:ann (owner).
}

// TestMain lets the test binary be the sandbox's supervisor, which a daemon tries as it starts.
func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}
