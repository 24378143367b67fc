package discord

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/internal/backoff"
)

const (
	apiVersion  = "10"
	maxResponse = 8 << 20
	// maxRouteWait is the longest that a call waits for its route's limit, rather than fail.
	maxRouteWait = 10 * time.Second
)

// api makes REST calls, one attempt each.
type api struct {
	base    string
	session *discordgo.Session
}

func newAPI(base, token string, shared *http.Client) api {
	client := *shared
	client.Transport = &transport{next: cmp.Or(shared.Transport, http.DefaultTransport), resets: map[string]time.Time{}}
	return api{
		base: strings.TrimRight(base, "/") + "/api/v" + apiVersion,
		// Unlike discordgo.New, this leaves the library's retries off.
		session: &discordgo.Session{
			Token:     "Bot " + token,
			Client:    &client,
			UserAgent: "DiscordBot (https://github.com/bwmarrin/discordgo, v" + discordgo.VERSION + ")",
		},
	}
}

func (a api) get(ctx context.Context, path string, out any) error {
	return a.call(ctx, http.MethodGet, path, nil, out)
}

// call sends in as JSON, along with any files, and decodes the response into out. Both in and out may be nil.
func (a api) call(ctx context.Context, method, path string, in, out any, files ...*discordgo.File) error {
	var body []byte
	var err error
	contentType := "application/json"
	switch {
	case len(files) > 0:
		contentType, body, err = discordgo.MultipartBodyWithJSON(in, files)
	case in != nil:
		body, err = json.Marshal(in)
	}
	if err != nil {
		return fmt.Errorf("build a request to Discord: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, channels.CallTimeout(int64(len(body))))
	defer cancel()
	// The library's limiter sleeps without a context and never frees a bucket, so each call gets a new one.
	bucket := discordgo.NewRatelimiter().LockBucket(path)
	answer, err := a.session.RequestWithLockedBucket(method, a.base+path, contentType, body, bucket, 0, discordgo.WithContext(ctx))
	if err != nil || out == nil {
		return channels.WithoutURL(err)
	}
	if err := json.Unmarshal(answer, out); err != nil {
		return fmt.Errorf("the answer is not Discord's, so check api_url and the proxy: %w", err)
	}
	return nil
}

// transport obeys the rate limits that responses announce, and caps the responses' size.
// It also turns error responses into failures, since the library drops the status and headers of some.
type transport struct {
	next   http.RoundTripper
	mu     sync.Mutex
	resets map[string]time.Time // when each exhausted route reopens
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	route := request.Method + " " + request.URL.Path
	if err := t.waitForRoute(request.Context(), route); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.recordLimit(route, response.Header)
	response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // if it cannot be read, the status is enough
	return nil, classify(response.StatusCode, response.Header, body)
}

func (t *transport) waitForRoute(ctx context.Context, route string) error {
	t.mu.Lock()
	wait := time.Until(t.resets[route])
	t.mu.Unlock()
	if wait > maxRouteWait {
		return channels.Fail(channels.Transient, "Discord's rate limit for this chat is used up").RetryAfter(wait)
	}
	backoff.Sleep(ctx, wait)
	return ctx.Err()
}

func (t *transport) recordLimit(route string, header http.Header) {
	if header.Get("X-RateLimit-Remaining") != "0" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(t.resets, func(_ string, reset time.Time) bool { return reset.Before(now) })
	t.resets[route] = now.Add(channels.ParseWait(header.Get("X-RateLimit-Reset-After")))
}

func channelPath(id string) string { return "/channels/" + url.PathEscape(id) }

func guildPath(id string) string { return "/guilds/" + url.PathEscape(id) }

func messagePath(channel, id string) string {
	return channelPath(channel) + "/messages/" + url.PathEscape(id)
}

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
	_ = json.Unmarshal(body, r) // a proxy or Discord's CDN responds in HTML
	r.Global = r.Global || header.Get("X-RateLimit-Global") == "true"
	kind, advice := r.explain()
	wait := channels.ParseWait(cmp.Or(r.RetryAfter.String(), header.Get("Retry-After")))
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

// blamesReference reports whether the message might be accepted if it were not a reply.
func (r *refusal) blamesReference() bool {
	return r.Fields.Reference != nil || r.Code == discordgo.ErrCodeUnknownMessage ||
		r.Code == discordgo.ErrCodeCannotReplyWithoutPermissionToReadMessageHistory
}

// gone reports whether the message that a call was about no longer exists.
func (r *refusal) gone() bool {
	return r.Code == discordgo.ErrCodeUnknownMessage || r.Code == discordgo.ErrCodeUnknownChannel
}
