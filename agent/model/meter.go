package model

import (
	"context"
	"net/http"
	"time"

	"magpie/store"
)

// Meter stands before each try of a request. It calls try with the cap on the reply and charges the bill, or else refuses.
type Meter func(ctx context.Context, quote Quote, try func(maxTokens int) Bill) error

// Quote is what a try may use, in tokens.
type Quote struct {
	Prompt int // estimated
	Worst  int // the most that the prompt can be, if that is more
	// Least and Most bound the cap that the reply can be given. They are 0 if nothing is written.
	Least, Most int
}

// estimated is the quote of a request that writes nothing, and whose size is only guessed.
func estimated(tokens int) Quote { return Quote{Prompt: tokens, Worst: worstRatio * tokens} }

// Bill is what a try has used. An Input of 0 stands for the quote's Prompt.
type Bill struct {
	store.Usage
	Free   bool // the provider did not take the request
	Failed bool
}

type meterKey struct{}

// WithMeter has the requests that are made with a context pass a meter.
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

// hiddenRate is how many tokens a second a model is taken to write when it has not said: some never show their reasoning.
const hiddenRate = 50

// taken reports whether the provider may have worked on a try that has failed, or whose reply nobody waited for.
func (x *exchange) taken(failed *failure) bool {
	const cloudflareTimeout = 524
	if x.response == nil {
		return x.abandoned || failed.kind == Silent || failed.kind == Cut
	}
	status := x.response.StatusCode
	return status < http.StatusBadRequest || status == http.StatusGatewayTimeout || status == cloudflareTimeout
}

// bill estimates what the provider has not reported of a try that took so long, with that cap. failed is nil if it has worked.
func (d *draft) bill(dialect dialect, x *exchange, failed *failure, took time.Duration, maxTokens int) Bill {
	bill, seen := Bill{Usage: d.used(dialect), Failed: failed != nil}, max(d.size, d.passed)
	switch {
	case d.finished && bill.Output > 0:
	case failed == nil:
		bill.Output = (seen + 2) / 3
	case !x.taken(failed), d.refused && seen == 0 && bill.Usage == store.Usage{}:
		bill.Free = true
	default:
		bill.Output = max(bill.Output, (seen+2)/3, min(int(took.Seconds()*hiddenRate), maxTokens))
	}
	return bill
}
