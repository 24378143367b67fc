// Package memory is what the agent knows beyond one conversation: a chat's persona, and each scope's
// records, journal and self-portrait. Nothing of one scope is ever read for another.
//
// Methods that change something return the writes, for the caller to commit with whatever caused them.
//
// record.go says what a memory is. Every read goes through a scope's shelf (shelf.go), and every write through
// a draft (draft.go). prompt.go is what a turn is told; tool.go, reflect.go, archive.go, document.go and import.go
// are where records come from.
package memory

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"magpie/agent/hook"
	"magpie/internal/document"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Config is what a Memory needs.
type Config struct {
	Store store.Store
	// Personality is the path of the file that holds the usual persona. It need not exist.
	Personality string
	Documents   document.Reader
	Spool       workspace.Spool
	// Embed, if not nil, turns texts into vectors of the model named EmbedModel.
	Embed      func(context.Context, store.Origin, []string) ([][]float32, error)
	EmbedModel string
	// Reflect switches reflection on.
	Reflect bool
	// Erase lists the scopes whose data is a chat's, and gives the writes that remove their history.
	Erase func(context.Context, store.Origin) ([]store.ID, store.Effects, error)
	// Wipe removes a scope's files.
	Wipe func(scope store.ID) error
	// Kinds are other packages' kinds of record that /forget all removes from a scope.
	Kinds   []string
	Zone    *time.Location
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Memory is a hook.Memory. It is safe for concurrent use, also beside other daemons on the same store.
type Memory struct {
	config Config

	mu      sync.Mutex
	shelves map[store.ID]*shelf
}

// New reads nothing.
func New(config Config) *Memory { return &Memory{config: config, shelves: map[store.ID]*shelf{}} }

// hide masks the secrets in a text, before it is cut.
func (m *Memory) hide(text string) string { return redact.Credentials(m.config.Secrets.Hide(text)) }

// clean returns a text that someone asks to have kept, as it may be kept.
func (m *Memory) clean(text string, limit int) (string, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return "", hook.Refuse(i18n.Words("the text is empty or missing"))
	case redact.HasPrivateKey(text):
		return "", hook.Refuse(i18n.Words("a private key is never kept in memory"))
	case len(text) > limit:
		return "", hook.Refuse(i18n.Words("the text has %d bytes, and the limit is %d", len(text), limit))
	}
	return m.hide(text), nil
}

// failed logs a hook's error, which may not cost anyone their answer.
func (m *Memory) failed(ctx context.Context, origin store.Origin, err error) bool {
	if err != nil && ctx.Err() == nil {
		m.config.Log.Warn("memory is left out", "scope", origin.Scope(), "error", err)
	}
	return err != nil
}
