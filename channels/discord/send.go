package discord

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/store"
)

// nonceWindow is how long Discord is trusted to remember a nonce. It promises "a few minutes".
const nonceWindow = time.Minute

// draft is the body of a new message. The library's type has no nonce or file titles.
type draft struct {
	Content      string                           `json:"content,omitempty"`
	Nonce        string                           `json:"nonce,omitempty"`
	EnforceNonce bool                             `json:"enforce_nonce"`
	Mentions     discordgo.MessageAllowedMentions `json:"allowed_mentions"`
	Reference    *discordgo.MessageReference      `json:"message_reference,omitempty"`
	Attachments  []attachment                     `json:"attachments,omitempty"`
}

// Send posts a part, unless an earlier attempt has.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	channel, err := a.channelOf(ctx, part.To)
	if err != nil {
		return err
	}
	var id string
	if part.Retry && time.Since(part.Created) > nonceWindow {
		// If the history is closed to the bot, a repeat is better than a loss.
		if id, err = a.findSent(ctx, channel, part); err != nil && !final(err) {
			return err
		}
	}
	if id == "" {
		if id, err = a.post(ctx, channel, part); err != nil {
			return err
		}
	}
	a.lastSent.put(channel, id)
	return nil
}

// post returns the id of the new message.
func (a *Adapter) post(ctx context.Context, channel string, part channels.Part) (string, error) {
	body := draft{
		Content:      part.Text,
		Nonce:        part.Key,
		EnforceNonce: part.Key != "",
		Mentions:     discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}}, // nil would be null
	}
	if part.First && part.To.Group && part.ReplyTo != "" {
		body.Reference = &discordgo.MessageReference{MessageID: part.ReplyTo, FailIfNotExists: new(false)}
	}
	var files []*discordgo.File
	if part.File != nil {
		file := upload(part.File.Name)
		body.Attachments = []attachment{file}
		files = []*discordgo.File{{Name: file.Filename, Reader: part.File.Reader()}}
	}
	var sent struct {
		ID string `json:"id"`
	}
	err := a.api.call(ctx, http.MethodPost, channelPath(channel)+"/messages", body, &sent, files...)
	switch refused := refusalIn(err); {
	case body.Reference != nil && refused.blamesReference():
		part.ReplyTo = ""
		return a.post(ctx, channel, part)
	case part.File != nil && refused.Code == discordgo.ErrCodeMissingPermissions:
		// Text may still be allowed, so the chat can be told.
		return "", channels.Fail(channels.Rejected, "the bot may not send files here: give it Attach Files in the channel (%w)", refused)
	}
	return sent.ID, err
}

// channelOf returns the Discord channel behind an address, opening a DM if need be.
func (a *Adapter) channelOf(ctx context.Context, to store.Address) (string, error) {
	if to.Group {
		return cmp.Or(to.Thread, to.Chat), nil
	}
	if to.Route != "" {
		return to.Route, nil
	}
	if id, ok := a.dms.get(to.Chat); ok {
		return id, nil
	}
	request := struct {
		Recipient string `json:"recipient_id"`
	}{to.Chat}
	var dm discordgo.Channel
	err := a.api.call(ctx, http.MethodPost, "/users/@me/channels", request, &dm)
	if final(err) {
		return "", channels.Fail(channels.Refused, "open a DM with %q, which must be a user's id as /whoami shows it: %w", to.Chat, err)
	}
	if err != nil {
		return "", err
	}
	a.dms.put(to.Chat, dm.ID)
	return dm.ID, nil
}
