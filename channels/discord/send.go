package discord

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/store"
)

// nonceWindow is how long Discord is trusted to remember a nonce. It promises "a few minutes".
const nonceWindow = time.Minute

// outgoing is the body of a new message or of an edit. The library's types have no nonce or file titles.
type outgoing struct {
	Content      string                           `json:"content,omitempty"`
	Flags        discordgo.MessageFlags           `json:"flags"`
	Mentions     discordgo.MessageAllowedMentions `json:"allowed_mentions"`
	Components   []discordgo.ActionsRow           `json:"components,omitempty"`
	Nonce        string                           `json:"nonce,omitempty"`
	EnforceNonce bool                             `json:"enforce_nonce,omitempty"`
	Reference    *discordgo.MessageReference      `json:"message_reference,omitempty"`
	Attachments  []attachment                     `json:"attachments,omitempty"`
}

// newOutgoing returns a body that pings nobody.
func newOutgoing(text string, flags discordgo.MessageFlags, buttons []store.Button) outgoing {
	return outgoing{
		Content:    text,
		Flags:      flags,
		Mentions:   discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}}, // nil would be null
		Components: rows(buttons),
	}
}

// Send implements channels.Adapter. It edits the part into its preview if it can,
// and otherwise posts a new message, unless an earlier attempt already has.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	channel, err := a.channelOf(ctx, part.To)
	if err != nil {
		return err
	}
	if part.Replaces != "" {
		if send, err := channels.ReplacePreview(ctx, a, part, func() error { return a.replace(ctx, channel, part) }); !send {
			return err
		}
	}
	var id string
	if part.Retry && time.Since(part.Created) > nonceWindow {
		// If the bot may not read the history, a duplicate is better than a loss.
		if id, err = a.findSent(ctx, channel, part); err != nil && !channels.Permanent(err) {
			return err
		}
	}
	if id == "" {
		if id, err = a.post(ctx, channel, part, 0); err != nil {
			return err
		}
	}
	a.lastSent.Put(channel, snowflake(id))
	return nil
}

// post returns the id of the new message.
func (a *Adapter) post(ctx context.Context, channel string, part channels.Part, flags discordgo.MessageFlags) (string, error) {
	body := newOutgoing(part.Text, flags, part.Buttons)
	body.Nonce, body.EnforceNonce = part.Key, part.Key != ""
	if part.Quotes() {
		body.Reference = &discordgo.MessageReference{MessageID: part.ReplyTo, FailIfNotExists: new(false)}
	}
	var files []*discordgo.File
	if part.File != nil {
		file := upload(part.File)
		body.Attachments = []attachment{file}
		files = []*discordgo.File{{Name: file.Filename, Reader: part.File.Reader()}}
	}
	var sent struct{ ID string }
	err := a.api.call(ctx, http.MethodPost, channelPath(channel)+"/messages", body, &sent, files...)
	switch refused := refusalIn(err); {
	case body.Reference != nil && refused.blamesReference():
		part.ReplyTo = ""
		return a.post(ctx, channel, part, flags)
	case body.Components != nil && refused.Fields.Components != nil:
		part.Buttons = nil
		return a.post(ctx, channel, part, flags)
	case part.File != nil && refused.Code == discordgo.ErrCodeMissingPermissions:
		// Text may still be allowed, so the chat can be told.
		return "", channels.Fail(channels.Rejected, "the bot may not send files here: give it Attach Files in the channel (%w)", refused)
	}
	return sent.ID, err
}

func (a *Adapter) edit(ctx context.Context, channel, id string, body outgoing) error {
	var edited struct{} // decoded anyway, so that a proxy's page is not mistaken for success
	err := a.api.call(ctx, http.MethodPatch, messagePath(channel, id), body, &edited)
	if body.Components != nil && refusalIn(err).Fields.Components != nil {
		body.Components = nil
		return a.edit(ctx, channel, id, body)
	}
	return err
}

// channelOf returns the Discord channel behind an address, opening a DM if need be.
func (a *Adapter) channelOf(ctx context.Context, to store.Address) (string, error) {
	if to.Group {
		return cmp.Or(to.Thread, to.Chat), nil
	}
	if to.Route != "" {
		return to.Route, nil
	}
	if id, ok := a.dms.Get(to.Chat); ok {
		return id, nil
	}
	request := struct {
		Recipient string `json:"recipient_id"`
	}{to.Chat}
	var dm discordgo.Channel
	err := a.api.call(ctx, http.MethodPost, "/users/@me/channels", request, &dm)
	if channels.Permanent(err) {
		return "", channels.Fail(channels.Refused, "open a DM with %q, which must be a user's id as /whoami shows it: %w", to.Chat, err)
	}
	if err != nil {
		return "", err
	}
	a.dms.Put(to.Chat, dm.ID)
	return dm.ID, nil
}

// previewFlag keeps half-written links from unfurling, and tells a preview from a
// finished message in the history. The edit that finishes a preview clears it.
const previewFlag = discordgo.MessageFlagsSuppressEmbeds

// Typing implements channels.Typer.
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
	// The nonce is reused only until a post succeeds. If it lasted the whole turn, a second
	// preview would get the first one's message, which may be an answer by then.
	turn := fmt.Sprint(channel, " ", draft.Turn)
	nonce, _ := a.nonces.Get(turn)
	if nonce == "" {
		nonce = rand.Text()[:20]
		a.nonces.Put(turn, nonce)
	}
	id, err := a.post(ctx, channel, channels.Part{To: draft.To, ReplyTo: draft.ReplyTo, First: true, Text: draft.Text, Key: nonce}, previewFlag)
	if err == nil {
		a.nonces.Drop(turn)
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

// replace edits a preview into a part, which is harmless to repeat.
func (a *Adapter) replace(ctx context.Context, channel string, part channels.Part) error {
	err := a.edit(ctx, channel, part.Replaces, newOutgoing(part.Text, 0, part.Buttons))
	if err == nil { // the preview can be older than the part before it
		a.lastSent.Put(channel, max(snowflake(part.Replaces), a.lastSentID(channel)))
	}
	return err
}

const (
	buttonsPerRow = 5
	maxButtons    = 5 * buttonsPerRow
	maxLabel      = 80
)

// rows lays out as many buttons as fit. Discord refuses two with the same text.
func rows(buttons []store.Button) (all []discordgo.ActionsRow) {
	var kept []discordgo.MessageComponent
	seen := map[string]bool{}
	for _, b := range buttons {
		if len(kept) < maxButtons && !seen[b.Text] {
			seen[b.Text] = true
			kept = append(kept, discordgo.Button{Style: discordgo.SecondaryButton, Label: render.Clip(b.Label, maxLabel), CustomID: b.Text})
		}
	}
	for row := range slices.Chunk(kept, buttonsPerRow) {
		all = append(all, discordgo.ActionsRow{Components: row})
	}
	return all
}
