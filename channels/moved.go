package channels

import (
	"cmp"
	"context"
	"strings"

	"magpie/store"
)

// A group keeps the id under which it was first known. When the platform gives it another,
// these two records translate at the border, and history, jobs and letters stay as they are.
const (
	firstIDs   = store.Kind[string]("chat.first")   // by the platform's id
	currentIDs = store.Kind[string]("chat.current") // by ours
)

// PlatformAddress is an address as the platform knows it today.
func (h *Hub) PlatformAddress(ctx context.Context, own store.Address) (store.Address, error) {
	return h.translate(ctx, currentIDs, own)
}

func (c *channel) ownAddress(ctx context.Context, chat store.Address) (store.Address, error) {
	chat.Channel = c.name
	return c.translate(ctx, firstIDs, chat)
}

func (h *Hub) translate(ctx context.Context, ids store.Kind[string], chat store.Address) (store.Address, error) {
	if !chat.Group {
		return chat, nil
	}
	id, _, err := ids.Get(ctx, h.Store, store.ID(chat.Channel), chat.Chat)
	chat.Chat = cmp.Or(id, chat.Chat)
	return chat, err
}

// A group that moves numbers its messages anew, so an id from before would cite some other
// message. ownMessageID marks a later id with the group's, and platformMessageID drops any other.
func ownMessageID(id string, own, platform store.Address) string {
	if own.Chat == platform.Chat || id == "" {
		return id
	}
	return platform.Chat + "/" + id
}

func platformMessageID(id string, own, platform store.Address) string {
	if id, marked := strings.CutPrefix(id, platform.Chat+"/"); marked || own.Chat == platform.Chat {
		return id
	}
	return ""
}

func (c *channel) Moved(ctx context.Context, from, to string) error {
	own, err := c.ownAddress(ctx, store.Address{Chat: from, Group: true})
	if err != nil {
		return err
	}
	// An old move that is told again must not undo a later one.
	if first, _, err := firstIDs.Get(ctx, c.Store, store.ID(c.name), to); err != nil || first == own.Chat {
		return err
	}
	c.log.Info("a group has a new id", "from", from, "to", to)
	return c.Store.Apply(ctx, store.Effects{Records: []store.Record{
		firstIDs.Put(store.ID(c.name), to, own.Chat),
		currentIDs.Put(store.ID(c.name), own.Chat, to),
	}})
}

// Redirect says that buttons which were meant for one address were sent to another.
type Redirect struct {
	From    store.Address  `json:"from"`
	Buttons []store.Button `json:"buttons"`
}

// Redirects holds each Redirect under the key of the address that shows it, so that a request for approval can be answered there.
const Redirects = store.Kind[Redirect]("redirect")

// sendOrRedirect sends a part to its address or, if that is gone, to the nearest that remains.
// Each part tries the address anew, since a closed thread may be reopened.
func (c *channel) sendOrRedirect(ctx context.Context, letter store.Letter, part Part) error {
	shownAt := letter.To
	for {
		err := c.send(ctx, letter, part)
		if err == nil || !Classify(err).Gone {
			return err
		}
		// Neither step adds a reader: a thread that is more private than its channel is a chat of its own.
		switch private := store.PrivateChat(cmp.Or(letter.Asker, letter.Requester)); {
		case shownAt.Thread != "":
			shownAt.Thread, part.To.Thread = "", ""
		case shownAt.Group && private.Channel == c.name:
			shownAt, part.To = private, private
		default:
			return err
		}
		part.ReplyTo, letter.Preview = "", nil
		if len(part.Buttons) > 0 { // a press can come before the outcome is stored
			record := Redirects.Put(store.ID(shownAt.Key()), part.Key, Redirect{letter.To, part.Buttons})
			if err := c.Store.Apply(ctx, store.Effects{Records: []store.Record{record.For(retryFor)}}); err != nil {
				return err
			}
		}
	}
}
