package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"magpie/store"
)

// exchange travels in a request's context, between a try and the doer.
type exchange struct {
	request []byte // if set, replaces the body that go-openai wrote
	// maxWhole, if set, has the response read into whole, and bounds it.
	maxWhole  int64
	whole     []byte
	response  *http.Response
	abandoned bool   // the wait for the response was given up
	refusal   []byte // the start of the body, if the status is an error
}

type exchangeKey struct{}

// doer lies beneath go-openai, whose types have no place for reasoning fields and whose
// reader takes a cut stream for a whole one. It sends our bytes and keeps the response for our reader.
type doer struct{ http *http.Client }

func (d doer) Do(request *http.Request) (*http.Response, error) {
	const maxRefusal = 64 << 10
	x := request.Context().Value(exchangeKey{}).(*exchange)
	if x.request != nil {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.request)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(x.request))
	}
	response, err := d.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		x.refusal, _ = io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // the status still tells
		response.Body.Close()
		response.Body = http.NoBody
	} else if x.maxWhole > 0 {
		x.whole, err = readAtMost(response.Body, x.maxWhole)
		response.Body.Close()
		if err != nil {
			return nil, err
		}
		response.Body = io.NopCloser(bytes.NewReader(x.whole))
	}
	x.response = response
	return response, nil
}

func readAtMost(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, errTooLarge
	}
	return data, err
}

// send makes a request that go-openai has no call for. The response is left in ctx's exchange.
func (c *Client) send(ctx context.Context, method, path string) error {
	return c.sendTo(ctx, method, c.cfg.BaseURL+path)
}

func (c *Client) sendTo(ctx context.Context, method, url string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	client := *c.cfg.HTTP
	name, key := "Authorization", "Bearer "+c.cfg.APIKey
	if c.cfg.API == Anthropic {
		name, key = "X-Api-Key", c.cfg.APIKey
		request.Header.Set("Anthropic-Version", "2023-06-01")
		client.CheckRedirect = stayOnHost
	}
	if c.cfg.APIKey != "" {
		request.Header.Set(name, key)
	}
	_, err = doer{&client}.Do(request) //nolint:bodyclose // whoever made the exchange closes it
	return err
}

// stayOnHost keeps a key from following a redirect to another server, which net/http does only for Authorization.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(via) >= 10 {
		return errRedirected
	}
	return nil
}

var errRedirected = errors.New("the server redirects elsewhere: check the base URL")

// plainCall is the limits of a request whose response is no stream.
type plainCall struct {
	tries   int
	timeout time.Duration // of one try
	limit   int64         // on the response, in bytes
	garbled error         // what to say of a response that cannot be read
}

// call makes a request with retries, and returns the response.
func (c *Client) call(ctx context.Context, p plainCall, quote Quote, call func(context.Context) error) ([]byte, error) {
	if c.unusable != nil {
		return nil, new(*c.unusable)
	}
	var unmetered error
	whole, err := retry(ctx, p.tries, c.cfg.APIKey, func() (whole []byte, failed *failure) {
		unmetered = Metered(ctx, quote, func(int) Bill {
			x := &exchange{maxWhole: p.limit}
			if failed = c.callOnce(ctx, p, x, call); failed != nil {
				return Bill{Free: !x.taken(failed), Failed: true}
			}
			whole = x.whole
			return Bill{Usage: store.Usage{Input: reportedTokens(whole)}}
		})
		return whole, failed
	})
	return whole, cmp.Or(unmetered, err)
}

func (c *Client) callOnce(ctx context.Context, p plainCall, x *exchange, call func(context.Context) error) *failure {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, errSilent)
	defer cancel()
	err := call(context.WithValue(ctx, exchangeKey{}, x))
	x.abandoned = ctx.Err() != nil
	var t trouble
	switch {
	case x.response == nil:
		return broken(cmp.Or(context.Cause(ctx), err))
	case x.response.StatusCode >= http.StatusBadRequest:
		return c.explain(faultIn(x.refusal), x.response)
	case json.Unmarshal(x.whole, &t) == nil && t.reported():
		return c.explain(faultIn(x.whole), x.response)
	case bytes.HasPrefix(bytes.TrimSpace(x.whole), []byte("<")):
		return broken(errWebPage)
	case err != nil || len(x.whole) == 0:
		return &failure{kind: Garbled, words: p.garbled.Error()}
	}
	return nil
}

// reportedTokens reads the usage of an embedding or a transcription, or gives 0.
func reportedTokens(response []byte) int {
	var reported struct {
		Usage struct {
			usage
			Seconds float64 `json:"seconds"`
		} `json:"usage"`
	}
	_ = json.Unmarshal(response, &reported) // speech is no JSON
	u := reported.Usage
	return max(u.Prompt, u.Total, int(min(u.Seconds, 1e6)*TokensPerSecond), 0)
}
