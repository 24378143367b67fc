package model

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"magpie/internal/backoff"
)

const (
	maxTries = 5
	// maxCostly bounds the tries that end in silence or a runaway reply: each costs minutes or money.
	maxCostly = 2
	// maxWait is the longest Retry-After worth waiting for while a person waits too.
	maxWait = time.Minute

	maxErrorBody = 64 << 10
)

// retry calls try, through ctx's Meter, until it succeeds or another try is not worth making.
// It removes the API key from the error.
func retry[T any](ctx context.Context, c *Client, tries int, quote Quote, try func(maxTokens int) (T, Bill, *Error)) (T, error) {
	var result, none T
	if c.configErr != nil {
		return none, new(*c.configErr)
	}
	for n, costly := 1, 0; ; n++ {
		var failed *Error
		began := time.Now()
		err := Metered(ctx, quote, func(maxTokens int) (bill Bill) {
			result, bill, failed = try(maxTokens)
			bill.Failed, bill.Free = failed != nil, failed != nil && failed.free
			return bill
		})
		switch {
		case err != nil:
			return none, err
		case failed == nil:
			return result, nil
		case ctx.Err() != nil:
			return none, ctx.Err()
		}
		wait := max(failed.retryAfter, retryBackoff.Delay(n))
		needed := wait
		if failed.Kind == Silent || failed.Kind == Runaway {
			costly++
			needed += time.Since(began) // a try that the deadline cuts short would hide the real cause
		}
		deadline, bounded := ctx.Deadline()
		if !failed.Kind.Transient() || n == tries || costly == maxCostly || wait > maxWait || bounded && needed >= time.Until(deadline) {
			return result, &Error{Kind: failed.Kind, Status: failed.Status, Detail: safeLine(failed.Detail, c.cfg.APIKey)}
		}
		if !backoff.Sleep(ctx, wait) {
			return none, ctx.Err()
		}
	}
}

// retryBackoff waits half a second, give or take a quarter of that, and doubles.
var retryBackoff = backoff.Policy{First: 625 * time.Millisecond, Max: maxWait, Jitter: 0.4}

// newRequest returns a POST of a JSON body, or a GET if that is nil, with the API key.
func (c *Client) newRequest(ctx context.Context, url string, body []byte) (*http.Request, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	name, key := "Authorization", "Bearer "+c.cfg.APIKey
	if c.cfg.API == Anthropic {
		name, key = "X-Api-Key", c.cfg.APIKey
		request.Header.Set("Anthropic-Version", "2023-06-01")
	}
	if c.cfg.APIKey != "" {
		request.Header.Set(name, key)
	}
	return request, nil
}

// stayOnHost keeps a key from following a redirect to another server, which net/http does only for Authorization.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(via) >= 10 {
		return errRedirected
	}
	return nil
}

// send makes a request, and turns a response with an error status into an Error.
func (c *Client) send(request *http.Request) (*http.Response, *Error) {
	const cloudflareTimeout = 524
	response, err := c.cfg.HTTP.Do(request)
	if err != nil {
		failed := toError(request.Context(), err)
		failed.free = request.Context().Err() == nil && failed.Kind != Cut
		return nil, failed
	}
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status is enough if this fails
	failed := c.responseError(parseError(body), response)
	failed.free = failed.Status != http.StatusGatewayTimeout && failed.Status != cloudflareTimeout
	return nil, failed
}
