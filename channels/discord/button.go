package discord

import (
	"slices"

	"github.com/bwmarrin/discordgo"

	"magpie/channels/render"
	"magpie/store"
)

const (
	buttonsPerRow = 5
	maxButtons    = 5 * buttonsPerRow
	maxLabel      = 80
)

type row struct {
	Type    discordgo.ComponentType `json:"type"`
	Buttons []button                `json:"components"`
}

type button struct {
	Type  discordgo.ComponentType `json:"type"`
	Style discordgo.ButtonStyle   `json:"style"`
	Label string                  `json:"label"`
	Text  string                  `json:"custom_id"`
}

// rows lays out as many buttons as fit. Discord refuses two with the same text.
func rows(buttons []store.Button) []row {
	var kept []button
	for _, b := range buttons {
		if len(kept) < maxButtons && !slices.ContainsFunc(kept, func(k button) bool { return k.Text == b.Text }) {
			kept = append(kept, button{discordgo.ButtonComponent, discordgo.SecondaryButton, render.Clip(b.Label, maxLabel), b.Text})
		}
	}
	var all []row
	for chunk := range slices.Chunk(kept, buttonsPerRow) {
		all = append(all, row{discordgo.ActionsRowComponent, chunk})
	}
	return all
}
