package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/sashabaranov/go-openai"

	"magpie/internal/backoff"
	"magpie/store"
)

const (
	maxTries = 5
	// maxCostly bounds the tries that end in silence or a runaway reply: each costs minutes or money.
	maxCostly = 2
	// maxWait is the longest Retry-After worth waiting for while a person waits too.
	maxWait = time.Minute
)

// Client talks to one model. It is safe for concurrent use.
type Client struct {
	cfg      Config
	api      *openai.Client
	protocol protocol
	dialect  dialect
	// author marks this model's entries. It includes the server and the protocol, since
	// two providers of one model do not accept each other's opaque fields.
	author string
	// unusable, if set, is what makes every request pointless.
	unusable *Error
	// thinksUntagged is whether the last reply began with reasoning that had no opening tag.
	thinksUntagged atomic.Bool
	// wantsReasoning is whether a server that has no such dialect, as a gateway, has refused messages without reasoning_content.
	wantsReasoning atomic.Bool
	// renamedCap is whether the server has asked for max_completion_tokens, and lowCap whether it has found the usual cap too large.
	renamedCap, lowCap atomic.Bool

	server   atomic.Pointer[expiring[Server]] // until it is asked again
	rate     atomic.Pointer[expiring[int]]
	lastHead atomic.Pointer[requestHead]
}

// New returns a client. A mistake in cfg is reported by each request.
func New(cfg Config) *Client {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	cfg.BaseURL = strings.TrimRight(cfg.BaseURL, "/")
	cfg.HTTP = cmp.Or(cfg.HTTP, http.DefaultClient)
	if cfg.Local {
		cfg.Silence = cmp.Or(cfg.Silence, localIdleLimit)
	}
	cfg.Silence = cmp.Or(cfg.Silence, idleLimit)
	c := &Client{cfg: cfg, protocol: chatAPI{}}
	switch cfg.API {
	case Anthropic:
		c.protocol = messagesAPI{}
		c.cfg.BaseURL = strings.TrimSuffix(cfg.BaseURL, "/v1") + "/v1" // providers give it either way
	case Responses:
		c.protocol = responsesAPI{}
	}
	base, err := url.Parse(cfg.BaseURL)
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		c.unusable = &Error{Kind: NotFound, Detail: "the base URL must look like https://host/v1"}
	case strings.ContainsFunc(cfg.APIKey, unicode.IsControl):
		c.unusable = &Error{Kind: BadKey, Detail: "the API key holds a line break or control character: copy it again"}
	case len(cfg.Extra) > 0 && !isObject(string(cfg.Extra)):
		c.unusable = &Error{Kind: Invalid, Detail: "the extra fields must be a JSON object"}
	default:
		api := openai.DefaultConfig(cfg.APIKey)
		api.BaseURL = cfg.BaseURL
		api.HTTPClient = doer{cfg.HTTP}
		c.api = openai.NewClientWithConfig(api)
		c.dialect = dialectOf(base.Hostname())
		c.author = cfg.Model + "@" + base.Host
		if c.protocol != (chatAPI{}) {
			c.author += "/" + cfg.API
		}
	}
	return c
}

// Name is what people call the model.
func (c *Client) Name() string { return cmp.Or(c.cfg.Name, c.cfg.Model) }

// MaxOutput is the cap on a reply that is sent, or else the model's own limit, or 0 if that is unknown.
func (c *Client) MaxOutput() int { return cmp.Or(c.usualCap(), c.cfg.OutputLimit) }

// Vision reports whether the model is shown pictures.
func (c *Client) Vision() bool { return c.cfg.Vision }

// Price is what the model's tokens cost.
func (c *Client) Price() Price { return c.cfg.Price }

// Complete returns the model's next reply. It fails with an *Error, a Meter's refusal, or ctx's error once ctx ends.
// Beside an error, the reply has at most the usage of a try that was of no use.
// It retries what is Transient, but gives up at once rather than wait past ctx's deadline,
// which leaves the caller time for another model.
func (c *Client) Complete(ctx context.Context, r Request) (Reply, error) {
	if c.unusable != nil {
		return Reply{}, new(*c.unusable)
	}
	view := &preview{show: r.OnText, untagged: c.thinksUntagged.Load()}
	var body []byte
	asked := r
	ask := func(afresh bool) (Reply, error) {
		var unmetered error
		reply, err := retry(ctx, maxTries, c.cfg.APIKey, func() (reply Reply, failed *failure) {
			unmetered = Metered(ctx, c.quote(asked), func(maxTokens int) (bill Bill) {
				var err error
				r.MaxTokens = cmp.Or(maxTokens, asked.MaxTokens)
				if body, err = c.encode(r, afresh); err != nil {
					failed = &failure{kind: Invalid, words: "a tool's schema is not valid JSON"}
					return Bill{Free: true, Failed: true}
				}
				began, x, d := time.Now(), &exchange{request: body}, &draft{tools: r.toolNames()}
				if reply, failed = c.try(ctx, r, x, d, view, afresh); failed != nil {
					c.learn(failed, r)
				}
				return d.bill(c.dialect, x, failed, time.Since(began), r.MaxTokens)
			})
			return reply, failed
		})
		return reply, cmp.Or(unmetered, err)
	}
	reply, err := ask(false)
	refusal, refused := errors.AsType[*Error](err)
	// What has been learned, or leaving out the thoughts, may make another request of the same entries.
	capAtFault := refused && (refusal.Kind == Invalid || refusal.Kind == OverRate && r.Tokens()+c.maxTokens(r) <= c.Window())
	if afresh := refused && refusesThoughts(refusal); afresh || capAtFault {
		if other, _ := c.encode(r, afresh); !bytes.Equal(other, body) {
			return ask(afresh)
		}
	}
	return reply, err
}

// learn keeps what a refusal tells of the account or the server, so that later requests are not refused alike.
func (c *Client) learn(failed *failure, r Request) {
	if failed.kind == RateLimited && 0 < failed.rate && failed.rate < r.Tokens() {
		failed.kind = OverRate // Anthropic and Gemini word it as they do a passing limit
	}
	switch {
	case failed.kind == OverRate:
		c.rate.Store(&expiring[int]{cmp.Or(failed.rate, max(r.Tokens()*3/4, MinWindow)), time.Now().Add(rateMemory)})
	case failed.kind == Invalid && strings.Contains(failed.words, "reasoning_content") && (&fault{message: failed.words}).says("passed back", "missing"):
		c.wantsReasoning.Store(true)
	case failed.kind == Invalid:
		c.learnCap(failed.words, c.maxTokens(r))
	}
}

func (c *Client) encode(r Request, forget bool) ([]byte, error) {
	return c.protocol.encode(c, r, c.history(r.Entries, forget))
}

// retry calls once until it succeeds or another try is not worth making. The error does not hold key.
func retry[T any](ctx context.Context, tries int, key string, once func() (T, *failure)) (T, error) {
	var none T
	for try, costly := 1, 0; ; try++ {
		began := time.Now()
		result, failed := once()
		if failed == nil {
			return result, nil
		}
		if err := ctx.Err(); err != nil {
			return none, err
		}
		wait, lasts := max(failed.retryAfter, retryBackoff.Delay(try)), time.Duration(0)
		if failed.kind == Silent || failed.kind == Runaway {
			costly++
			lasts = time.Since(began) // a try that the deadline ends would hide the cause
		}
		if !failed.kind.Transient() || try == tries || costly == maxCostly || wait > maxWait || !hasTime(ctx, wait+lasts) {
			return result, &Error{Kind: failed.kind, Status: failed.status, Detail: oneLine(failed.words, key)}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// retryBackoff waits half a second, give or take a quarter of that, and doubles.
var retryBackoff = backoff.Policy{First: 625 * time.Millisecond, Max: maxWait, Jitter: 0.4}

func hasTime(ctx context.Context, needed time.Duration) bool {
	deadline, bounded := ctx.Deadline()
	return !bounded || needed < time.Until(deadline)
}

// try sends the request once, and reads the reply into d. Afresh says that the thoughts in its history were left out.
func (c *Client) try(ctx context.Context, r Request, x *exchange, d *draft, view *preview, afresh bool) (Reply, *failure) {
	ctx, watch := newWatchdog(ctx, c.cfg.FirstToken, c.cfg.Silence)
	defer watch.stop()
	err := c.protocol.send(context.WithValue(ctx, exchangeKey{}, x), c)
	x.abandoned = ctx.Err() != nil
	switch {
	case errors.Is(err, openai.ErrChatCompletionInvalidModel):
		return Reply{}, &failure{kind: NotFound, words: c.cfg.Model + " is not a chat model"}
	case x.response == nil:
		return Reply{}, broken(cmp.Or(context.Cause(ctx), err))
	}
	defer x.response.Body.Close()
	if err != nil || x.response.StatusCode >= http.StatusBadRequest {
		return Reply{}, c.explain(faultIn(x.refusal), x.response)
	}

	view.restart()
	spent := func() Reply { return Reply{Entry: store.Entry{Usage: d.used(c.dialect)}} }
	if err := d.read(c.protocol, x.response.Body, watch, view); err != nil {
		reported, ok := errors.AsType[*fault](err)
		if d.refused = ok || errors.Is(err, errWebPage); ok {
			return spent(), c.explain(reported, x.response)
		}
		failed := broken(cmp.Or(context.Cause(ctx), err))
		if failed.status = x.response.StatusCode; failed.kind == Unreachable || failed.kind == BadTLS {
			failed.kind = Cut // it was reached
		}
		return spent(), failed
	}
	if limit := c.maxTokens(r); c.cfg.API == Responses && limit > 0 && d.used(c.dialect).Output == limit {
		d.truncated = true // llama.cpp calls such a response completed
	}
	content := d.parts()
	c.thinksUntagged.Store(content.untagged)
	view.set(content.answer)
	reply := d.reply(content, c.dialect, afresh)
	reply.Model = c.author
	switch {
	case len(reply.Calls) > maxCalls:
		return spent(), broken(errTooManyCalls)
	case len(d.calls) > 0 || d.truncated: // beside a parsed call, broken markup is what the server's parser has left over
	case content.badCall, reply.Text == "" && len(reply.Calls) == 0 && d.meantToCall(content):
		return spent(), &failure{kind: BadCall, status: x.response.StatusCode, words: "the model wrote a tool call in a form that cannot be read"}
	}
	return reply, nil
}
