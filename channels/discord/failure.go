package discord

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
)

const badToken = "Discord refused the bot token: reset it under Bot in the Developer Portal, put it in the configuration and restart"

// Error codes that discordgo lacks.
const (
	codeBlockedAtEdge  = 40333
	codeNoMutualServer = 50278
	codeAutoMod        = 200000
	codeHarmfulLink    = 240000
)

// refusal is an error response.
type refusal struct {
	status     int
	Code       int         `json:"code"`
	Message    string      `json:"message"`
	RetryAfter json.Number `json:"retry_after"`
	Global     bool        `json:"global"`
	// Fields has the complaints about each field of an invalid body.
	Fields struct {
		Content    json.RawMessage `json:"content"`
		Components json.RawMessage `json:"components"`
		Reference  json.RawMessage `json:"message_reference"`
	} `json:"errors"`
}

func (r *refusal) Error() string {
	return fmt.Sprintf("HTTP %d, code %d, %.200q", r.status, r.Code, cmp.Or(r.Message, http.StatusText(r.status)))
}

func classify(status int, header http.Header, body []byte) *channels.Failure {
	r := &refusal{status: status}
	_ = json.Unmarshal(body, r) // a proxy or Discord's edge answers in HTML
	r.Global = r.Global || header.Get("X-RateLimit-Global") == "true"
	kind, advice := r.explain()
	wait := seconds(cmp.Or(r.RetryAfter.String(), header.Get("Retry-After")))
	failure := channels.Fail(kind, "%s (%w)", advice, r).RetryAfter(wait)
	switch r.Code {
	case discordgo.ErrCodeUnknownChannel, discordgo.ErrCodeThreadIsLocked,
		discordgo.ErrCodePerformedOperationOnArchivedThread, discordgo.ErrCodeCannotSendMessagesInVoiceChannel:
		failure.Gone = kind == channels.Refused
	}
	return failure
}

func (r *refusal) explain() (channels.FailureKind, string) {
	switch {
	case r.status == http.StatusTooManyRequests && (r.Global || r.Message == ""):
		return channels.Throttled, "Discord is limiting all of the bot's requests"
	case r.status == http.StatusTooManyRequests:
		return channels.Transient, "Discord is limiting requests to this chat"
	case r.status >= http.StatusInternalServerError, r.status == http.StatusRequestTimeout:
		return channels.Transient, "Discord is failing"
	case r.status == http.StatusUnauthorized:
		return channels.Unauthorized, badToken
	case r.status == http.StatusRequestEntityTooLarge,
		r.Code == discordgo.ErrCodeRequestEntityTooLarge, r.Code == discordgo.ErrCodeFileUploadedExceedsTheMaximumSize:
		return channels.TooLarge, "the file is too large for Discord"
	case r.Message == "", r.Code == codeBlockedAtEdge:
		return channels.Transient, "the request did not reach Discord's API: check api_url and the proxy"
	case bytes.Contains(r.Fields.Content, []byte("MAX_LENGTH")):
		return channels.TooLong, "the text is too long for Discord"
	}
	switch r.Code {
	case discordgo.ErrCodeMissingAccess:
		return channels.Refused, "the bot cannot see the channel: invite it to the server and give it View Channel there"
	case discordgo.ErrCodeMissingPermissions:
		return channels.Refused, "the bot lacks a permission: give it Send Messages, Send Messages in Threads and Attach Files in the channel"
	case discordgo.ErrCodeThreadIsLocked, discordgo.ErrCodePerformedOperationOnArchivedThread:
		return channels.Refused, "the thread is closed: a moderator can unlock it"
	case discordgo.ErrCodeCannotSendMessagesInVoiceChannel: // or in any other without text, such as a forum
		return channels.Refused, "the channel takes no messages, only posts"
	case discordgo.ErrCodeUnknownChannel:
		return channels.Refused, "the channel no longer exists"
	case discordgo.ErrCodeCannotSendMessagesToThisUser, codeNoMutualServer:
		return channels.Refused, "the user takes no DMs from the bot: they must share a server with it, allow DMs there and not block it"
	case discordgo.ErrCodeUnknownUser, discordgo.ErrCodeInvalidRecipients:
		return channels.Refused, "Discord knows no such user: check the id against /whoami"
	case codeAutoMod, codeHarmfulLink:
		return channels.Rejected, "the server's moderation blocked the message"
	}
	if r.status == http.StatusForbidden || r.status == http.StatusNotFound {
		return channels.Refused, "Discord refused access"
	}
	return channels.Rejected, "Discord refused the request"
}

// refusalIn returns the refusal that caused err, or an empty one.
func refusalIn(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{}
}

// blamesReference reports whether the message might be taken if it were not a reply.
func (r *refusal) blamesReference() bool {
	return r.Fields.Reference != nil || r.Code == discordgo.ErrCodeUnknownMessage ||
		r.Code == discordgo.ErrCodeCannotReplyWithoutPermissionToReadMessageHistory
}

// gone reports whether the message that a call was about no longer exists.
func (r *refusal) gone() bool {
	return r.Code == discordgo.ErrCodeUnknownMessage || r.Code == discordgo.ErrCodeUnknownChannel
}

// seconds reads a fractional wait, up to a day. Anything else is no wait.
func seconds(text string) time.Duration {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return time.Duration(min(n, 24*60*60) * float64(time.Second))
	}
	return 0
}
