package telegram

import (
	"context"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/internal/i18n"
)

// setMenu lists the commands in each language. The list without a language, in English, is for all others.
func (a *Adapter) setMenu(ctx context.Context) {
	if len(a.env.Commands) == 0 {
		return
	}
	for _, lang := range append([]i18n.Lang{""}, i18n.Translated()...) {
		menu := bot.SetMyCommandsParams{LanguageCode: string(lang)}
		for _, command := range a.env.Commands {
			menu.Commands = append(menu.Commands, models.BotCommand{Command: command.Name, Description: lang.F("%s", command.Help)})
		}
		if _, err := a.bot.SetMyCommands(ctx, &menu); err != nil {
			if ctx.Err() == nil {
				a.env.Log.Warn("the command menu is not set until the next start; typed commands work", "error", optional(err))
			}
			return
		}
	}
}
