package model

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"magpie/store"
)

// Meter wraps each try of a request. It either refuses, or calls try with a cap on the reply and charges the bill that try returns.
type Meter func(ctx context.Context, quote Quote, try func(maxTokens int) Bill) error

// Quote is what a try may use, in tokens.
type Quote struct {
	Prompt int // estimated
	Worst  int // the most that the prompt can be, if that is more
	// Least and Most bound the cap that the reply can be given. They are 0 if there are no output tokens.
	Least, Most int
}

// estimated is the quote for a request that has no output tokens, and whose size is only a guess.
func estimated(tokens int) Quote { return Quote{Prompt: tokens, Worst: worstRatio * tokens} }

// Bill is what a try has used. An Input of 0 stands for the quote's Prompt.
type Bill struct {
	store.Usage
	Free   bool // the provider did not take the request
	Failed bool
}

type meterKey struct{}

// WithMeter returns a context whose requests go through a meter.
func WithMeter(ctx context.Context, meter Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Metered makes a try through the context's meter. If there is none, it gives the try no cap.
func Metered(ctx context.Context, quote Quote, try func(maxTokens int) Bill) error {
	if meter, ok := ctx.Value(meterKey{}).(Meter); ok {
		return meter(ctx, quote, try)
	}
	try(0)
	return nil
}

// hiddenRate is how many tokens a second a model is assumed to write when it reports no usage: some never show their reasoning.
const hiddenRate = 50

// bill returns what a try has used. What the provider has not reported is estimated from the bytes that came and,
// for a failed try, from the time that it took, up to the reply's cap.
func (d *draft) bill(failed *Error, took time.Duration, maxTokens int) Bill {
	bill, seen := Bill{Usage: d.used()}, (max(d.size, d.skipped)+2)/3
	switch {
	case d.finished && bill.Output > 0:
	case failed == nil:
		bill.Output = seen
	case !failed.free:
		bill.Output = max(bill.Output, seen, min(int(took.Seconds()*hiddenRate), maxTokens))
	}
	return bill
}

const (
	// framing is what a chat template spends around a message, a call or a tool, in tokens.
	framing = 8
	// pictureTokens is a little over what the more expensive providers count for a large photo.
	pictureTokens = 2500
	// miniPictureTokens is the most that gpt-4o-mini counts for a picture: 33 times what gpt-4o does, so that it costs the same.
	miniPictureTokens = 48200
	// worstRatio bounds the error of an estimate: multiplied by this, it exceeds the text's bytes, and no token is less than a byte.
	worstRatio = 4
)

// Tokens estimates, a little on the high side, what entries add to a request.
func Tokens(entries ...store.Entry) int {
	total := 0
	for _, e := range entries {
		total += framing + estimate(e.Text) + estimate(e.Opaque) + pictureTokens*len(e.Pictures)
		if e.Role == store.Tool && len(e.Pictures) > 0 {
			total += framing + estimate(toolPictures)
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

// worstCase is the most tokens that the provider can count for a request whose estimate is size. That is its count
// for this model's last reply, plus the worst case of what was added since. The estimate of the tools is trusted, since they are plain English.
func (c *Client) worstCase(r Request, size int) int {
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

// estimate counts tokens, weighing each character by how well tokenizers pack its script. Its first byte tells the script.
func estimate[T string | json.RawMessage](text T) int {
	hundredths := 0
	for i := range len(text) {
		switch b := text[i]; {
		case b == ' ' || 'a' <= b && b <= 'z':
			hundredths += 27
		case b < 0x80 || 0xc0 <= b && b < 0xe0: // digits, punctuation, capitals and other alphabets
			hundredths += 55
		case 0xe0 <= b && b < 0xf0: // Chinese, Japanese, Korean
			hundredths += 100
		case 0xf0 <= b: // emoji and rare characters, which fall apart into bytes
			hundredths += 250
		}
	}
	return (hundredths + 99) / 100
}
