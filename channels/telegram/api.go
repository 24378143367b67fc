package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot"

	"magpie/channels"
	"magpie/store"
)

const (
	// maxResponse holds a full poll of the longest messages.
	maxResponse   = 64 << 20
	callTimeout   = 30 * time.Second
	uploadTimeout = 5 * time.Minute
)

// client carries every call, the library's too. The library reads without a limit and
// puts response bodies into its errors, so it is shown only responses that are successes.
type client struct {
	http   http.Client
	secret string // the token after its colon, which reads the same in any escaping
}

// envelope is the form of every response.
type envelope struct {
	OK          bool   `json:"ok"`
	Code        int    `json:"error_code"`
	Description string `json:"description"`
	Parameters  struct {
		RetryAfter int   `json:"retry_after"`
		MigrateTo  int64 `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

// Do implements bot.HttpClient.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	timeout := callTimeout
	switch path.Base(request.URL.Path) {
	case "sendDocument", "sendPhoto", "sendVoice":
		timeout = uploadTimeout
	}
	body, err := c.call(request, timeout)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// call returns the body of a success. Any error is a *channels.Failure without the token.
func (c *client) call(request *http.Request, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	response, err := channels.Call(&c.http, request.WithContext(ctx), maxResponse)
	if err != nil {
		return nil, channels.Fail(channels.Transient, "cannot reach Telegram: %w", c.scrub(err))
	}
	var answer envelope
	if json.Unmarshal(response.Body, &answer) != nil || !answer.OK && answer.Code == 0 {
		return nil, foreignFailure(response.Status)
	}
	if !answer.OK {
		answer.Description = fmt.Sprintf("%.300s", c.hide(answer.Description))
		return nil, answer.failure()
	}
	return response.Body, nil
}

func (c *client) hide(text string) string { return strings.ReplaceAll(text, c.secret, "[redacted]") }

// scrub returns an error that does not hold the token, which is part of every URL.
func (c *client) scrub(err error) error {
	if hidden := c.hide(err.Error()); hidden != err.Error() {
		return errors.New(hidden)
	}
	return err
}

// bare strips the library's wording from around a failure.
func bare(err error) error {
	if err == nil {
		return nil
	}
	return channels.Classify(err)
}

// conflictPause keeps two pollers of one token from cutting each other off at full speed.
const conflictPause = 30 * time.Second

// refusal is an error that the Bot API gave, with what to do about it.
type refusal struct {
	code        int
	description string
	fix         string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("Telegram answered %d %q", r.code, r.description)
	if r.fix != "" {
		text += ": " + r.fix
	}
	return text
}

// says reports whether the description holds any of the lower-case phrases.
// Refusals differ in nothing else, and their exact wording changes.
func (r *refusal) says(phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(strings.ToLower(r.description), phrase) {
			return true
		}
	}
	return false
}

func (r *refusal) topicIsGone() bool {
	return r.says("thread not found", "topic_closed", "topic_deleted", "topic_id_invalid", "not a forum", "forum_missing")
}

// refused reports whether err is a refusal with this code and any of the phrases.
func refused(err error, code int, phrases ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == code && r.says(phrases...)
}

// optional translates the error of a call that the bot can do without.
// There a 404 means an older server, and is no reason to pause the account.
func optional(err error) error {
	if channels.FailedAs(err, channels.Unauthorized) && !refused(err, http.StatusUnauthorized, "") {
		return channels.Fail(channels.Rejected, "the Bot API server does not offer this call")
	}
	return bare(err)
}

// failure translates a response that is not OK.
func (e envelope) failure() *channels.Failure {
	r := &refusal{code: e.Code, description: e.Description}
	failure := &channels.Failure{Err: r, After: time.Duration(e.Parameters.RetryAfter) * time.Second}
	switch e.Code {
	case http.StatusUnauthorized:
		failure.Kind = channels.Unauthorized
		r.fix = "get a new token from @BotFather, put it in the channel's token and restart"
	case http.StatusNotFound:
		failure.Kind = channels.Unauthorized
		r.fix = "check the channel's token and api_url, and restart"
	case http.StatusConflict:
		failure.After = conflictPause
		r.fix = "another program is using this bot; stop it, or give each a bot of its own"
	case http.StatusForbidden:
		failure.Kind = channels.Refused
		r.fix = "the person must start or unblock the bot, or the group must add it again"
	case http.StatusRequestEntityTooLarge:
		failure.Kind = channels.TooLarge
	case http.StatusBadRequest:
		failure.Kind, r.fix = r.badRequest()
	}
	if to := e.Parameters.MigrateTo; to != 0 {
		failure.Kind, failure.MovedTo = channels.Moved, strconv.FormatInt(to, 10)
	}
	return failure
}

func (r *refusal) badRequest() (kind channels.FailureKind, fix string) {
	switch {
	case r.says("can't parse entities", "entities_too_long"):
		return channels.BadMarkup, ""
	case r.says("reply markup", "reply_markup"): // if that is too long, the text is not
		return channels.Rejected, ""
	case r.says("bad webhook"):
		return channels.Rejected, "the channel's webhook_url must be a public HTTPS address on port 443, 80, 88 or 8443"
	case r.says("too long", "too_long"):
		return channels.TooLong, ""
	case r.says("too big"):
		return channels.TooLarge, ""
	case r.says("rights to send photos", "rights to send documents", "rights to send voice"): // text still gets through
		return channels.Rejected, "an admin of the group must let the bot send files"
	case r.says("not enough rights", "have no rights", "chat_write_forbidden"):
		return channels.Refused, "an admin of the group must let the bot send messages"
	case r.topicIsGone():
		return channels.Refused, "the topic is closed or deleted; reopen it, or ask in another"
	case r.says("chat not found"):
		return channels.Refused, "check the id; a person must write to the bot before it can write to them"
	}
	return channels.Rejected, ""
}

// foreignFailure translates a response that is not the Bot API's, such as a proxy's page.
// Its status says nothing about a chat, and its body may echo the token.
func foreignFailure(status int) *channels.Failure {
	kind := channels.Transient
	switch status {
	case http.StatusUnauthorized, http.StatusNotFound:
		kind = channels.Unauthorized
	case http.StatusRequestEntityTooLarge:
		kind = channels.TooLarge
	}
	return channels.Fail(kind, "the answer (HTTP %d) is not from Telegram's Bot API: if this lasts, check the channel's api_url and any proxy", status)
}

// Open implements channels.Adapter. A link lapses within hours, so each download asks for a new one.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	link, err := a.link(ctx, file)
	if err != nil {
		return nil, err
	}
	body, err := a.env.Download(ctx, link)
	if err != nil {
		return nil, a.client.scrub(err)
	}
	return body, nil
}

func (a *Adapter) link(ctx context.Context, attachment store.Attachment) (string, error) {
	if a.bot == nil {
		return "", malformedToken()
	}
	file, err := a.bot.GetFile(ctx, &bot.GetFileParams{FileID: attachment.Ref})
	if err != nil {
		failure := channels.Classify(err)
		if failure.Kind == channels.Rejected {
			failure.Kind = channels.Refused // which is how a download fails for good
		}
		return "", failure
	}
	if file.FilePath == "" || strings.HasPrefix(file.FilePath, "/") {
		return "", channels.Fail(channels.Refused, "the Bot API server gave no link to the file: if it is your own, run it without --local")
	}
	file.FilePath = (&url.URL{Path: file.FilePath}).EscapedPath()
	return a.bot.FileDownloadLink(file), nil
}
