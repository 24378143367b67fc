package model

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/sashabaranov/go-openai"

	"magpie/internal/backoff"
	"magpie/internal/safefs"
	"magpie/store"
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
			needed += time.Since(began) // if the deadline ended the next try, it would hide the cause
		}
		deadline, bounded := ctx.Deadline()
		if !failed.Kind.Transient() || n == tries || costly == maxCostly || wait > maxWait || bounded && needed >= time.Until(deadline) {
			return result, &Error{Kind: failed.Kind, Status: failed.Status, Detail: safeLine(failed.Detail, c.cfg.APIKey)}
		}
		if !store.Sleep(ctx, wait) {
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
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status still tells
	failed := c.responseError(parseError(body), response)
	failed.free = failed.Status != http.StatusGatewayTimeout && failed.Status != cloudflareTimeout
	return nil, failed
}

// recorder makes one request whose response is not a stream, and keeps the body. As go-openai's HTTP client, it adds
// what that library lacks: a limit on the response's size, and the error formats of providers other than OpenAI.
type recorder struct {
	client *Client
	limit  int64
	body   []byte
}

// Do implements openai.HTTPDoer.
func (r *recorder) Do(request *http.Request) (*http.Response, error) {
	response, failed := r.client.send(request)
	if failed != nil {
		return nil, failed
	}
	defer response.Body.Close()
	body, err := io.ReadAll(safefs.Limit(response.Body, r.limit, errTooLarge))
	if err != nil {
		return nil, toError(request.Context(), err)
	}
	var fields errorFields
	if json.Unmarshal(body, &fields) == nil && fields.reported() {
		return nil, r.client.responseError(parseError(body), response)
	}
	r.body, response.Body = body, io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// openAI returns a go-openai client that sends through r.
func (r *recorder) openAI() *openai.Client {
	config := openai.DefaultConfig(r.client.cfg.APIKey)
	config.BaseURL, config.HTTPClient = r.client.cfg.BaseURL, r
	return openai.NewClientWithConfig(config)
}

// fetch makes a request that go-openai has no method for. See newRequest.
func (r *recorder) fetch(ctx context.Context, url string, body []byte) error {
	request, err := r.client.newRequest(ctx, url, body)
	if err == nil {
		_, err = r.Do(request) //nolint:bodyclose // Do has read and closed it
	}
	return err
}

// endpoint holds the limits of a request whose response is not a stream.
type endpoint struct {
	tries   int
	timeout time.Duration // of one try
	limit   int64         // on the response, in bytes
	garbled string        // what to say of a response that cannot be read
}

// call makes such a request with retries, and returns the response's body.
func (c *Client) call(ctx context.Context, e endpoint, quote Quote, request func(context.Context, *recorder) error) ([]byte, error) {
	return retry(ctx, c, e.tries, quote, func(int) ([]byte, Bill, *Error) {
		ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, errSilent)
		defer cancel()
		r := &recorder{client: c, limit: e.limit}
		err := request(ctx, r)
		switch {
		case err != nil && r.body == nil:
			return nil, Bill{}, toError(ctx, err)
		case bytes.HasPrefix(bytes.TrimSpace(r.body), []byte("<")):
			return nil, Bill{}, new(*errWebPage)
		case err != nil || len(r.body) == 0:
			return nil, Bill{}, &Error{Kind: Garbled, Detail: e.garbled}
		}
		return r.body, Bill{Usage: store.Usage{Input: reportedTokens(r.body)}}, nil
	})
}

// reportedTokens reads the usage of an embedding or a transcription, or gives 0.
func reportedTokens(response []byte) int {
	var reported struct {
		Usage struct {
			usage
			Seconds float64 `json:"seconds"`
		} `json:"usage"`
	}
	_ = json.Unmarshal(response, &reported) // speech is not JSON
	u := reported.Usage
	return max(u.Prompt, u.Total, int(min(u.Seconds, 1e6)*TokensPerSecond), 0)
}
