package discord

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/internal/i18n"
)

// responseTimeout is how long Discord waits for the first response to an interaction.
const responseTimeout = 3 * time.Second

// interaction is a slash command or the press of a button.
type interaction struct {
	ID        string                    `json:"id"`
	Type      discordgo.InteractionType `json:"type"`
	Token     string                    `json:"token"` // a secret
	ChannelID string                    `json:"channel_id"`
	GuildID   string                    `json:"guild_id"`
	Locale    string                    `json:"locale"`
	User      user                      `json:"user"` // in a DM
	Member    struct {
		User        user   `json:"user"`
		Nick        string `json:"nick"`
		Permissions uint64 `json:"permissions,string"` // in this channel; an owner has all
	} `json:"member"`
	Message message `json:"message"` // a button's
	Data    struct {
		CustomID string `json:"custom_id"`
		Name     string `json:"name"`
		Options  []struct {
			Value json.RawMessage `json:"value"`
		} `json:"options"`
	} `json:"data"`
}

// text is the message that the person could have typed instead, or "" for another kind of interaction.
func (i *interaction) text() string {
	switch i.Type {
	case discordgo.InteractionMessageComponent:
		return i.Data.CustomID
	case discordgo.InteractionApplicationCommand:
		words := []string{"/" + i.Data.Name}
		for _, option := range i.Data.Options {
			var value string
			if json.Unmarshal(option.Value, &value) == nil {
				words = append(words, value)
			}
		}
		return strings.TrimSpace(strings.Join(words, " "))
	}
	return ""
}

// translateInteraction returns nil for one that Magpie does not offer. The message has no ID, since no reply can refer to it.
func (a *Adapter) translateInteraction(ctx context.Context, i *interaction) (*channels.Message, error) {
	from := message{ChannelID: i.ChannelID, GuildID: i.GuildID, Author: i.User, Member: member{Nick: i.Member.Nick}}
	if i.GuildID != "" {
		from.Author = i.Member.User
	}
	out := channels.Message{Key: i.ID, Sender: from.Author.ID, Name: from.authorName(), Lang: i.Locale,
		At: timeOf(i.ID), Addressed: true, Text: i.text()}
	if out.Text == "" || out.Sender == "" {
		return nil, nil
	}
	if i.Type == discordgo.InteractionMessageComponent {
		out.Key = strings.Join([]string{cmp.Or(i.Message.ID, i.ID), out.Sender, out.Text}, " ")
		out.Quote = i.Message.asQuoted(nil).Quote()
	}
	if i.GuildID != "" {
		out.Within = []string{i.GuildID}
		out.Admin, out.Hidden = i.Member.Permissions&adminPermissions != 0, a.lacksContentIntent()
	}
	return &out, a.setChat(ctx, &from, &out)
}

// acknowledge responds to an interaction, or Discord would show the person an error. A button is left as it is, for
// others to press. A command requires a message, so it is echoed privately, without its arguments, which may be secret.
func (a *Adapter) acknowledge(ctx context.Context, data json.RawMessage) {
	var i interaction
	if json.Unmarshal(data, &i) != nil || i.text() == "" || i.Token == "" {
		return
	}
	response := struct {
		Type discordgo.InteractionResponseType `json:"type"`
		Data *outgoing                         `json:"data,omitempty"`
	}{Type: discordgo.InteractionResponseDeferredMessageUpdate}
	if i.Type == discordgo.InteractionApplicationCommand {
		response.Type = discordgo.InteractionResponseChannelMessageWithSource
		response.Data = new(newOutgoing("`/"+i.Data.Name+"`", discordgo.MessageFlagsEphemeral, nil))
	}
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	token := url.PathEscape(i.Token)
	err := a.api.call(ctx, http.MethodPost, "/interactions/"+url.PathEscape(i.ID)+"/"+token+"/callback", response, nil)
	switch refused := refusalIn(err); {
	case err == nil, refused.Code == discordgo.ErrCodeInteractionHasAlreadyBeenAcknowledged: // a replay
	case refused.status != 0: // its message may quote the URL, which holds the token
		a.env.Log.Warn("Discord refused the response to a command or button", "status", refused.status, "code", refused.Code)
	default:
		a.env.Log.Warn("could not respond to a Discord command or button", "error", strings.ReplaceAll(err.Error(), token, "[token]"))
	}
}

// The places where a command can be used.
const (
	inServers = 0
	inBotDMs  = 1
)

// slashCommand has only the fields that Magpie sets, so that two lists can be compared.
type slashCommand struct {
	commandInfo
	Contexts []int         `json:"contexts"`
	Options  []slashOption `json:"options,omitempty"`
}

type slashOption struct {
	commandInfo
	Type     discordgo.ApplicationCommandOptionType `json:"type"`
	Required bool                                   `json:"required,omitempty"`
}

type commandInfo struct {
	Name         string                      `json:"name"`
	Description  string                      `json:"description"`
	Translations map[discordgo.Locale]string `json:"description_localizations,omitempty"`
}

func newCommandInfo(name string, help i18n.Text) commandInfo {
	chinese := i18n.Chinese.F("%s", help)
	return commandInfo{name, string(help), map[discordgo.Locale]string{
		discordgo.ChineseCN: chinese,
		discordgo.ChineseTW: chinese,
		discordgo.Japanese:  i18n.Japanese.F("%s", help),
	}}
}

func slashCommands(commands []channels.Command) []slashCommand {
	all := make([]slashCommand, len(commands))
	for i, command := range commands {
		all[i] = slashCommand{commandInfo: newCommandInfo(command.Name, command.Help), Contexts: []int{inServers, inBotDMs}}
		if command.Args {
			all[i].Options = []slashOption{{commandInfo: newCommandInfo("text", command.Help), Type: discordgo.ApplicationCommandOptionString}}
		}
	}
	return all
}

// registerCommands registers the slash commands. After a temporary failure, the next connection tries again.
func (a *Adapter) registerCommands(ctx context.Context) {
	if len(a.env.Commands) == 0 || a.registered.Load() {
		return
	}
	err := a.syncCommands(ctx, slashCommands(a.env.Commands))
	a.registered.Store(err == nil || channels.Permanent(err))
	if err != nil && ctx.Err() == nil {
		a.env.Log.Warn("could not register Discord's slash commands, but typed ones work", "error", err)
	}
}

// syncCommands writes the commands only if they differ, since Discord limits how many are created in a day.
func (a *Adapter) syncCommands(ctx context.Context, want []slashCommand) error {
	var application discordgo.Application
	if err := a.api.get(ctx, "/applications/@me", &application); err != nil {
		return err
	}
	path := "/applications/" + url.PathEscape(application.ID) + "/commands"
	var have []slashCommand
	if err := a.api.get(ctx, path+"?with_localizations=true", &have); err != nil {
		return err
	}
	if bytes.Equal(canonical(have), canonical(want)) {
		return nil
	}
	return a.api.call(ctx, http.MethodPut, path, want, nil)
}

// canonical is the same for lists that differ only in order, or in how they leave a field empty.
func canonical(commands []slashCommand) []byte {
	byName := func(x, y slashCommand) int { return strings.Compare(x.Name, y.Name) }
	data, _ := json.Marshal(slices.SortedFunc(slices.Values(commands), byName)) // plain data always encodes
	return data
}
