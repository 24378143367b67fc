package model

import "magpie/store"

// framing is what a chat template spends around a message, a call or a tool, in tokens.
const framing = 8

// pictureTokens is a little over what the dearer providers count for a large photo.
const pictureTokens = 2500

// Tokens estimates, a little on the high side, what entries add to a request.
func Tokens(entries ...store.Entry) int {
	total := 0
	for _, e := range entries {
		total += framing + estimate(e.Text) + estimate(string(e.Opaque)) + pictureTokens*len(e.Pictures)
		if e.Role == store.Tool && len(e.Pictures) > 0 {
			total += framing + estimate(fromTool)
		}
		for _, call := range e.Calls {
			total += framing + estimate(call.ID) + estimate(call.Name) + estimate(call.Args) + estimate(string(call.Opaque))
		}
	}
	return total
}

// Tokens estimates, a little on the high side, the size of the whole request.
func (r Request) Tokens() int {
	total := framing + estimate(r.System) + Tokens(r.Entries...)
	for _, tool := range r.Tools {
		total += framing + estimate(tool.Name) + estimate(tool.Doc) + estimate(string(tool.Schema))
	}
	return total
}

// estimate weighs each character by how well tokenizers pack its kind.
func estimate(text string) int {
	hundredths := 0
	for _, r := range text {
		switch {
		case r == ' ' || 'a' <= r && r <= 'z':
			hundredths += 27
		case r < 0x800: // digits, punctuation, capitals and other alphabets
			hundredths += 55
		case r < 0x10000: // Chinese, Japanese, Korean
			hundredths += 100
		default: // emoji and rare characters, which fall apart into bytes
			hundredths += 250
		}
	}
	return (hundredths + 99) / 100
}
