package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"magpie/internal/charset"
	"magpie/internal/lazyregexp"
)

// Kind says why a request failed, and so what can be done about it.
type Kind string

// The kinds of failure.
const (
	Unreachable Kind = "cannot be reached" // no connection
	NoHost      Kind = "host not found"    // by DNS
	BadTLS      Kind = "TLS failed"        // such as for an untrusted certificate
	Unavailable Kind = "server error"      // the server is overloaded or has failed
	RateLimited Kind = "rate limit"        // too many requests or tokens for now
	Silent      Kind = "timed out"         // the server took the request and fell silent
	Cut         Kind = "connection lost"   // before the reply was whole
	Garbled     Kind = "unreadable reply"  // not in the protocol's format
	Runaway     Kind = "oversize reply"

	BadKey      Kind = "key refused"       // the API key is wrong or lacks the right
	NoCredit    Kind = "out of credit"     // the balance or the plan's quota is spent
	NotFound    Kind = "not found"         // the model's name or the base URL is wrong
	SmallWindow Kind = "window too small"  // for even the system prompt and the tools
	Overflow    Kind = "context overflow"  // the request does not fit the window
	OverRate    Kind = "request too large" // by itself it exceeds the account's tokens per minute
	Filtered    Kind = "blocked by filter" // the provider's content filter refused the request or the reply
	BadCall     Kind = "unreadable call"   // the model tried to call a tool, and may do better if it is told
	Invalid     Kind = "request refused"   // any other refusal
)

// Transient reports whether the same request may work later. A Client has retried it already.
func (k Kind) Transient() bool {
	return slices.Contains([]Kind{Unreachable, NoHost, Unavailable, RateLimited, Silent, Cut, Garbled, Runaway}, k)
}

// noImages starts the Detail of the Invalid error that is returned when a model without vision is sent a picture.
const noImages = "the model takes no images, so set its vision to false"

// Error is a failed request. A Client returns it as a pointer.
type Error struct {
	Kind   Kind
	Status int    // of the HTTP response; 0 if none came
	Detail string // the provider's own words: one short line, without the key or any part of it

	// These are set only on the error of a single try, whose Detail may still hold the key. retry returns a clean copy.
	retryAfter time.Duration
	rate       int  // the account's tokens per minute, if the provider has named them
	free       bool // the provider cannot have processed the request, so it costs nothing
}

func (e *Error) Error() string {
	text := "model: " + string(e.Kind)
	if e.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", e.Status)
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}

// These are shared, so they are copied before they are returned.
var (
	errSilent       = &Error{Kind: Silent, Detail: "the server fell silent"}
	errCut          = &Error{Kind: Cut, Detail: "the reply was cut off"}
	errGarbled      = &Error{Kind: Garbled, Detail: "the reply is not in the format of the model's api"}
	errTooLarge     = &Error{Kind: Runaway, Detail: "the reply is too large"}
	errTooManyCalls = &Error{Kind: Runaway, Detail: fmt.Sprintf("the reply has more than %d tool calls", maxCalls)}
	errWebPage      = &Error{Kind: NotFound, Detail: "the server answered with a web page: check the base URL"}
	errRedirected   = &Error{Kind: NotFound, Detail: "the server redirects elsewhere: check the base URL"}
)

// toError returns a copy of the Error in err, or else describes the network's error or the reason why ctx ended.
func toError(ctx context.Context, err error) *Error {
	if known, ok := errors.AsType[*Error](errors.Join(err, context.Cause(ctx))); ok {
		return new(*known)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the URL may hold a secret
	}
	_, isDNS := errors.AsType[*net.DNSError](err)
	operation, isSocket := errors.AsType[*net.OpError](err)
	kind := Unreachable
	switch {
	case isDNS:
		kind = NoHost
	case errors.Is(err, http.ErrSchemeMismatch), strings.Contains(err.Error(), "tls: "): // few of these have a type
		kind = BadTLS
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), isSocket && operation.Op != "dial" && operation.Op != "proxyconnect":
		kind = Cut
	}
	return &Error{Kind: kind, Detail: err.Error()}
}

// responseError classifies an error that the provider has reported in a response.
func (c *Client) responseError(p *providerError, response *http.Response) *Error {
	wait, asked := retryAfter(response.Header)
	status := response.StatusCode
	if p.refusesImages() { // some servers say so with a 404 or a 500
		return &Error{Kind: Invalid, Status: status, Detail: noImages + ": " + p.message}
	}
	return &Error{
		Kind:       cmp.Or(p.kind, p.classify(status, asked, c.dialect)),
		Status:     status,
		Detail:     cmp.Or(p.message, p.code, http.StatusText(status)),
		retryAfter: max(wait, p.delay()),
		rate:       p.rate(),
	}
}

// retryAfter reads the header in either form: seconds or a date.
func retryAfter(header http.Header) (time.Duration, bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, 1e6) * float64(time.Second)), true
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at), true
	}
	return 0, false
}

var (
	statedDelay = lazyregexp.New(`(?:"retrydelay":\s*"|(?:retry|try again) in )((?:[\d.]+(?:ms|h|m|s))+)\b`)
	// The forms are OpenAI's, Groq's and Moonshot's; Anthropic's; and Gemini's.
	statedRate = lazyregexp.New(`(?s)(?:\bi?tpm\b|input_token_count).{0,40}?limit:? (\d[\d,]*)|(\d[\d,]*) (?:input )?tokens per minute|inputtokens\w*perminute.*?"quotavalue":\s*"(\d+)`)
)

// delay is the wait that the body asks for, or 0.
func (p *providerError) delay() (wait time.Duration) {
	for _, match := range statedDelay().FindAllStringSubmatch(p.text(), -1) {
		stated, _ := time.ParseDuration(match[1])
		wait = max(wait, stated)
	}
	return wait
}

// rate is the limit on tokens per minute that the body names, or 0.
func (p *providerError) rate() (tokens int) {
	if match := statedRate().FindStringSubmatch(p.text()); match != nil {
		tokens, _ = strconv.Atoi(strings.ReplaceAll(strings.Join(match[1:], ""), ",", ""))
	}
	return tokens
}

// errorFields holds the fields in which a body or a chunk reports an error, whatever its HTTP status.
type errorFields struct {
	Error json.RawMessage `json:"error,omitempty"` // an object or a string
	Base  struct {
		Code    int    `json:"status_code"`
		Message string `json:"status_msg"`
	} `json:"base_resp"` // MiniMax
}

func (f errorFields) reported() bool {
	return f.Base.Code != 0 || !slices.Contains([]string{"", "{}", "false"}, textOf(f.Error))
}

// providerError is an error as a provider reports it.
type providerError struct {
	code, message string
	more          string // its type and other details
	kind          Kind   // set if it is already known
}

func (p *providerError) Error() string { return p.message }

// parseError reads an error body. It takes only known fields, since others may echo what a person wrote.
func parseError(body []byte) *providerError {
	body = bytes.TrimSpace(body)
	if !json.Valid(body) {
		if bytes.HasPrefix(body, []byte("<")) { // a proxy's page says no more than its status
			return &providerError{}
		}
		return &providerError{message: string(body)}
	}
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 { // Gemini
		body = list[0]
	}
	var outer errorFields
	_ = json.Unmarshal(body, &outer) // here and below, fields of another type are skipped
	if outer.Base.Code != 0 {
		return &providerError{code: strconv.Itoa(outer.Base.Code), message: outer.Base.Message}
	}
	if bytes.HasPrefix(outer.Error, []byte("{")) {
		body, outer.Error = outer.Error, nil
	}
	var e struct {
		Code, Type, Message, Msg, Details anyString
		Detail                            string
		Metadata                          struct{ Raw anyString } // OpenRouter: what the provider behind it said
	}
	_ = json.Unmarshal(body, &e)
	return &providerError{
		code:    string(e.Code),
		message: cmp.Or(string(e.Message), string(e.Msg), e.Detail, textOf(outer.Error)),
		more:    string(e.Type + " " + e.Details + " " + e.Metadata.Raw),
	}
}

func (p *providerError) text() string {
	return strings.ToLower(p.code + " " + p.message + " " + p.more)
}

// mentions reports whether a text holds any of the phrases, which are in lower case.
func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (p *providerError) refusesImages() bool {
	return mentions(p.text(), "image_url is only supported", "unknown variant `image_url`", "not a multimodal model",
		"support image input", "not support images", "not support vision", "not support multimodal",
		"image input is not supported", "image input not supported", "required for image input", "不支持图片输入")
}

// classify finds the Kind. It trusts the message and the code more than the HTTP status, which providers use loosely.
// Codes from 1100 to 1399 are GLM's; the other four-digit ones are MiniMax's.
func (p *providerError) classify(status int, askedToWait bool, d dialect) Kind {
	text := p.text()
	says := func(phrases ...string) bool { return mentions(text, phrases...) }
	coded := func(codes ...string) bool {
		return slices.ContainsFunc(codes, func(code string) bool { return p.code == code || strings.HasSuffix(p.message, "("+code+")") })
	}
	if n, _ := strconv.Atoi(p.code); status < 400 && 400 <= n && n < 600 {
		status = n // an error within a stream carries the status that it would have had
	}
	switch {
	case status == http.StatusPaymentRequired && askedToWait:
		return RateLimited
	case status == http.StatusPaymentRequired, coded("1113", "1304", "1308", "1309", "1310", "1008", "2056"),
		says("insufficient_quota") && !d.quotaIsRate,
		says("arrearage", "exceeded_current_quota_error", "credit balance is too low",
			"enforced_spend_limit_reached", "insufficient balance", "余额不足"),
		status == http.StatusTooManyRequests && says("perday"): // the name of Gemini's daily quota
		return NoCredit
	case says("request too large") && (status == http.StatusTooManyRequests || says("per min", "rate_limit")),
		status == http.StatusRequestEntityTooLarge && p.rate() > 0:
		return OverRate
	case status == http.StatusTooManyRequests && (says("overloaded") || coded("1305")):
		return Unavailable
	case status == http.StatusTooManyRequests, coded("1002", "1039", "1302", "1303"), says("rate_limit_error", "rate_limit_exceeded"):
		return RateLimited
	case says("tool_use_failed", "malformed_function_call", "error parsing tool call", "failed to parse tool call", "failed to parse input at pos"):
		return BadCall // Groq, Gemini, Ollama and llama.cpp
	case status == http.StatusRequestEntityTooLarge, coded("1261"),
		says("context_length_exceeded", "exceeds the context window", "maximum context length", "range of input length",
			"prompt too long", "prompt is too long", "exceeds max length", "exceeded model token limit",
			"context window exceeds limit", "exceeds the available context size", "exceed context limit",
			"exceed_context_size_error", "context size has been exceeded", "than the context length", "exceeds the context length",
			"model's context length", "maximum model length", "context length of only"),
		says("input token count") && says("exceeds"):
		return Overflow
	case coded("1301", "1026", "1027"),
		says("content_filter", "content_policy", "content management policy", "content exists risk", "data_inspection_failed",
			"datainspectionfailed", "inappropriate content", "considered high risk", "was flagged", "prohibited_content"):
		return Filtered
	case status == http.StatusUnauthorized, coded("1004", "2049"),
		says("invalid_api_key", "api key not valid", "api_key_invalid", "incorrect api key", "authentication_error"):
		return BadKey
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, coded("1211"),
		says("model_not_found", "model not exist", "not a valid model", "invalid model", "unknown model"):
		return NotFound
	case status == http.StatusForbidden:
		return BadKey
	case status >= 500, status == http.StatusRequestTimeout:
		return Unavailable
	case status >= 400, coded("2013"), says("invalid_request_error", "invalid_prompt"):
		return Invalid
	}
	return Unavailable
}

// keyLike matches a run of the characters that an API key may have.
var keyLike = lazyregexp.New(`[!-~]+`)

// safeLine makes a provider's message safe to show: one short line, with each word that reveals a part of the key redacted.
func safeLine(message, key string) string {
	const maxRunes = 200
	message = keyLike().ReplaceAllStringFunc(charset.Head(message, maxErrorBody), func(word string) string {
		if reveals(word, key) {
			return "[redacted]"
		}
		return word
	})
	words := strings.FieldsFunc(message, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxRunes {
		line = append(line[:maxRunes-1], '…')
	}
	return string(line)
}

// reveals reports whether word holds a part of the key, or one of its ends, which providers show around asterisks.
func reveals(word, key string) bool {
	const end, stretch = 4, 6
	if len(key) < end {
		return key != "" && strings.Trim(word, `"'.,:;()`) == key
	}
	for i := 0; i+stretch <= len(key); i++ {
		if strings.Contains(word, key[i:i+stretch]) {
			return true
		}
	}
	return strings.Contains(word, key[:end]) || strings.Contains(word, key[len(key)-end:]) || strings.Contains(word, "***")
}
