package qq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"magpie/channels"
)

const maxResponse = 1 << 20

// number is an integer that QQ writes with or without quotes.
type number int64

func (n *number) UnmarshalJSON(data []byte) error {
	digits := strings.Trim(string(data), `"`)
	if digits == "" || digits == "null" {
		return nil
	}
	value, err := strconv.ParseInt(digits, 10, 64)
	*n = number(value)
	return err
}

// body is a request's content. The zero value is none.
type body struct {
	contentType string
	data        []byte
}

// jsonBody encodes a struct of strings, numbers and bytes, which cannot fail.
func jsonBody(value any) body {
	data, _ := json.Marshal(value)
	return body{"application/json", data}
}

type request struct {
	method, url string
	body        body
	token       string // "" sends no authorization
	secret      string // redacted if the response echoes it; the default is the token
}

// call makes an API call. If the token has expired, it retries once with a new one. Answer may be nil.
func (a *Adapter) call(ctx context.Context, method, path string, content body, answer any) error {
	token, err := a.tokens.get(ctx, "")
	if err != nil {
		return err
	}
	r := request{method: method, url: a.cfg.APIURL + path, body: content, token: token}
	if err := r.exchange(ctx, a.env.HTTP, answer); remedyFor(err) != renewToken {
		return err
	}
	if r.token, err = a.tokens.get(ctx, token); err != nil {
		return err
	}
	return r.exchange(ctx, a.env.HTTP, answer)
}

func (a *Adapter) post(ctx context.Context, path string, content, answer any) error {
	return a.call(ctx, http.MethodPost, path, jsonBody(content), answer)
}

// exchange sends the request and decodes the response. An error response becomes a *channels.Failure.
func (r request) exchange(ctx context.Context, client *http.Client, answer any) error {
	got, err := r.do(ctx, client)
	if err != nil {
		return err
	}
	var reply errorBody
	err = json.Unmarshal(got.Body, &reply)
	typeErr, _ := errors.AsType[*json.UnmarshalTypeError](err) // in a guild, "message" can be an object
	unreadable := len(got.Body) > 0 && err != nil && (typeErr == nil || typeErr.Field != "message")
	if !succeeded(got) || reply.Code != 0 || reply.ErrCode != 0 {
		if secret := cmp.Or(r.secret, r.token); secret != "" {
			reply.Message = strings.ReplaceAll(reply.Message, secret, "[redacted]")
		}
		seconds, _ := strconv.ParseUint(got.Header.Get("Retry-After"), 10, 16) // zero if absent
		return reply.failure(got.Status, time.Duration(seconds)*time.Second)
	}
	if unreadable || answer != nil && json.Unmarshal(got.Body, answer) != nil {
		return errors.New("the answer is not that of QQ's API: check api_url, token_url and the proxy")
	}
	return nil
}

func succeeded(r channels.Response) bool { return r.Status/100 == 2 }

// do sends the request. Its errors leave out the URL, which may be signed.
func (r request) do(ctx context.Context, client *http.Client) (channels.Response, error) {
	out, err := http.NewRequestWithContext(ctx, r.method, r.url, bytes.NewReader(r.body.data))
	if err != nil {
		return channels.Response{}, fmt.Errorf("the address for QQ is not valid: %w", channels.WithoutURL(err))
	}
	if r.body.contentType != "" {
		out.Header.Set("Content-Type", r.body.contentType)
	}
	if r.token != "" {
		out.Header.Set("Authorization", authorization(r.token))
	}
	got, err := channels.Call(client, out, 0, maxResponse)
	if err != nil {
		return got, fmt.Errorf("reaching QQ: %w", err)
	}
	return got, nil
}

func authorization(token string) string { return "QQBot " + token }

// renewAt is how long before its end a token is renewed. QQ issues a new one only in the last minute.
const renewAt = 50 * time.Second

// tokens caches and renews one bot's access token.
type tokens struct {
	cfg Config
	env channels.Env

	// lock guards the rest and is held during a renewal. Unlike with a mutex, a waiter can give up.
	lock  *semaphore.Weighted
	value string
	ends  time.Time
}

// get returns a valid token. Expired is a token that QQ has refused, or "".
// However many callers report the same one, it is renewed only once.
func (t *tokens) get(ctx context.Context, expired string) (string, error) {
	if err := t.lock.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer t.lock.Release(1)
	if t.value == expired {
		t.ends = time.Time{}
	}
	if time.Until(t.ends) > renewAt {
		return t.value, nil
	}
	// If the renewal fails, the old token is used until it expires.
	if err := t.renew(ctx); err != nil && time.Until(t.ends) <= 0 {
		return "", err
	}
	return t.value, nil
}

func (t *tokens) renew(ctx context.Context) error {
	credentials := struct {
		AppID  string `json:"appId"`
		Secret string `json:"clientSecret"`
	}{t.cfg.AppID, t.cfg.Secret}
	var answer struct {
		Token   string `json:"access_token"`
		Seconds number `json:"expires_in"`
	}
	asked := time.Now()
	err := request{
		method: http.MethodPost, url: t.cfg.TokenURL + "/app/getAppAccessToken",
		body: jsonBody(credentials), secret: t.cfg.Secret,
	}.exchange(ctx, t.env.HTTP, &answer)
	if err != nil {
		// Whatever the refusal, it is about the account, so the letter must wait and not be given up.
		if channels.Permanent(err) {
			return channels.Fail(channels.Unauthorized, "no access token: check app_id, secret and token_url: %w", err)
		}
		return fmt.Errorf("getting an access token: %w", err)
	}
	if answer.Token == "" || answer.Seconds <= 0 {
		return errors.New("QQ's answer holds no access token: check token_url")
	}
	t.env.Secret(answer.Token)
	t.value, t.ends = answer.Token, asked.Add(time.Duration(answer.Seconds)*time.Second)
	return nil
}

// remedy is what the adapter itself can do about a refusal, before it reports a failure.
type remedy int

const (
	none         remedy = iota
	renewToken          // repeat the request with a new token
	countAsSent         // QQ has the message
	citeAnother         // the cited message allows no more replies
	defuseLinks         // send the text with its links broken
	sendAsFile          // send the image or the speech as an ordinary file
	dropKeyboard        // send the text without its buttons, and the next ones too
	dropMarkdown        // send the text plain, and the next ones too
	simplify            // the cause is unknown: try the plainest form
)

// errorBody is the body of an error response. Its two codes can differ, and it can come with HTTP 200.
type errorBody struct {
	Code    number `json:"code"`
	ErrCode number `json:"err_code"`
	Message string `json:"message"`
}

// meaning is what an error code or an HTTP status means, and how to handle it.
type meaning struct {
	kind   channels.FailureKind
	remedy remedy
	after  time.Duration
	text   string
}

// refusal is the error inside a Failure that QQ's API caused.
type refusal struct {
	remedy remedy
	text   string
}

func (r *refusal) Error() string { return r.text }

func remedyFor(err error) remedy {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.remedy
	}
	return none
}

// arrived reports whether QQ has a message, given the error from sending it.
func arrived(err error) bool { return err == nil || remedyFor(err) == countAsSent }

// unexplained reports whether QQ has refused a part for an unknown reason. QQ responds to some
// bad requests with HTTP 500, so that counts too if the part has been tried before.
func unexplained(err error, part channels.Part) bool {
	return remedyFor(err) == simplify && (part.Retry || channels.Permanent(err))
}

func (c errorBody) failure(status int, retryAfter time.Duration) *channels.Failure {
	code := cmp.Or(c.Code, c.ErrCode)
	m := cmp.Or(meaningOfCode(c.Code), meaningOfCode(c.ErrCode))
	if m == (meaning{}) {
		m = meaningOfStatus(status)
		if code != 0 && status >= http.StatusInternalServerError {
			m.remedy = simplify
		}
	}
	if status == http.StatusTooManyRequests && m.kind == channels.Transient {
		m = meaningOfStatus(status)
	}
	detail := fmt.Sprint("HTTP ", status)
	if code != 0 {
		detail = fmt.Sprint("code ", code)
	}
	if c.Message != "" {
		detail += fmt.Sprintf(", %.200q", c.Message)
	}
	return &channels.Failure{Kind: m.kind, After: max(m.after, retryAfter), Reason: c.Message, Err: &refusal{m.remedy, m.text + " (" + detail + ")"}}
}

// meaningOfCode returns the zero meaning for a code that it does not know.
func meaningOfCode(code number) meaning {
	switch code {
	// The account.
	case 100016:
		return meaning{kind: channels.Unauthorized,
			text: "QQ refused the app_id or the secret: copy both from the bot's development settings at q.qq.com, and restart"}
	case 11244:
		return meaningOfStatus(http.StatusUnauthorized)
	case 11298:
		return meaning{kind: channels.Unauthorized,
			text: "QQ refused this server's address: add its public IP to the allow list in the bot's development settings at q.qq.com"}
	case 100001, 100017:
		return meaningOfStatus(http.StatusTooManyRequests)
	case 50001, 50002, 50055001, 50055002, 40054006:
		return meaningOfStatus(http.StatusServiceUnavailable)

	// The right to send.
	case 40054005:
		return meaning{remedy: countAsSent, text: "QQ already has the message"}
	case 304023, 304024:
		return meaning{remedy: countAsSent, text: "QQ is reviewing the message"}
	case 40034128, 40034005, 40034031, 304103, 304027, 40034024, 40034025, 40034026, 40034027:
		return meaning{kind: channels.Held, remedy: citeAnother, text: "QQ allows no more replies until the chat writes again"}
	case 40034102, 40034105, 40054013:
		return meaning{kind: channels.Held,
			text: "the chat takes only replies: its user or the group's owner can allow active messages in the bot's settings in QQ"}
	case 40034100, 22009:
		return meaning{kind: channels.Held, after: time.Minute, text: "QQ's quota of messages is used up for now"}
	case 40054002, 850018:
		return meaning{kind: channels.Held, after: 10 * time.Minute, text: "the bot is muted in this chat: an admin of the group can unmute it"}
	case 40054016:
		return meaning{kind: channels.Held, after: time.Minute, text: "QQ sees the bot as offline: check its connection, and its status at q.qq.com"}
	case 40034101, 40054003, 40054004:
		return meaning{kind: channels.Refused, text: "the bot is not a member of the group or a friend of the user: add it again in QQ"}

	// The text.
	case 40034011, 40034124, 40034127, 304036, 50055, 50056:
		return meaning{kind: channels.BadMarkup, text: "QQ refused the Markdown"}
	case 40034012:
		return meaning{kind: channels.BadMarkup, remedy: dropMarkdown, text: "QQ does not let this bot send Markdown"}
	case 304037, 305007, 40034029:
		return meaning{kind: channels.BadMarkup, remedy: dropKeyboard, text: "QQ refused the keyboard"}
	case 40034028, 40054010, 304003:
		return meaning{kind: channels.BadMarkup, remedy: defuseLinks, text: "QQ refused a link in the message"}
	case 40054007, 40054018:
		return meaning{kind: channels.TooLong, text: "the message is too long for QQ"}
	case 40034006: // also for harmless text that looks like a link in Markdown
		return meaning{kind: channels.BadMarkup, remedy: defuseLinks, text: "QQ's content filter refused the message"}

	// The file.
	case 40093001, 850026, 850027, 40034004, 304080:
		return meaning{kind: channels.Transient, text: "the file's transfer to QQ failed"}
	case 850019:
		return meaning{kind: channels.Rejected, remedy: sendAsFile, text: "QQ does not take this format of file"}
	case 850031:
		return meaningOfStatus(http.StatusRequestEntityTooLarge)
	case 40093002:
		return meaning{kind: channels.Rejected, text: "the bot has sent as many files as QQ allows in a day: ask again tomorrow"}
	}
	return meaning{}
}

func meaningOfStatus(status int) meaning {
	switch {
	case status == http.StatusCreated, status == http.StatusAccepted: // which come with an error's body
		return meaning{remedy: countAsSent, text: "QQ will carry out the request later"}
	case status == http.StatusUnauthorized:
		return meaning{kind: channels.Unauthorized, remedy: renewToken,
			text: "QQ refused the access token: check api_url, token_url and the bot's status at q.qq.com"}
	case status == http.StatusTooManyRequests:
		return meaning{kind: channels.Throttled, text: "QQ is limiting the bot's requests"}
	case status == http.StatusRequestEntityTooLarge:
		return meaning{kind: channels.TooLarge, remedy: sendAsFile, text: "the file is too large for QQ"}
	case status == http.StatusForbidden, status == http.StatusNotFound:
		return meaning{kind: channels.Refused, remedy: simplify, text: "QQ denied the bot access: check api_url, and the bot's permissions at q.qq.com"}
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return meaning{kind: channels.Transient, text: "QQ is busy or failing"}
	default:
		return meaning{kind: channels.Rejected, remedy: simplify, text: "QQ refused the request"}
	}
}
