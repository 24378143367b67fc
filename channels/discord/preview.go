package discord

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/store"
)

// previewFlag keeps half-written links from unfurling, and tells a preview from a
// finished message in the history. The edit that finishes a preview clears it.
const previewFlag = discordgo.MessageFlagsSuppressEmbeds

// Typing implements channels.Typist.
func (a *Adapter) Typing(ctx context.Context, to store.Address, _ string) error {
	channel, err := a.channelOf(ctx, to)
	if err != nil {
		return err
	}
	return a.api.call(ctx, http.MethodPost, channelPath(channel)+"/typing", nil, nil)
}

// Preview implements channels.Previewer. The handle is the id of a message, which later drafts edit.
func (a *Adapter) Preview(ctx context.Context, draft channels.Draft) (string, error) {
	channel, err := a.channelOf(ctx, draft.To)
	if err != nil {
		return draft.Handle, err
	}
	if draft.Handle != "" {
		err := a.edit(ctx, channel, draft.Handle, newOutgoing(draft.Text, previewFlag, nil))
		if !refusalIn(err).gone() {
			return draft.Handle, err
		}
	}
	// The nonce lasts only until a post succeeds. One for the whole turn would
	// hand a second preview the message of the first, which may be an answer by then.
	turn := fmt.Sprint(channel, " ", draft.Turn)
	nonce, _ := a.starting.Get(turn)
	if nonce == "" {
		nonce = rand.Text()[:20]
		a.starting.Put(turn, nonce)
	}
	id, err := a.post(ctx, channel, channels.Part{To: draft.To, ReplyTo: draft.ReplyTo, First: true, Text: draft.Text, Key: nonce}, previewFlag)
	if err == nil {
		a.starting.Put(turn, "")
	}
	return id, err
}

// Retract implements channels.Previewer.
func (a *Adapter) Retract(ctx context.Context, to store.Address, handle string) error {
	if handle == "" {
		return nil
	}
	channel, err := a.channelOf(ctx, to)
	if err != nil {
		return err
	}
	err = a.api.call(ctx, http.MethodDelete, messagePath(channel, handle), nil, nil)
	if refusalIn(err).gone() {
		return nil
	}
	return err
}

// replace edits a part into its preview, which is harmless to repeat.
// If Discord will not have that, it retracts the preview and done is false.
func (a *Adapter) replace(ctx context.Context, channel string, part channels.Part) (done bool, err error) {
	if part.File == nil {
		err := a.edit(ctx, channel, part.Replaces, newOutgoing(part.Text, 0, part.Buttons))
		switch {
		case err == nil:
			a.noteSent(channel, part.Replaces, true)
			return true, nil
		case refusalIn(err).gone():
			return false, nil
		case !channels.Final(err):
			return false, err
		}
	}
	if err := a.Retract(ctx, part.To, part.Replaces); !channels.Final(err) {
		return false, err
	}
	return false, nil // a preview that cannot be removed must not cost the answer
}
