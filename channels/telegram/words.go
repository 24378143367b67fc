package telegram

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"magpie/channels/render"
)

// words is a message's text in the UTF-16 units that its entities count in.
type words struct {
	units    []uint16
	entities []models.MessageEntity // all within the text
	removed  []bool                 // by unit
}

// words returns the text, the caption or the rich content, whichever the message has.
func (m *message) words() words {
	text := cmp.Or(m.Text, m.Caption)
	entities := slices.Concat(m.Entities, m.CaptionEntities)
	if text == "" {
		text = string(m.Rich)
		entities = findMentions(text)
	}
	units := utf16.Encode([]rune(text))
	entities = slices.DeleteFunc(entities, func(e models.MessageEntity) bool {
		return e.Offset < 0 || e.Length <= 0 || e.Length > len(units)-e.Offset
	})
	return words{units, entities, make([]bool, len(units))}
}

var mentionPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\B@\w+`) })

// findMentions stands in for the entities that rich content lacks.
func findMentions(text string) (found []models.MessageEntity) {
	if text == "" {
		return nil
	}
	at, offset := 0, 0
	for _, span := range mentionPattern().FindAllStringIndex(text, -1) {
		offset += render.Length(text[at:span[0]])
		at = span[0]
		found = append(found, models.MessageEntity{Type: models.MessageEntityTypeMention, Offset: offset, Length: span[1] - span[0]})
	}
	return found
}

// named returns the user name in "@name" or "/command@name", or "".
func (w words) named(e models.MessageEntity) string {
	if e.Type != models.MessageEntityTypeMention && e.Type != models.MessageEntityTypeBotCommand {
		return ""
	}
	_, name, _ := strings.Cut(string(utf16.Decode(w.units[e.Offset:e.Offset+e.Length])), "@")
	return name
}

func (w words) commandsAnotherBot(self *models.User) bool {
	return slices.ContainsFunc(w.entities, func(e models.MessageEntity) bool {
		return e.Type == models.MessageEntityTypeBotCommand && e.Offset == 0 &&
			w.named(e) != "" && !strings.EqualFold(w.named(e), self.Username)
	})
}

// removeMentions takes the bot's name out, from commands too, and reports whether it was there.
func (w words) removeMentions(self *models.User) (found bool) {
	for _, e := range w.entities {
		byName := w.named(e) != "" && strings.EqualFold(w.named(e), self.Username)
		byID := e.User != nil && e.User.ID == self.ID
		if !byName && !byID {
			continue
		}
		from, to := e.Offset, e.Offset+e.Length
		if e.Type == models.MessageEntityTypeBotCommand {
			from += slices.Index(w.units[from:to], '@')
		} else if from > 0 && to < len(w.units) && w.units[from-1] == ' ' && w.units[to] == ' ' {
			to++ // leave one space, not two
		}
		for i := from; i < to; i++ {
			w.removed[i] = true
		}
		found = true
	}
	return found
}

// String is the text that remains, with the target of each link after its label,
// and "@" before the name of someone who is mentioned without a user name.
func (w words) String() string {
	targets := map[int]string{} // by the last unit of the label
	names := map[int]bool{}     // by their first unit
	for _, e := range w.entities {
		if e.Type == models.MessageEntityTypeTextLink {
			targets[e.Offset+e.Length-1] = e.URL
		}
		if e.Type == models.MessageEntityTypeTextMention && w.units[e.Offset] != '@' {
			names[e.Offset] = true
		}
	}
	var kept []uint16
	for i, unit := range w.units {
		if !w.removed[i] {
			if names[i] {
				kept = append(kept, '@')
			}
			kept = append(kept, unit)
		}
		if target := targets[i]; target != "" {
			kept = append(kept, utf16.Encode([]rune(" ("+target+")"))...)
		}
	}
	return strings.TrimSpace(string(utf16.Decode(kept)))
}
