package telegram

import (
	"encoding/json"
	"slices"
	"strings"
)

// richText is a rich message, or any part of one, decoded to its plain text. The fifty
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
}

func (n richNode) text() richText {
	own := n.Text + n.Expression + n.Emoji + n.Summary
	if n.URL != "" && n.URL != own {
		own += " (" + n.URL + ")"
	}
	lines := slices.Concat([]richText{own}, n.Blocks, n.Items)
	for _, row := range n.Cells {
		lines = append(lines, joinRich(" | ", row...))
	}
	lines = slices.DeleteFunc(append(lines, n.Caption, n.Credit), func(line richText) bool { return line == "" })
	if n.Label != "" {
		return n.Label + " " + joinRich("\n", lines...)
	}
	return joinRich("\n", lines...)
}

func joinRich(separator string, parts ...richText) richText {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = string(part)
	}
	return richText(strings.Join(texts, separator))
}
