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
	"slices"
	"strings"
	"time"

	"github.com/go-telegram/bot"

	"magpie/channels"
	"magpie/store"
)

// maxResponse holds a full poll of the longest messages.
const maxResponse = 64 << 20

var errMalformedToken = channels.Fail(channels.Unauthorized,
	"the Telegram token does not look like 123456:ABC-def: copy all of it from @BotFather into the channel's token and restart")

// client carries every call, the library's too. The library reads without a limit and
// puts response bodies into its errors, so it is given only successful responses.
type client struct {
	http      http.Client
	secret    string // the token after its colon, which no escaping changes
	malformed bool   // the token cannot be valid, so no call is made
}

// apiResponse is the form of every response.
type apiResponse struct {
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
	body, err := c.call(request, 0)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// call returns the body of a success. Any error is a *channels.Failure without the token.
func (c *client) call(request *http.Request, wait time.Duration) ([]byte, error) {
	if c.malformed {
		return nil, errMalformedToken
	}
	response, err := channels.Call(&c.http, request, wait, maxResponse)
	if err != nil {
		return nil, channels.Fail(channels.Transient, "cannot reach Telegram: %w", c.scrub(err))
	}
	var answer apiResponse
	if json.Unmarshal(response.Body, &answer) != nil || !answer.OK && answer.Code == 0 {
		return nil, proxyFailure(response.Status)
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

// unwrapFailure strips the text that the library wraps around a failure.
func unwrapFailure(err error) error {
	if err == nil {
		return nil
	}
	return channels.Classify(err)
}

// conflictPause slows down two programs that poll with one token and keep cutting each other off.
const conflictPause = 30 * time.Second

// containsAny reports whether an error's description holds any of the lower-case phrases.
// Telegram's errors differ in nothing else, and their exact wording changes.
func containsAny(description string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(description), phrase) })
}

// refused reports whether err is an API error with this code and any of the phrases.
func refused(err error, code int, phrases ...string) bool {
	failure := channels.Classify(err)
	return failure.Code == code && containsAny(failure.Reason, phrases...)
}

var topicGone = []string{"thread not found", "topic_closed", "topic_deleted", "topic_id_invalid", "not a forum", "forum_missing"}

// optional translates the error of a call that the bot can do without.
// For such a call a 404 means an older server, and must not pause the account.
func optional(err error) error {
	if channels.FailedAs(err, channels.Unauthorized) && channels.Classify(err).Code != http.StatusUnauthorized && !errors.Is(err, errMalformedToken) {
		return channels.Fail(channels.Rejected, "the Bot API server does not offer this call")
	}
	return unwrapFailure(err)
}

// failure translates a response that is not OK.
func (e apiResponse) failure() *channels.Failure {
	kind, fix := e.explain()
	if fix != "" {
		fix = ": " + fix
	}
	failure := channels.Fail(kind, "Telegram answered %d %q%s", e.Code, e.Description, fix)
	failure.Code, failure.Reason = e.Code, e.Description
	failure.After = time.Duration(e.Parameters.RetryAfter) * time.Second
	if e.Code == http.StatusConflict {
		failure.After = conflictPause
	}
	if to := e.Parameters.MigrateTo; to != 0 {
		failure.Kind, failure.MovedTo = channels.Moved, formatID(to)
	}
	return failure
}

// explain returns the kind of an error and, where the operator can act, the fix.
func (e apiResponse) explain() (kind channels.FailureKind, fix string) {
	switch {
	case e.Code == http.StatusUnauthorized:
		return channels.Unauthorized, "get a new token from @BotFather, put it in the channel's token and restart"
	case e.Code == http.StatusNotFound:
		return channels.Unauthorized, "check the channel's token and api_url, and restart"
	case e.Code == http.StatusConflict:
		return channels.Transient, "another program is using this bot; stop it, or give each a bot of its own"
	case e.Code == http.StatusForbidden:
		return channels.Refused, "the person must start or unblock the bot, or the group must add it again"
	case e.Code == http.StatusRequestEntityTooLarge:
		return channels.TooLarge, ""
	case e.Code != http.StatusBadRequest:
		return channels.Transient, ""
	case containsAny(e.Description, "can't parse entities", "entities_too_long"):
		return channels.BadMarkup, ""
	case containsAny(e.Description, "reply markup", "reply_markup"): // "too long" is then not about the text
		return channels.Rejected, ""
	case containsAny(e.Description, "bad webhook"):
		return channels.Rejected, "the channel's webhook_url must be a public HTTPS address on port 443, 80, 88 or 8443"
	case containsAny(e.Description, "too long", "too_long"):
		return channels.TooLong, ""
	case containsAny(e.Description, "too big"):
		return channels.TooLarge, ""
	case containsAny(e.Description, "rights to send photos", "rights to send documents", "rights to send voice"): // texts are still allowed
		return channels.Rejected, "an admin of the group must let the bot send files"
	case containsAny(e.Description, "not enough rights", "have no rights", "chat_write_forbidden"):
		return channels.Refused, "an admin of the group must let the bot send messages"
	case containsAny(e.Description, topicGone...):
		return channels.Refused, "the topic is closed or deleted; reopen it, or ask in another"
	case containsAny(e.Description, "chat not found"):
		return channels.Refused, "check the id; a person must write to the bot before it can write to them"
	}
	return channels.Rejected, ""
}

// proxyFailure translates a response that is not from the Bot API, such as a proxy's error page.
// Its status says nothing about the chat, and its body is left out because it may echo the token.
func proxyFailure(status int) *channels.Failure {
	kind := channels.Transient
	switch status {
	case http.StatusUnauthorized, http.StatusNotFound:
		kind = channels.Unauthorized
	case http.StatusRequestEntityTooLarge:
		kind = channels.TooLarge
	}
	return channels.Fail(kind, "the answer (HTTP %d) is not from Telegram's Bot API: if this lasts, check the channel's api_url and any proxy", status)
}

// Open implements channels.Adapter. A link expires within hours, so each download asks for a new one.
func (a *Adapter) Open(ctx context.Context, attachment store.Attachment) (io.ReadCloser, error) {
	file, err := a.bot.GetFile(ctx, &bot.GetFileParams{FileID: attachment.Ref})
	switch {
	case channels.Permanent(err):
		return nil, channels.Fail(channels.Refused, "%w", unwrapFailure(err))
	case err != nil:
		return nil, unwrapFailure(err)
	case file.FilePath == "" || strings.HasPrefix(file.FilePath, "/"):
		return nil, channels.Fail(channels.Refused, "the Bot API server gave no link to the file: if it is your own, run it without --local")
	}
	file.FilePath = (&url.URL{Path: file.FilePath}).EscapedPath()
	body, err := a.env.Download(ctx, a.bot.FileDownloadLink(file))
	if err != nil {
		return nil, a.client.scrub(err)
	}
	return body, nil
}
