package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// plainCall is the limits of a request whose response is no stream.
type plainCall struct {
	tries   int
	timeout time.Duration // of one try
	limit   int64         // on the response, in bytes
	garbled error         // what to say of a response that cannot be read
}

// call makes a request with retries, and returns the response.
func (c *Client) call(ctx context.Context, p plainCall, call func(context.Context) error) ([]byte, error) {
	if c.unusable != nil {
		return nil, new(*c.unusable)
	}
	return retry(ctx, p.tries, c.cfg.APIKey, func() ([]byte, *failure) {
		ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, errSilent)
		defer cancel()
		x := &exchange{maxWhole: p.limit}
		err := call(context.WithValue(ctx, exchangeKey{}, x))
		var t trouble
		switch {
		case x.response == nil:
			return nil, broken(cmp.Or(context.Cause(ctx), err))
		case x.response.StatusCode >= http.StatusBadRequest:
			return nil, c.explain(faultIn(x.refusal), x.response)
		case json.Unmarshal(x.whole, &t) == nil && t.reported():
			return nil, c.explain(faultIn(x.whole), x.response)
		case bytes.HasPrefix(bytes.TrimSpace(x.whole), []byte("<")):
			return nil, broken(errWebPage)
		case err != nil || len(x.whole) == 0:
			return nil, broken(p.garbled)
		}
		return x.whole, nil
	})
}
