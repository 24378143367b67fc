package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"magpie/store"
)

// Client talks to one model. It is safe for concurrent use.
type Client struct {
	cfg       Config
	configErr *Error // if set, every request fails with it
	protocol  protocol
	dialect   dialect
	extra     extraCaps
	// author marks this model's entries. It includes the server and the protocol, since
	// two providers of one model do not accept each other's opaque fields.
	author string

	// What the client has learned from the server's replies and errors.
	thinksUntagged atomic.Bool              // the last reply's reasoning had no opening tag
	needsReasoning atomic.Bool              // as in dialect, for a gateway to such a provider
	renamedCap     atomic.Bool              // the cap is named max_completion_tokens
	lowCap         atomic.Bool              // the usual cap is too large
	probed         atomic.Pointer[expiring] // the window that the last probe found, or 0
	rate           atomic.Pointer[expiring] // the account's tokens per minute
}

// New returns a client. If cfg is invalid, each request fails with the reason.
func New(cfg Config) *Client {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	cfg.BaseURL = strings.TrimRight(cfg.BaseURL, "/")
	cfg.HTTP = new(*cmp.Or(cfg.HTTP, http.DefaultClient))
	if cfg.Local {
		cfg.Silence = cmp.Or(cfg.Silence, localIdleLimit)
	}
	cfg.Silence = cmp.Or(cfg.Silence, idleLimit)
	c := &Client{cfg: cfg}
	c.probed.Store(new(expiring))
	c.rate.Store(new(expiring))
	_ = json.Unmarshal(cfg.Extra, &c.extra) // the provider will report a field of the wrong type
	switch cfg.API {
	case Anthropic:
		c.protocol = protocol{"/messages", encodeMessages, addMessagesEvent}
		c.cfg.BaseURL = strings.TrimSuffix(cfg.BaseURL, "/v1") + "/v1" // providers document it with or without /v1
		c.cfg.HTTP.CheckRedirect = stayOnHost
	case Responses:
		c.protocol = protocol{"/responses", encodeResponses, addResponsesEvent}
	default:
		c.protocol, c.cfg.API = protocol{"/chat/completions", encodeChat, addChatChunk}, Chat
	}
	base, err := url.Parse(cfg.BaseURL)
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		c.configErr = &Error{Kind: NotFound, Detail: "the base URL must look like https://host/v1"}
	case strings.ContainsFunc(cfg.APIKey, unicode.IsControl):
		c.configErr = &Error{Kind: BadKey, Detail: "the API key holds a line break or control character: copy it again"}
	case len(cfg.Extra) > 0 && !isObject(string(cfg.Extra)):
		c.configErr = &Error{Kind: Invalid, Detail: "the extra fields must be a JSON object"}
	default:
		c.dialect = dialectOf(base.Hostname())
		c.author = cfg.Model + "@" + base.Host
		if c.cfg.API != Chat {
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
// With an error, the reply holds at most the usage of the last try.
// It retries what is Transient, but gives up at once rather than wait past ctx's deadline,
// which leaves the caller time for another model.
func (c *Client) Complete(ctx context.Context, r Request) (Reply, error) {
	view := &preview{show: r.OnText, untagged: c.thinksUntagged.Load()}
	original := r
	var body []byte
	try := func(maxTokens int) (Reply, Bill, *Error) {
		var err error
		r.MaxTokens = cmp.Or(maxTokens, original.MaxTokens)
		if body, err = c.encode(r); err != nil {
			return Reply{}, Bill{}, &Error{Kind: Invalid, Detail: "a tool's schema is not valid JSON", free: true}
		}
		return c.try(ctx, r, body, view)
	}
	reply, err := retry(ctx, c, maxTries, c.quote(original), try)
	refusal, refused := errors.AsType[*Error](err)
	if !refused || body == nil {
		return reply, err
	}
	// Try once more if the request would now differ, because of what learn has noted or because the thoughts are left out.
	r.dropThoughts = refusesThoughts(refusal)
	if r.dropThoughts || refusal.Kind == Invalid || refusal.Kind == OverRate && r.Tokens()+c.maxTokens(r) <= c.Window() {
		if changed, _ := c.encode(r); !bytes.Equal(changed, body) {
			return retry(ctx, c, maxTries, c.quote(original), try)
		}
	}
	return reply, err
}

func (c *Client) encode(r Request) ([]byte, error) {
	return c.protocol.encode(c, r, c.history(r))
}

// try sends a request, encoded as body, once.
func (c *Client) try(ctx context.Context, r Request, body []byte, view *preview) (Reply, Bill, *Error) {
	began, d := time.Now(), &draft{tools: r.toolNames(), dialect: c.dialect}
	reply, failed := Reply{}, c.stream(ctx, body, d, view)
	if failed == nil {
		reply, failed = c.reply(r, d, view)
	}
	if failed != nil {
		c.learn(failed, r)
		reply = Reply{Entry: store.Entry{Usage: d.used()}}
	}
	return reply, d.bill(failed, time.Since(began), r.MaxTokens), failed
}

// stream posts a body and reads the response into d.
func (c *Client) stream(ctx context.Context, body []byte, d *draft, view *preview) *Error {
	ctx, watch := newWatchdog(ctx, c.cfg.FirstToken, c.cfg.Silence)
	defer watch.stop()
	request, err := c.newRequest(ctx, c.cfg.BaseURL+c.protocol.path, body)
	if err != nil {
		return toError(ctx, err)
	}
	if c.cfg.API == Chat {
		request.Header.Set("Accept", "text/event-stream")
	}
	response, failed := c.send(request)
	if failed != nil {
		return failed
	}
	defer response.Body.Close()

	view.due = 0 // this try starts with no content
	d.status = response.StatusCode
	if err = d.read(c.protocol, response.Body, watch, view); err == nil {
		return nil
	}
	reported, isReported := errors.AsType[*providerError](err)
	if isReported {
		failed = c.responseError(reported, response)
	} else if failed = toError(ctx, err); failed.Kind == Unreachable || failed.Kind == BadTLS {
		failed.Kind = Cut // the server was reached, so the connection broke later
	}
	failed.Status = response.StatusCode
	failed.free = (isReported || errors.Is(err, errWebPage)) && d.size+d.skipped == 0 && d.used() == store.Usage{}
	return failed
}

// reply turns a finished draft into the reply to r, unless its tool calls are unusable.
func (c *Client) reply(r Request, d *draft, view *preview) (Reply, *Error) {
	if limit := c.maxTokens(r); c.cfg.API == Responses && limit > 0 && d.used().Output == limit {
		d.truncated = true // llama.cpp calls such a response completed
	}
	content := d.parts()
	c.thinksUntagged.Store(content.untagged)
	view.set(content.answer)
	entry := d.entry(content, r.dropThoughts)
	entry.Model = c.author
	switch {
	case len(entry.Calls) > maxCalls:
		return Reply{}, new(*errTooManyCalls)
	case len(d.calls) > 0 || d.truncated: // broken markup beside a parsed call is only a leftover of the server's parser
	case content.badCall, entry.Text == "" && len(entry.Calls) == 0 && d.meantToCall(content):
		return Reply{}, &Error{Kind: BadCall, Status: d.status, Detail: "the model wrote a tool call in a form that cannot be read"}
	}
	return Reply{Entry: entry, Truncated: d.truncated}, nil
}

// learn notes what a refusal says about the account or the server, so that later requests avoid it.
func (c *Client) learn(failed *Error, r Request) {
	if failed.Kind == RateLimited && 0 < failed.rate && failed.rate < r.Tokens() {
		failed.Kind = OverRate // Anthropic and Gemini word it like a temporary limit
	}
	switch words := failed.Detail; {
	case failed.Kind == OverRate:
		c.rate.Store(&expiring{cmp.Or(failed.rate, max(r.Tokens()*3/4, MinWindow)), time.Now().Add(rateMemory)})
	case failed.Kind != Invalid:
	case mentions(words, "reasoning_content") && mentions(words, "passed back", "missing"):
		c.needsReasoning.Store(true)
	case c.maxTokens(r) == 0:
	case mentions(words, "max_completion_tokens") && mentions(words, "instead", "unsupported", "not supported"):
		c.renamedCap.Store(true)
	case c.maxTokens(r) > lowOutput && mentions(words, "max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "maxoutputtokens"):
		c.lowCap.Store(true)
	}
}

// refusesThoughts reports whether a request may have failed because of the thoughts in its history. Their signatures cover
// the account and everything before them, so a summary, a new prompt or a new key can make them invalid.
func refusesThoughts(failed *Error) bool {
	return (failed.Kind == Invalid || failed.Kind == NotFound) && mentions(failed.Detail, "thinking", "signature", "reasoning", "encrypted", "'rs_")
}
