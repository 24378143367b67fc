package telegram

import (
	"fmt"
	"strings"

	"github.com/go-telegram/bot/models"
)

// describe puts into words what is neither text nor a file, or returns "".
func (m *message) describe() string {
	switch {
	case m.Sticker != nil:
		return bracket("sticker", m.Sticker.Emoji)
	case m.Venue != nil: // Location repeats its place
		return bracket("place", m.Venue.Title, m.Venue.Address, coordinates(m.Venue.Location))
	case m.Location != nil:
		return bracket("location", coordinates(*m.Location))
	case m.Contact != nil:
		return bracket("contact", m.Contact.FirstName+" "+m.Contact.LastName, m.Contact.PhoneNumber)
	case m.Poll != nil:
		details := []string{m.Poll.Question}
		for _, option := range m.Poll.Options {
			details = append(details, option.Text)
		}
		return bracket("poll", details...)
	case m.Dice != nil:
		return bracket("dice", fmt.Sprint(m.Dice.Emoji, " ", m.Dice.Value))
	}
	return ""
}

func coordinates(at models.Location) string {
	return fmt.Sprintf("%.5f, %.5f", at.Latitude, at.Longitude)
}

// bracket writes "[kind: one; two]", leaving out empty details.
func bracket(kind string, details ...string) string {
	text, separator := "["+kind, ": "
	for _, detail := range details {
		if detail = strings.TrimSpace(detail); detail != "" {
			text, separator = text+separator+detail, "; "
		}
	}
	return text + "]"
}
