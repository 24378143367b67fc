package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/sashabaranov/go-openai"
)

const (
	maxTries = 5
	// maxCostly bounds the tries that end in silence or a runaway reply: each costs minutes or money.
	maxCostly    = 2
	firstBackoff = 500 * time.Millisecond
	// maxWait is the longest Retry-After worth waiting for while a person waits too.
	maxWait = time.Minute
)

// Client talks to one model. It is safe for concurrent use.
type Client struct {
	cfg     Config
	api     *openai.Client
	dialect dialect
	// author marks this model's entries. It includes the server, since
	// two providers of one model do not accept each other's opaque fields.
	author string
	// unusable, if set, is what makes every request pointless.
	unusable *Error
	// thinksUntagged is whether the last reply began with reasoning that had no opening tag.
	thinksUntagged atomic.Bool
}

// New returns a client. A mistake in cfg is reported by each request.
func New(cfg Config) *Client {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	c := &Client{cfg: cfg}
	base, err := url.Parse(cfg.BaseURL)
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		c.unusable = &Error{Kind: NotFound, Detail: "the base URL must look like https://host/v1"}
	case strings.ContainsFunc(cfg.APIKey, unicode.IsControl):
		c.unusable = &Error{Kind: BadKey, Detail: "the API key holds a line break or control character: copy it again"}
	default:
		api := openai.DefaultConfig(cfg.APIKey)
		api.BaseURL = cfg.BaseURL
		api.HTTPClient = doer{cmp.Or(cfg.HTTP, http.DefaultClient)}
		c.api = openai.NewClientWithConfig(api)
		c.dialect = dialectOf(base.Hostname())
		c.author = cfg.Model + "@" + base.Host
	}
	return c
}

// Name is what people call the model.
func (c *Client) Name() string { return cmp.Or(c.cfg.Name, c.cfg.Model) }

// Window is the model's context size in tokens.
func (c *Client) Window() int { return c.cfg.Window }

// Vision reports whether the model is shown pictures.
func (c *Client) Vision() bool { return c.cfg.Vision }

// Price is what the model's tokens cost.
func (c *Client) Price() Price { return c.cfg.Price }

// Complete returns the model's next reply. It fails with an *Error, or with ctx's error once ctx ends.
// It retries what is Unavailable, but gives up at once rather than wait past ctx's deadline,
// which leaves the caller time for another model.
func (c *Client) Complete(ctx context.Context, r Request) (Reply, error) {
	if c.unusable != nil {
		return Reply{}, new(*c.unusable)
	}
	body, err := c.encode(r)
	if err != nil {
		return Reply{}, &Error{Kind: Invalid, Detail: "a tool's schema is not valid JSON"}
	}
	view := &preview{show: r.OnText, untagged: c.thinksUntagged.Load()}
	return retry(ctx, maxTries, c.cfg.APIKey, func() (Reply, *failure) { return c.try(ctx, body, r.Tools, view) })
}

// retry calls once until it succeeds or another try is not worth making. The error does not hold key.
func retry[T any](ctx context.Context, tries int, key string, once func() (T, *failure)) (T, error) {
	var none T
	for try, costly := 1, 0; ; try++ {
		result, failed := once()
		if failed == nil {
			return result, nil
		}
		if err := ctx.Err(); err != nil {
			return none, err
		}
		if failed.costly {
			costly++
		}
		wait := max(failed.retryAfter, backoff(try))
		if failed.kind != Unavailable || try == tries || costly == maxCostly || !worthWaiting(ctx, wait) {
			return none, &Error{Kind: failed.kind, Status: failed.status, Detail: oneLine(failed.words, key)}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// backoff doubles with each try, give or take a quarter, so that chats that failed together come back apart.
func backoff(try int) time.Duration {
	mean := firstBackoff << (try - 1)
	return mean*3/4 + rand.N(mean/2)
}

func worthWaiting(ctx context.Context, wait time.Duration) bool {
	deadline, bounded := ctx.Deadline()
	return wait <= maxWait && (!bounded || wait < time.Until(deadline))
}

// try sends the request once.
func (c *Client) try(ctx context.Context, body []byte, tools []Tool, view *preview) (Reply, *failure) {
	ctx, watch := newWatchdog(ctx)
	defer watch.stop()
	x := &exchange{request: body}
	stream, err := c.api.CreateChatCompletionStream(context.WithValue(ctx, exchangeKey{}, x),
		openai.ChatCompletionRequest{Model: c.cfg.Model})
	switch {
	case errors.Is(err, openai.ErrChatCompletionInvalidModel):
		return Reply{}, &failure{kind: NotFound, words: c.cfg.Model + " is not a chat model"}
	case x.response == nil:
		return Reply{}, broken(cmp.Or(context.Cause(ctx), err))
	case err != nil:
		return Reply{}, c.explain(faultIn(x.refusal), x.response)
	}
	defer stream.Close() //nolint:errcheck // it was only read

	view.restart()
	var d draft
	if err := d.read(x.response.Body, watch, view); err != nil {
		if reported, ok := errors.AsType[*fault](err); ok {
			return Reply{}, c.explain(reported, x.response)
		}
		failed := broken(cmp.Or(context.Cause(ctx), err))
		failed.status = x.response.StatusCode
		return Reply{}, failed
	}
	content := d.parts()
	c.thinksUntagged.Store(content.untagged)
	view.set(content.answer)
	reply := d.reply(content, tools, c.dialect)
	reply.Model = c.author
	return reply, nil
}

// exchange travels in a request's context, between a try and the doer.
type exchange struct {
	request []byte // if set, replaces the body that go-openai wrote
	// maxWhole, if set, has the response read into whole, and bounds it.
	maxWhole int64
	whole    []byte
	response *http.Response
	refusal  []byte // the start of the body, if the status is an error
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
