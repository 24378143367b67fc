package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// failure is how one try ended.
type failure struct {
	kind       Kind
	status     int
	words      string // may hold the key
	retryAfter time.Duration
	rate       int // the account's tokens per minute, if the provider has named them
}

// broken describes a try that ended with no word from the provider.
func broken(err error) *failure {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the URL may hold a secret
	}
	return &failure{kind: kindOf(err), words: err.Error()}
}

func kindOf(err error) Kind {
	_, ofDNS := errors.AsType[*net.DNSError](err)
	operation, ofSocket := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errSilent):
		return Silent
	case errors.Is(err, errTooLarge), errors.Is(err, errTooManyCalls):
		return Runaway
	case errors.Is(err, errGarbled):
		return Garbled
	case errors.Is(err, errWebPage), errors.Is(err, errRedirected):
		return NotFound
	case ofDNS:
		return NoHost
	case errors.Is(err, http.ErrSchemeMismatch), strings.Contains(err.Error(), "tls: "): // few of these have a type
		return BadTLS
	case errors.Is(err, errCut), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF),
		ofSocket && operation.Op != "dial" && operation.Op != "proxyconnect":
		return Cut
	}
	return Unreachable
}

// explain describes a try that the provider refused or gave up on.
func (c *Client) explain(f *fault, response *http.Response) *failure {
	wait, asked := retryAfter(response.Header)
	status := response.StatusCode
	if f.refusesImages() { // some servers say so with a 404 or a 500
		return &failure{kind: Invalid, status: status, words: NoImages + ": " + f.message}
	}
	return &failure{
		kind:       cmp.Or(f.kind, f.classify(status, asked, c.dialect)),
		status:     status,
		words:      cmp.Or(f.message, f.code, http.StatusText(status)),
		retryAfter: max(wait, f.delay()),
		rate:       f.rate(),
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
	statedDelay = pattern(`(?:"retrydelay":\s*"|(?:retry|try again) in )((?:[\d.]+(?:ms|h|m|s))+)\b`)
	// The forms are OpenAI's, Groq's and Moonshot's; Anthropic's; and Gemini's.
	statedRate = pattern(`(?s)(?:\bi?tpm\b|input_token_count).{0,40}?limit:? (\d[\d,]*)|(\d[\d,]*) (?:input )?tokens per minute|inputtokens\w*perminute.*?"quotavalue":\s*"(\d+)`)
)

// delay is the wait that the body asks for, or 0.
func (f *fault) delay() (wait time.Duration) {
	for _, match := range statedDelay().FindAllStringSubmatch(f.text(), -1) {
		stated, _ := time.ParseDuration(match[1])
		wait = max(wait, stated)
	}
	return wait
}

// rate is the limit on tokens per minute that the body names, or 0.
func (f *fault) rate() (tokens int) {
	if match := statedRate().FindStringSubmatch(f.text()); match != nil {
		tokens, _ = strconv.Atoi(strings.ReplaceAll(strings.Join(match[1:], ""), ",", ""))
	}
	return tokens
}

// trouble is the fields in which a body or a chunk reports an error, whatever its HTTP status.
type trouble struct {
	Error json.RawMessage `json:"error,omitempty"` // an object or a string
	Base  struct {
		Code    int    `json:"status_code"`
		Message string `json:"status_msg"`
	} `json:"base_resp"` // MiniMax
}

func (t trouble) reported() bool {
	return t.Base.Code != 0 || !slices.Contains([]string{"", "{}", "false"}, textOf(t.Error))
}

// fault is an error as a provider reports it.
type fault struct {
	code, message string
	more          string // its type and other particulars
	kind          Kind   // if it needs no classifying
}

func (f *fault) Error() string { return f.message }

// faultIn reads an error body. It takes only known fields, since others may echo what a person wrote.
func faultIn(body []byte) *fault {
	body = bytes.TrimSpace(body)
	if !json.Valid(body) {
		if bytes.HasPrefix(body, []byte("<")) { // a proxy's page says no more than its status
			return &fault{}
		}
		return &fault{message: string(body)}
	}
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 { // Gemini
		body = list[0]
	}
	var outer trouble
	_ = json.Unmarshal(body, &outer) // here and below, what fits is enough
	if outer.Base.Code != 0 {
		return &fault{code: strconv.Itoa(outer.Base.Code), message: outer.Base.Message}
	}
	if bytes.HasPrefix(outer.Error, []byte("{")) {
		body, outer.Error = outer.Error, nil
	}
	var e struct {
		Code, Type, Message, Msg, Details loose
		Detail                            string
		Metadata                          struct{ Raw loose } // OpenRouter: what the provider behind it said
	}
	_ = json.Unmarshal(body, &e)
	return &fault{
		code:    string(e.Code),
		message: cmp.Or(string(e.Message), string(e.Msg), e.Detail, textOf(outer.Error)),
		more:    string(e.Type + " " + e.Details + " " + e.Metadata.Raw),
	}
}

func (f *fault) text() string { return strings.ToLower(f.code + " " + f.message + " " + f.more) }

// says reports whether the fault holds any of the phrases, which are in lower case.
func (f *fault) says(phrases ...string) bool {
	text := f.text()
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (f *fault) refusesImages() bool {
	return f.says("image_url is only supported", "unknown variant `image_url`", "not a multimodal model",
		"support image input", "not support images", "not support vision", "not support multimodal",
		"image input is not supported", "image input not supported", "required for image input", "不支持图片输入")
}

// classify goes by words and codes before the status, which providers use loosely.
// Codes from 1100 to 1399 are GLM's; the other four-digit ones are MiniMax's.
func (f *fault) classify(status int, askedToWait bool, d dialect) Kind {
	says := f.says
	coded := func(codes ...string) bool {
		return slices.ContainsFunc(codes, func(code string) bool { return f.code == code || strings.HasSuffix(f.message, "("+code+")") })
	}
	if n, _ := strconv.Atoi(f.code); status < 400 && 400 <= n && n < 600 {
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
		status == http.StatusRequestEntityTooLarge && f.rate() > 0:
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

// oneLine makes a provider's words fit to show: one short line, without any word that gives part of the key away.
func oneLine(words, key string) string {
	const maxRunes = 200
	inKey := func(r rune) bool { return '!' <= r && r <= '~' }
	var line []rune
	for words != "" && len(line) <= maxRunes {
		if rest := strings.TrimLeftFunc(words, inKey); rest != words {
			word := words[:len(words)-len(rest)]
			if reveals(word, key) {
				word = "[redacted]"
			}
			line = append(line, []rune(word)...)
			words = rest
			continue
		}
		r, size := utf8.DecodeRuneInString(words)
		words = words[size:]
		if unicode.IsPrint(r) && r != ' ' {
			line = append(line, r)
		} else if len(line) > 0 && line[len(line)-1] != ' ' {
			line = append(line, ' ')
		}
	}
	if len(line) > maxRunes {
		line = append(line[:maxRunes-1], '…')
	}
	return strings.TrimSpace(string(line))
}

// reveals reports whether word holds a stretch of the key, or one of its ends, which providers quote around a mask.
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
