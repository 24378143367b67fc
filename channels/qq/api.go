package qq

import (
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

// call makes an API call. If the token has expired, it retries once with a new one. Answer may be nil.
func (a *Adapter) call(ctx context.Context, method, path string, body channels.Body, answer any) error {
	try := func(token string) error {
		request := channels.Request{Method: method, URL: a.cfg.APIURL + path, Body: body, Authorization: authorization(token)}
		return a.exchange(ctx, request, token, answer)
	}
	token, err := a.accessToken(ctx, "")
	if err != nil {
		return err
	}
	if err := try(token); remedyFor(err) != renewToken {
		return err
	}
	if token, err = a.accessToken(ctx, token); err != nil {
		return err
	}
	return try(token)
}

func (a *Adapter) get(ctx context.Context, path string, answer any) error {
	return a.call(ctx, http.MethodGet, path, channels.Body{}, answer)
}

func (a *Adapter) post(ctx context.Context, path string, content, answer any) error {
	return a.call(ctx, http.MethodPost, path, channels.JSONBody(content), answer)
}

// exchange sends a request and decodes the response. An error response becomes
// a *channels.Failure, from which the request's secret is redacted.
func (a *Adapter) exchange(ctx context.Context, request channels.Request, secret string, answer any) error {
	got, err := request.Do(ctx, a.env.HTTP, maxResponse)
	if err != nil {
		return fmt.Errorf("reaching QQ: %w", err)
	}
	var reply errorBody
	err = json.Unmarshal(got.Body, &reply)
	typeErr, _ := errors.AsType[*json.UnmarshalTypeError](err) // in a guild, "message" can be an object
	unreadable := len(got.Body) > 0 && err != nil && (typeErr == nil || typeErr.Field != "message")
	if !got.OK() || reply.Code != 0 || reply.ErrCode != 0 {
		if secret != "" {
			reply.Message = strings.ReplaceAll(reply.Message, secret, "[redacted]")
		}
		return reply.failure(got.Status, channels.ParseWait(got.Header.Get("Retry-After")))
	}
	if unreadable || answer != nil && json.Unmarshal(got.Body, answer) != nil {
		return errors.New("the answer is not that of QQ's API: check api_url, token_url and the proxy")
	}
	return nil
}

func authorization(token string) string { return "QQBot " + token }

// renewAt is how long before its end a token is renewed. QQ issues a new one only in the last minute.
const renewAt = 50 * time.Second

// cachedToken is the bot's access token.
type cachedToken struct {
	// lock guards the rest and is held during a renewal. Unlike with a mutex, a waiter can give up.
	lock  *semaphore.Weighted
	value string
	ends  time.Time
}

// accessToken returns a valid token. Expired is a token that QQ has refused, or "".
// However many callers report the same one, it is renewed only once.
func (a *Adapter) accessToken(ctx context.Context, expired string) (string, error) {
	t := &a.token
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
	if err := a.fetchToken(ctx); err != nil && time.Until(t.ends) <= 0 {
		return "", err
	}
	return t.value, nil
}

func (a *Adapter) fetchToken(ctx context.Context) error {
	credentials := struct {
		AppID  string `json:"appId"`
		Secret string `json:"clientSecret"`
	}{a.cfg.AppID, a.cfg.Secret}
	var answer struct {
		Token   string `json:"access_token"`
		Seconds number `json:"expires_in"`
	}
	asked := time.Now()
	request := channels.Request{Method: http.MethodPost, URL: a.cfg.TokenURL + "/app/getAppAccessToken", Body: channels.JSONBody(credentials)}
	if err := a.exchange(ctx, request, a.cfg.Secret, &answer); err != nil {
		// Whatever the refusal, it is about the account, so the outgoing message must wait and not be given up.
		if channels.Permanent(err) {
			return channels.Fail(channels.Unauthorized, "no access token: check app_id, secret and token_url: %w", err)
		}
		return fmt.Errorf("getting an access token: %w", err)
	}
	if answer.Token == "" || answer.Seconds <= 0 {
		return errors.New("QQ's answer holds no access token: check token_url")
	}
	a.env.Secret(answer.Token)
	a.token.value, a.token.ends = answer.Token, asked.Add(time.Duration(answer.Seconds)*time.Second)
	return nil
}

// remedy is what the adapter itself can do about a refusal, before it reports a failure.
type remedy int

const (
	renewToken     remedy = iota + 1 // repeat the request with a new token
	countAsSent                      // QQ has the message
	replyToAnother                   // the message being replied to allows no more replies
	breakLinks                       // send the text with its links broken
	sendAsFile                       // send the image or the speech as an ordinary file
	dropKeyboard                     // send the text without its buttons, and the next ones too
	dropMarkdown                     // send the text plain, and the next ones too
	simplify                         // the cause is unknown: try the plainest form
)

// errorBody is the body of an error response. Its two codes can differ, and it can come with HTTP 200.
type errorBody struct {
	Code    number `json:"code"`
	ErrCode number `json:"err_code"`
	Message string `json:"message"`
}

// apiError describes an error code or an HTTP status, and says how to handle it. It is the error inside a Failure that QQ's API caused.
type apiError struct {
	kind   channels.FailureKind
	remedy remedy
	after  time.Duration
	text   string
}

func (e apiError) Error() string { return e.text }

func remedyFor(err error) remedy {
	refused, _ := errors.AsType[apiError](err)
	return refused.remedy
}

// arrived reports whether QQ has a message, given the error from sending it.
func arrived(err error) bool { return err == nil || remedyFor(err) == countAsSent }

// refusedWithoutReason reports whether QQ has refused a part for an unknown reason. QQ responds to some
// bad requests with HTTP 500, so that counts too if the part has been tried before.
func refusedWithoutReason(err error, part channels.Part) bool {
	return remedyFor(err) == simplify && (part.Retry || channels.Permanent(err))
}

func (b errorBody) failure(status int, retryAfter time.Duration) *channels.Failure {
	code := cmp.Or(b.Code, b.ErrCode)
	e := cmp.Or(errorForCode(b.Code), errorForCode(b.ErrCode))
	if e == (apiError{}) {
		e = errorForStatus(status)
		if code != 0 && status >= http.StatusInternalServerError {
			e.remedy = simplify
		}
	}
	if status == http.StatusTooManyRequests && e.kind == channels.Transient {
		e = errorForStatus(status)
	}
	detail := fmt.Sprint("HTTP ", status)
	if code != 0 {
		detail = fmt.Sprint("code ", code)
	}
	if b.Message != "" {
		detail += fmt.Sprintf(", %.200q", b.Message)
	}
	e.text += " (" + detail + ")"
	return &channels.Failure{Kind: e.kind, After: max(e.after, retryAfter), Reason: b.Message, Err: e}
}

// errorForCode returns the zero value for a code that it does not know.
func errorForCode(code number) apiError {
	switch code {
	// The account.
	case 100016:
		return apiError{kind: channels.Unauthorized,
			text: "QQ refused the app_id or the secret: copy both from the bot's development settings at q.qq.com, and restart"}
	case 11244:
		return errorForStatus(http.StatusUnauthorized)
	case 11298:
		return apiError{kind: channels.Unauthorized,
			text: "QQ refused this server's address: add its public IP to the allow list in the bot's development settings at q.qq.com"}
	case 100001, 100017:
		return errorForStatus(http.StatusTooManyRequests)
	case 50001, 50002, 50055001, 50055002, 40054006:
		return errorForStatus(http.StatusServiceUnavailable)

	// The right to send.
	case 40054005:
		return apiError{remedy: countAsSent, text: "QQ already has the message"}
	case 304023, 304024:
		return apiError{remedy: countAsSent, text: "QQ is reviewing the message"}
	case 40034128, 40034005, 40034031, 304103, 304027, 40034024, 40034025, 40034026, 40034027:
		return apiError{kind: channels.Held, remedy: replyToAnother, text: "QQ allows no more replies until the chat writes again"}
	case 40034102, 40034105, 40054013:
		return apiError{kind: channels.Held,
			text: "the chat takes only replies: its user or the group's owner can allow active messages in the bot's settings in QQ"}
	case 40034100, 22009:
		return apiError{kind: channels.Held, after: time.Minute, text: "QQ's quota of messages is used up for now"}
	case 40054002, 850018:
		return apiError{kind: channels.Held, after: 10 * time.Minute, text: "the bot is muted in this chat: an admin of the group can unmute it"}
	case 40054016:
		return apiError{kind: channels.Held, after: time.Minute, text: "QQ sees the bot as offline: check its connection, and its status at q.qq.com"}
	case 40034101, 40054003, 40054004:
		return apiError{kind: channels.Refused, text: "the bot is not a member of the group or a friend of the user: add it again in QQ"}

	// The text.
	case 40034011, 40034124, 40034127, 304036, 50055, 50056:
		return apiError{kind: channels.BadMarkup, text: "QQ refused the Markdown"}
	case 40034012:
		return apiError{kind: channels.BadMarkup, remedy: dropMarkdown, text: "QQ does not let this bot send Markdown"}
	case 304037, 305007, 40034029:
		return apiError{kind: channels.BadMarkup, remedy: dropKeyboard, text: "QQ refused the keyboard"}
	case 40034028, 40054010, 304003:
		return apiError{kind: channels.BadMarkup, remedy: breakLinks, text: "QQ refused a link in the message"}
	case 40054007, 40054018:
		return apiError{kind: channels.TooLong, text: "the message is too long for QQ"}
	case 40034006: // also for harmless text that looks like a link in Markdown
		return apiError{kind: channels.BadMarkup, remedy: breakLinks, text: "QQ's content filter refused the message"}

	// The file.
	case 40093001, 850026, 850027, 40034004, 304080:
		return apiError{kind: channels.Transient, text: "the file's transfer to QQ failed"}
	case 850019:
		return apiError{kind: channels.Rejected, remedy: sendAsFile, text: "QQ does not take this format of file"}
	case 850031:
		return errorForStatus(http.StatusRequestEntityTooLarge)
	case 40093002:
		return apiError{kind: channels.Rejected, text: "the bot has sent as many files as QQ allows in a day: ask again tomorrow"}
	}
	return apiError{}
}

func errorForStatus(status int) apiError {
	switch {
	case status == http.StatusCreated, status == http.StatusAccepted: // which come with an error's body
		return apiError{remedy: countAsSent, text: "QQ will carry out the request later"}
	case status == http.StatusUnauthorized:
		return apiError{kind: channels.Unauthorized, remedy: renewToken,
			text: "QQ refused the access token: check api_url, token_url and the bot's status at q.qq.com"}
	case status == http.StatusTooManyRequests:
		return apiError{kind: channels.Throttled, text: "QQ is limiting the bot's requests"}
	case status == http.StatusRequestEntityTooLarge:
		return apiError{kind: channels.TooLarge, remedy: sendAsFile, text: "the file is too large for QQ"}
	case status == http.StatusForbidden, status == http.StatusNotFound:
		return apiError{kind: channels.Refused, remedy: simplify, text: "QQ denied the bot access: check api_url, and the bot's permissions at q.qq.com"}
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return apiError{kind: channels.Transient, text: "QQ is busy or failing"}
	default:
		return apiError{kind: channels.Rejected, remedy: simplify, text: "QQ refused the request"}
	}
}
