package qq

import (
	"context"
	"time"

	"magpie/store"
)

// typingLasts is the longest that QQ shows a mark.
const typingLasts = time.Minute

type typing struct {
	Type    int `json:"input_type"`
	Seconds int `json:"input_second"`
}

// Typing shows the mark in a private chat, as a reply and once for each message. Elsewhere it does nothing.
func (a *Adapter) Typing(ctx context.Context, to store.Address, replyTo string) error {
	in := chatAt(to)
	if !in.private || replyTo == "" {
		return nil
	}
	mark := outgoing{Type: typingMessage, Typing: typing{1, int(typingLasts.Seconds())}, citation: cite(replyTo), Seq: typingSeq}
	if err := a.post(ctx, in.path+"/messages", mark, nil); !arrived(err) {
		return err
	}
	return nil
}
