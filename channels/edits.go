package channels

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"magpie/store"
)

// version is what is remembered of a message where messages can be edited. Platforms report a pin or a
// reaction as they do an edit, and never say what the message was before. It holds none of the words.
type version struct {
	Words uint32 `json:"words"`
	Files uint32 `json:"files,omitempty"`
	Cards uint32 `json:"cards,omitempty"`
	Asked bool   `json:"asked,omitempty"` // it has had an answer, or will
}

const (
	versions     = store.Kind[version]("version") // by address and message id
	keepVersions = 48 * time.Hour
)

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
	now, chat := versionOf(m), store.ID(m.Chat.Key())
	if m.Edited {
		before, stored, err := versions.Get(ctx, c.Store, chat, m.ID)
		known := stored != 0
		// A message that left no record may be too old for one. In a group, a recent one was hidden from the bot.
		now.Asked = before.Asked || !known && (!m.Chat.Group || time.Since(m.At) > keepVersions)
		if err != nil || known && now == before || !known && m.Passive {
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
