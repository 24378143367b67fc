package channels

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"magpie/store"
)

// version is what is remembered of a message where messages can be edited. Platforms report a pin or a
// reaction as they do an edit, and never say what the message was before.
type version struct {
	Words uint32 `json:"words"`
	Files uint32 `json:"files,omitempty"`
	Cards uint32 `json:"cards,omitempty"`
	Asked bool   `json:"asked,omitempty"` // it has had an answer, or will
}

const (
	versions     = store.Kind[version]("version")          // by chat and message id
	erasures     = store.Kind[time.Time]("version.erased") // by chat
	keepVersions = 48 * time.Hour
)

// Erase returns the writes that delete what is remembered of the messages of a chat and its threads.
func Erase(chat store.ID) store.Effects {
	return store.Effects{
		Purges:  []store.Purge{versions.Purge(chat), Redirects.Purge(chat)},
		Records: []store.Record{erasures.Put("", string(chat), time.Now()).For(keepVersions)},
	}
}

func versionOf(m Message) version {
	sum := func(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }
	var files strings.Builder
	for _, file := range m.Files {
		ref, _, _ := strings.Cut(file.Ref, "?") // a link's signature is renewed
		fmt.Fprintf(&files, "%q %q %d\n", ref, file.Name, file.Size)
	}
	return version{Words: sum(fmt.Sprintf("%t %s", m.Addressed, m.Text)), Files: sum(files.String()), Cards: sum(m.Cards)}
}

// route has the host route a message, and returns the record of its version, which belongs with any effects.
// An edit is first compared with the version before it, and dropped if it changes nothing.
func (c *channel) route(ctx context.Context, m Message) (effects store.Effects, seen []store.Record, err error) {
	if !c.limits.Edits || m.ID == "" {
		effects, err = c.host.Route(ctx, m)
		return effects, nil, err
	}
	now, chat := versionOf(m), m.Chat.ID()
	if m.Edited {
		before, stored, err := versions.Get(ctx, c.Store, chat, m.ID)
		erased, _, erasedErr := erasures.Get(ctx, c.Store, "", string(chat))
		known := stored != 0
		// A message without a record may have lost it. In a group, any other was hidden from the bot.
		lost := time.Since(m.At) > keepVersions || m.At.Before(erased)
		now.Asked = before.Asked || !known && (!m.Chat.Group || lost)
		if err := errors.Join(err, erasedErr); err != nil || known && now == before || !known && m.Passive {
			return effects, nil, err
		}
		m.Unasked, m.FilesChanged = !now.Asked, now.Files != before.Files
		m.Passive = m.Passive || known && !m.FilesChanged && now.Words == before.Words
	}
	effects, err = c.host.Route(ctx, m)
	wakes := func(input store.Input) bool { return input.Kind.Wakes() }
	now.Asked = now.Asked || len(effects.Outbox) > 0 || slices.ContainsFunc(effects.Inbox, wakes)
	return effects, []store.Record{versions.Put(chat, m.ID, now).For(keepVersions)}, err
}
