// Package memory is what the agent knows beyond one conversation: a chat's persona, and each scope's
// records, journal and relationship note. Nothing of one scope is ever read for another.
//
// Methods that change something return the writes, for the caller to commit with whatever caused them.
//
// A Record is one memory. Every read goes through a scope's cache (cache.go), and every write through
// a draft (draft.go). prompt.go is what a turn is told; tool.go, reflect.go, archive.go and manage.go
// are where records come from.
package memory

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/charset"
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
	Zone    *time.Location
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Memory is safe for concurrent use, also beside other daemons on the same store.
type Memory struct {
	config Config

	mu     sync.Mutex
	caches map[store.ID]*cache
}

// New reads nothing.
func New(config Config) *Memory { return &Memory{config: config, caches: map[store.ID]*cache{}} }

// Feature brings the tool memory, its commands and routes, its hooks and its chores.
func (m *Memory) Feature() feature.Feature {
	return feature.Feature{
		Name:  "memory",
		Tools: []feature.Tool{m.tool()},
		Ops:   m.ops(),
		Kinds: []feature.Kind{feature.NewChore(choreReflect, m.reflect), feature.NewChore(choreEmbed, m.embedRecords)},
		Hooks: feature.Hooks{Group: feature.Memory, Prompt: m.persona, Profile: m.withProfile, Retract: m.retract, Notes: m.notes,
			Archive: m.archive, After: m.after, Deleted: m.deleted},
		Erase: erase,
		Wipe: func(_ context.Context, scope store.ID) error {
			m.drop(scope)
			return nil
		},
		Adopt:   m.adopt,
		HasData: m.has,
	}
}

// erase also tells every daemon's cache and every conversation that all has changed.
func erase(_ context.Context, scope store.ID) (store.Effects, error) {
	return store.Effects{
		Purges:  []store.Purge{records.Purge(scope), changes.Purge(scope), chats.Purge(scope), journal.Purge(scope), relationships.Purge(scope), tombstones.Purge(scope)},
		Records: append(logChange(scope, nil), restamp(scope)),
	}, nil
}

// hide masks the secrets in a text, before it is cut.
func (m *Memory) hide(text string) string { return redact.Credentials(m.config.Secrets.Hide(text)) }

// clean checks a text that someone asks to have kept, and returns it with its secrets masked.
func (m *Memory) clean(text string, limit int) (string, error) {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return "", i18n.Errorf("the text is empty or missing")
	case redact.HasPrivateKey(text):
		return "", i18n.Errorf("a private key is never kept in memory")
	case len(text) > limit:
		return "", i18n.Errorf("the text has %d bytes, and the limit is %d", len(text), limit)
	}
	return m.hide(text), nil
}

// failed logs a hook's error, which must not cost anyone their answer.
func (m *Memory) failed(ctx context.Context, origin store.Origin, err error) bool {
	if err != nil && ctx.Err() == nil {
		m.config.Log.Warn("memory is left out", "scope", origin.Scope(), "error", err)
	}
	return err != nil
}

// Kind says what a record is about.
type Kind string

// The kinds. Those of kind Profile are always in the prompt.
const (
	Profile Kind = "profile"
	Project Kind = "project"
	Issue   Kind = "issue"
	General Kind = "general"
)

func (k Kind) valid() bool { return slices.Contains([]Kind{Profile, Project, Issue, General}, k) }

// Source says how a record came to be.
type Source string

// The sources.
const (
	Saved      Source = "tool"
	Reflected  Source = "reflection"
	Summarised Source = "summary"
	Archived   Source = "archive"
	Learned    Source = "document"
	Imported   Source = "import"
)

// limits is how many records of each source a scope keeps.
var limits = map[Source]int{Saved: 5000, Reflected: 2000, Summarised: 2000, Archived: 10_000, Learned: 20_000, Imported: 200_000}

// evicts reports whether the oldest records of a source are dropped at its limit, as nobody asked for them. Otherwise new ones are refused.
func (s Source) evicts() bool { return s == Reflected || s == Summarised || s == Archived }

// Sizes in bytes.
const (
	maxFact     = 1000
	maxCategory = 40
)

// Record is one memory: a fact, or a passage of a document or of an earlier conversation.
type Record struct {
	ID       string    `json:"id"`
	Text     string    `json:"text"`
	Kind     Kind      `json:"kind"`
	Category string    `json:"category,omitempty"`
	Source   Source    `json:"source"`
	At       time.Time `json:"at"`
	When     string    `json:"when,omitempty"` // free text
	// Of names the file, conversation or import that the record is a part of, and Place orders those saved together.
	Of    string `json:"of,omitempty"`
	Place int    `json:"place,omitempty"`
	Page  string `json:"page,omitempty"` // such as "page 3" or "slide 2"
	// Speaker, of that Name, is who said it in a group.
	Speaker store.ID `json:"speaker,omitempty"`
	Name    string   `json:"name,omitempty"`
}

func (r Record) isFact() bool { return r.Source != Archived && r.Source != Learned }

// isAboutAnother reports whether the record is in the profile of some other member of a group.
func (r Record) isAboutAnother(account store.ID) bool {
	return r.Kind == Profile && r.Speaker != "" && r.Speaker != account
}

// Statement is the text on one line, after its speaker, its file and page, or its time.
func (r Record) Statement() string {
	text := charset.OneLine(r.Text)
	switch {
	case r.Speaker != "":
		return fmt.Sprintf("%q (%s): %s", r.Name, r.Speaker, text)
	case r.Source == Learned:
		return fmt.Sprintf("(%s) %s", strings.TrimSuffix(r.Of+", "+r.Page, ", "), text)
	case r.When != "":
		return fmt.Sprintf("(%s) %s", r.When, text)
	}
	return text
}

// line shows a record to a model or a person.
func (m *Memory) line(origin store.Origin, r Record) string {
	return m.label(origin, r) + r.Statement()
}

// label starts a record's line.
func (m *Memory) label(origin store.Origin, r Record) string {
	what := string(r.Kind)
	switch r.Source {
	case Archived:
		what = r.Category
	case Learned:
		what = string(r.Source)
	}
	return fmt.Sprintf("%s · %s · %s · ", r.ID, what, m.date(origin, r.At))
}

// cite notes in the journal that a record's line was shown. bracket is what stood before the line, if anything.
func (m *Memory) cite(origin store.Origin, r Record, bracket string) store.Citation {
	return store.Citation{Kind: string(records), Name: r.ID, Version: checksum(r.Statement()), Start: bracket + m.label(origin, r)}
}

// shownAs reports whether a citation is of the record as it is now: whole, or as short as it is recalled.
func (r Record) shownAs(c store.Citation) bool {
	short := r
	short.Text = charset.Head(r.Text, maxFact)
	return c.Version == checksum(r.Statement()) || c.Version == checksum(short.Statement())
}

func (m *Memory) date(origin store.Origin, at time.Time) string {
	return at.In(origin.Location(m.config.Zone)).Format(time.DateOnly)
}
