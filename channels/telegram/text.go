package telegram

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/lazyregexp"
)

// styledText is a message's text with its entities, whose offsets are in UTF-16 units.
type styledText struct {
	units    []uint16
	entities []models.MessageEntity // all within the text, the outer before the inner
	removed  []bool                 // by unit
}

// styledText returns the text, the caption or the rich content, whichever the message has.
func (m *message) styledText() styledText {
	text := cmp.Or(m.Text, m.Caption)
	entities := slices.Concat(m.Entities, m.CaptionEntities)
	if text == "" {
		text = string(m.Rich.text)
		entities = findMentions(text)
	}
	return newStyledText(text, entities)
}

func formatted(text string, entities []models.MessageEntity) string {
	return newStyledText(text, entities).String()
}

func newStyledText(text string, entities []models.MessageEntity) styledText {
	units := utf16.Encode([]rune(text))
	entities = slices.DeleteFunc(slices.Clone(entities), func(e models.MessageEntity) bool {
		return e.Offset < 0 || e.Length <= 0 || e.Length > len(units)-e.Offset
	})
	slices.SortStableFunc(entities, func(a, b models.MessageEntity) int { return cmp.Or(a.Offset-b.Offset, b.Length-a.Length) })
	return styledText{units, entities, make([]bool, len(units))}
}

var mentionPattern = lazyregexp.New(`\B@\w+`)

// findMentions makes mention entities for rich content, which has none.
func findMentions(text string) (found []models.MessageEntity) {
	at, offset := 0, 0
	for _, span := range mentionPattern().FindAllStringIndex(text, -1) {
		offset += render.Length(text[at:span[0]])
		at = span[0]
		found = append(found, models.MessageEntity{Type: models.MessageEntityTypeMention, Offset: offset, Length: span[1] - span[0]})
	}
	return found
}

// username returns the user name in "@name" or "/command@name", or "".
func (t styledText) username(e models.MessageEntity) string {
	if e.Type != models.MessageEntityTypeMention && e.Type != models.MessageEntityTypeBotCommand {
		return ""
	}
	_, name, _ := strings.Cut(string(utf16.Decode(t.units[e.Offset:e.Offset+e.Length])), "@")
	return name
}

func (t styledText) commandsAnotherBot(self *models.User) bool {
	return slices.ContainsFunc(t.entities, func(e models.MessageEntity) bool {
		return e.Type == models.MessageEntityTypeBotCommand && e.Offset == 0 &&
			t.username(e) != "" && !strings.EqualFold(t.username(e), self.Username)
	})
}

// removeMentions takes the bot's name out, from commands too, and reports whether it was there.
func (t styledText) removeMentions(self *models.User) (found bool) {
	for _, e := range t.entities {
		byName := t.username(e) != "" && strings.EqualFold(t.username(e), self.Username)
		byID := e.User != nil && e.User.ID == self.ID
		if !byName && !byID {
			continue
		}
		from, to := e.Offset, e.Offset+e.Length
		if e.Type == models.MessageEntityTypeBotCommand {
			from += slices.Index(t.units[from:to], '@')
		} else if from > 0 && to < len(t.units) && t.units[from-1] == ' ' && t.units[to] == ' ' {
			to++ // leave one space, not two
		}
		for i := from; i < to; i++ {
			t.removed[i] = true
		}
		found = true
	}
	return found
}

// styles holds the Markdown around each style, by the name that entities and rich spans share.
var styles = map[string]struct{ before, after string }{
	"bold":          {"**", "**"},
	"italic":        {"*", "*"},
	"strikethrough": {"~~", "~~"},
	"spoiler":       {"||", "||"},
	"code":          {"`", "`"},
	"underline":     {"<u>", "</u>"},
	"marked":        {"<mark>", "</mark>"},
	"subscript":     {"<sub>", "</sub>"},
	"superscript":   {"<sup>", "</sup>"},
}

func styleMarkup(style, language string) (before, after string) {
	if style == "pre" {
		return "```" + language + "\n", "\n```"
	}
	return styles[style].before, styles[style].after
}

func isQuotation(style string) bool {
	return style == "blockquote" || style == "expandable_blockquote" || style == "pullquote"
}

var commandPattern = lazyregexp.New(`^/\w+(\s|$)`)

// asInput is like String, but returns a command without its styles, which pasting often adds.
// A command that is struck out or quoted keeps those marks, and so does not run.
func (t styledText) asInput() string {
	unstyled := t
	unstyled.entities = slices.DeleteFunc(slices.Clone(t.entities), func(e models.MessageEntity) bool {
		mark, _ := styleMarkup(string(e.Type), "")
		return mark != "" && e.Type != models.MessageEntityTypeStrikethrough
	})
	if text := unstyled.String(); commandPattern().MatchString(text) {
		return text
	}
	return t.String()
}

// span returns an entity's range, trimmed of removed units and, except for a code block, of spaces.
func (t styledText) span(e models.MessageEntity) (from, to int) {
	trimmed := func(i int) bool {
		return t.removed[i] || e.Type != models.MessageEntityTypePre && unicode.IsSpace(rune(t.units[i]))
	}
	from, to = e.Offset, e.Offset+e.Length
	for from < to && trimmed(from) {
		from++
	}
	for from < to && trimmed(to-1) {
		to--
	}
	return from, to
}

// markup returns the Markdown that goes around an entity.
func (t styledText) markup(e models.MessageEntity, from, to int) (before, after string) {
	switch {
	case e.Type == models.MessageEntityTypeTextLink:
		return "", " (" + e.URL + ")"
	case e.Type == models.MessageEntityTypeDateTime:
		return "", " (" + channels.FormatTime(int64(e.UnixTime)) + ")"
	case e.Type == models.MessageEntityTypeTextMention && t.units[from] != '@':
		return "@", ""
	case isQuotation(string(e.Type)): // it shows as a block, wherever it starts and ends
		if from > 0 && t.units[from-1] != '\n' {
			before = "\n"
		}
		if to < len(t.units) && t.units[to] != '\n' {
			after = "\n"
		}
		return before + "> ", after
	}
	return styleMarkup(string(e.Type), e.Language)
}

// String returns the text as Markdown, without the removed units. A link's target follows
// its label, and a mention of someone who has no user name starts with "@".
func (t styledText) String() string {
	before, after := map[int]string{}, map[int]string{} // by unit
	for _, e := range t.entities {
		from, to := t.span(e)
		if from == to {
			continue
		}
		opening, closing := t.markup(e, from, to)
		before[from] += opening
		after[to-1] = closing + after[to-1]
		for i := from; i < to && isQuotation(string(e.Type)); i++ {
			if t.units[i] == '\n' {
				after[i] = "> "
			}
		}
	}
	var kept []uint16
	for i, unit := range t.units {
		if !t.removed[i] {
			kept = append(kept, utf16.Encode([]rune(before[i]))...)
			kept = append(kept, unit)
			kept = append(kept, utf16.Encode([]rune(after[i]))...)
		}
	}
	return strings.TrimSpace(string(utf16.Decode(kept)))
}

// richMessage is the words and the media of a rich message.
type richMessage struct {
	text richText
	richBlock
}

func (r *richMessage) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, &r.richBlock) // media that cannot be decoded are left out
	return json.Unmarshal(data, &r.text)
}

// richBlock holds the media of a block, which have the same fields as a poll's.
type richBlock struct {
	models.PollMedia
	Voice  *models.Voice `json:"voice_note"`
	Blocks []richBlock   `json:"blocks"`
	Items  []richBlock   `json:"items"`
}

func (b richBlock) media() (found []*message) {
	for _, inner := range slices.Concat(b.Blocks, b.Items) {
		m := pollMedia(&inner.PollMedia)
		m.Voice = inner.Voice
		found = append(append(found, m), inner.media()...)
	}
	return found
}

// richText is a rich message, or any part of one, decoded to Markdown. All kinds of block
// and span keep their text in the same few fields, so future kinds are decoded too.
type richText string

func (r *richText) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(r))
	case '[':
		var spans []richText
		err := json.Unmarshal(data, &spans)
		*r = joinRich("", spans...)
		return err
	case '{':
		var node richNode
		err := json.Unmarshal(data, &node)
		*r = node.text()
		return err
	}
	return nil
}

type richNode struct {
	Type       richText     `json:"type"`
	Language   richText     `json:"language"`
	Text       richText     `json:"text"`
	Expression richText     `json:"expression"`
	Emoji      richText     `json:"alternative_text"`
	URL        richText     `json:"url"`
	Label      richText     `json:"label"` // a list item's bullet or number
	Summary    richText     `json:"summary"`
	Blocks     []richText   `json:"blocks"`
	Items      []richText   `json:"items"`
	Cells      [][]richText `json:"cells"`
	Caption    richText     `json:"caption"`
	Credit     richText     `json:"credit"`
	Button     richText     `json:"button"`
	Buttons    []richText   `json:"buttons"`
	Email      richText     `json:"email_address"`
	Phone      richText     `json:"phone_number"`

	Time     int64            `json:"unix_time"`
	Location *models.Location `json:"location"`
	Checkbox bool             `json:"has_checkbox"`
	Checked  bool             `json:"is_checked"`
}

func (n richNode) text() richText {
	target := string(cmp.Or(n.URL, n.Email, n.Phone))
	if n.Time != 0 {
		target = channels.FormatTime(n.Time)
	}
	own := channels.Link(string(n.Text+n.Expression+n.Emoji+n.Summary+n.Button), target)
	if before, after := styleMarkup(string(n.Type), string(n.Language)); own != "" {
		own = before + own + after
	}
	if n.Location != nil {
		own += channels.Tag("location", coordinates(*n.Location))
	}
	lines := slices.Concat([]richText{richText(own)}, n.Blocks, n.Items, n.Buttons)
	for _, row := range n.Cells {
		lines = append(lines, joinRich(" | ", row...))
	}
	lines = slices.DeleteFunc(append(lines, n.Caption, n.Credit), func(line richText) bool { return line == "" })
	text := string(joinRich("\n", lines...))
	if isQuotation(string(n.Type)) {
		text = "> " + strings.ReplaceAll(text, "\n", "\n> ")
	}
	if n.Checkbox {
		text = checkbox(n.Checked) + text
	}
	if n.Label != "" {
		text = string(n.Label) + " " + text
	}
	return richText(text)
}

func joinRich(separator string, parts ...richText) richText {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = string(part)
	}
	return richText(strings.Join(texts, separator))
}
