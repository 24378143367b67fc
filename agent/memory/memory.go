// Package memory is what the agent knows beyond one conversation: a chat's persona, and each scope's
// records, journal and self-portrait. Nothing of one scope is ever read for another.
//
// Methods that change something return the writes, for the caller to commit with whatever caused them.
//
// record.go says what a memory is. Every read goes through a scope's cache (cache.go), and every write through
// a draft (draft.go). prompt.go is what a turn is told; tool.go, reflect.go, archive.go and import.go
// are where records come from.
package memory

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"magpie/internal/document"
	"magpie/internal/feature"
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
	// ForgetAll is /forget all, which concerns every feature.
	ForgetAll func(ctx context.Context, call *feature.Call, confirmed bool) error
	Zone      *time.Location
	Secrets   *redact.Secrets
	Log       *slog.Logger
}

// Memory is safe for concurrent use, also beside other daemons on the same store.
type Memory struct {
	config Config

	mu     sync.Mutex
	caches map[store.ID]*cache
}

// New reads nothing.
func New(config Config) *Memory { return &Memory{config: config, caches: map[store.ID]*cache{}} }

// Feature brings the tool memory, its commands, its hooks and its chores.
func (m *Memory) Feature() feature.Feature {
	return feature.Feature{
		Name:     "memory",
		Tools:    []feature.Tool{m.tool()},
		Commands: m.commands(),
		Kinds:    []feature.Kind{feature.NewChore(choreReflect, m.reflect), feature.NewChore(choreEmbed, m.embedRecords)},
		Hooks: feature.Hooks{Group: feature.Memory, Prompt: m.persona, Profile: m.withProfile, Retract: m.retract, Notes: m.notes,
			Archive: m.archive, After: m.after, Deleted: m.deleted},
		Erase: erase,
		Wipe: func(_ context.Context, scope store.ID) error {
			m.drop(scope)
			return nil
		},
		Adopt: m.adopt,
		Has:   m.has,
	}
}

// erase also tells every daemon's cache and every conversation that all has changed.
func erase(_ context.Context, scope store.ID) (store.Effects, error) {
	return store.Effects{
		Purges:  []store.Purge{records.Purge(scope), changes.Purge(scope), chats.Purge(scope), journal.Purge(scope), portraits.Purge(scope), tombstones.Purge(scope)},
		Records: append(announce(scope, nil), restamp(scope)),
	}, nil
}

// hide masks the secrets in a text, before it is cut.
func (m *Memory) hide(text string) string { return redact.Credentials(m.config.Secrets.Hide(text)) }

// clean returns a text that someone asks to have kept, as it may be kept.
func (m *Memory) clean(text string, limit int) (string, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return "", feature.Refuse(i18n.Words("the text is empty or missing"))
	case redact.HasPrivateKey(text):
		return "", feature.Refuse(i18n.Words("a private key is never kept in memory"))
	case len(text) > limit:
		return "", feature.Refuse(i18n.Words("the text has %d bytes, and the limit is %d", len(text), limit))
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
