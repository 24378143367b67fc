package model

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"magpie/store"
)

// framing is what a chat template spends around a message, a call or a tool, in tokens.
const framing = 8

// pictureTokens is a little over what the dearer providers count for a large photo.
const pictureTokens = 2500

// worstRatio times a text's estimate is more than its bytes, and a token holds at least one byte.
const worstRatio = 4

// miniPictureTokens is the most that gpt-4o-mini counts for a picture: 33 times what gpt-4o does, so that it costs the same.
const miniPictureTokens = 48200

// Tokens estimates, a little on the high side, what entries add to a request.
func Tokens(entries ...store.Entry) int {
	total := 0
	for _, e := range entries {
		total += framing + estimate(e.Text) + estimate(e.Opaque) + pictureTokens*len(e.Pictures)
		if e.Role == store.Tool && len(e.Pictures) > 0 {
			total += framing + estimate(fromTool)
		}
		for _, call := range e.Calls {
			total += framing + estimate(call.ID) + estimate(call.Name) + estimate(call.Args) + estimate(call.Opaque)
		}
	}
	return total
}

// Tokens estimates, a little on the high side, the size of the whole request.
func (r Request) Tokens() int {
	total := framing + estimate(r.System) + Tokens(r.Entries...)
	for _, tool := range r.Tools {
		total += framing + estimate(tool.Name) + estimate(tool.Doc) + estimate(tool.Schema)
	}
	return total
}

// worst is the most that the provider can count for a request of that estimated size: what it has counted
// for this model's last reply, and the worst case of the rest. Tools are described in plain words, so their estimate holds.
func (c *Client) worst(r Request, size int) int {
	pictures := func(entries []store.Entry) (tokens int) {
		if strings.Contains(c.cfg.Model, "gpt-4o-mini") {
			for _, e := range entries {
				tokens += miniPictureTokens * len(e.Pictures)
			}
		}
		return tokens
	}
	tools := Request{Tools: r.Tools}.Tokens()
	whole := tools + worstRatio*(size-tools) + pictures(r.Entries)
	for i, e := range slices.Backward(r.Entries) {
		if e.Model == c.author && e.Usage.Input > 0 {
			added := max(Tokens(r.Entries[i:]...), size-e.Usage.Estimate) // what lies before the reply may have grown too
			return min(whole, e.Usage.Input+worstRatio*added+pictures(r.Entries[i:]))
		}
	}
	return whole
}

// TextTokens estimates a text by itself, without a message around it.
func TextTokens(text string) int { return estimate(text) }

// estimate weighs each character by how well tokenizers pack its kind.
func estimate[T string | json.RawMessage](text T) int {
	weight, hundredths := weights(), 0
	for i := range len(text) {
		hundredths += int(weight[text[i]])
	}
	return (hundredths + 99) / 100
}

// weights are in hundredths of a token. The first byte of a character tells its kind, so the others weigh nothing.
var weights = sync.OnceValue(func() *[256]uint8 {
	var table [256]uint8
	for b := range table {
		switch {
		case b == ' ' || 'a' <= b && b <= 'z':
			table[b] = 27
		case b < 0x80 || 0xc0 <= b && b < 0xe0: // digits, punctuation, capitals and other alphabets
			table[b] = 55
		case 0xe0 <= b && b < 0xf0: // Chinese, Japanese, Korean
			table[b] = 100
		case 0xf0 <= b: // emoji and rare characters, which fall apart into bytes
			table[b] = 250
		}
	}
	return &table
})
