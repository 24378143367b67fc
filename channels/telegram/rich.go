package telegram

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// richMessage is the words and the media of a rich message.
type richMessage struct {
	text richText
	richBlock
}

func (r *richMessage) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, &r.richBlock) // whatever is understood will do
	return json.Unmarshal(data, &r.text)
}

// richBlock is a block as far as it holds media, which have the same fields as a poll's.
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

// richText is a rich message, or any part of one, decoded to Markdown. The fifty
// kinds of block and span keep their words in the same few fields, so new kinds read too.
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
		target = channels.Moment(n.Time)
	}
	own := channels.Link(string(n.Text+n.Expression+n.Emoji+n.Summary+n.Button), target)
	if before, after := styleMarks(string(n.Type), string(n.Language)); own != "" {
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
