package discord

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/internal/i18n"
)

// The places where a command can be used.
const (
	inServers = 0
	inBotDMs  = 1
)

// slashCommand has the fields that Magpie sets, and so compares.
type slashCommand struct {
	described
	Contexts []int         `json:"contexts"`
	Options  []slashOption `json:"options,omitempty"`
}

type slashOption struct {
	described
	Type     discordgo.ApplicationCommandOptionType `json:"type"`
	Required bool                                   `json:"required,omitempty"`
}

type described struct {
	Name         string                      `json:"name"`
	Description  string                      `json:"description"`
	Translations map[discordgo.Locale]string `json:"description_localizations,omitempty"`
}

func describe(name string, help i18n.Text) described {
	chinese := i18n.Chinese.F("%s", help)
	return described{name, string(help), map[discordgo.Locale]string{
		discordgo.ChineseCN: chinese,
		discordgo.ChineseTW: chinese,
		discordgo.Japanese:  i18n.Japanese.F("%s", help),
	}}
}

func slashCommands(commands []channels.Command) []slashCommand {
	all := make([]slashCommand, len(commands))
	for i, command := range commands {
		all[i] = slashCommand{described: describe(command.Name, command.Help), Contexts: []int{inServers, inBotDMs}}
		if command.Args {
			all[i].Options = []slashOption{{described: describe("text", command.Help), Type: discordgo.ApplicationCommandOptionString}}
		}
	}
	return all
}

// offerCommands fills the slash menu. After a failure that may pass, the next connection tries again.
func (a *Adapter) offerCommands(ctx context.Context) {
	if len(a.env.Commands) == 0 || a.registered.Load() {
		return
	}
	err := a.register(ctx, slashCommands(a.env.Commands))
	a.registered.Store(err == nil || channels.Final(err))
	if err != nil && ctx.Err() == nil {
		a.env.Log.Warn("could not register Discord's slash commands, but typed ones work", "error", err)
	}
}

// register writes only a change, since Discord limits how many commands are created in a day.
func (a *Adapter) register(ctx context.Context, want []slashCommand) error {
	var application struct {
		ID string `json:"id"`
	}
	if err := a.api.call(ctx, http.MethodGet, "/applications/@me", nil, &application); err != nil {
		return err
	}
	path := "/applications/" + url.PathEscape(application.ID) + "/commands"
	var have []slashCommand
	if err := a.api.call(ctx, http.MethodGet, path+"?with_localizations=true", nil, &have); err != nil {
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
