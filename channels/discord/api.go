package discord

import (
	"cmp"
	"context"
	"encoding/json"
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
	"magpie/store"
)

const (
	apiVersion    = "10"
	callTimeout   = 30 * time.Second
	uploadTimeout = 5 * time.Minute
	maxResponse   = 8 << 20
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
	client.Transport = &transport{next: cmp.Or(shared.Transport, http.DefaultTransport), spent: map[string]time.Time{}}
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

// call sends in, unless it is nil, with any files, and decodes the answer into out, unless that is nil.
func (a api) call(ctx context.Context, method, path string, in, out any, files ...*discordgo.File) error {
	var body []byte
	var err error
	contentType, timeout := "application/json", callTimeout
	switch {
	case len(files) > 0:
		contentType, body, err = discordgo.MultipartBodyWithJSON(in, files)
		timeout = uploadTimeout
	case in != nil:
		body, err = json.Marshal(in)
	}
	if err != nil {
		return fmt.Errorf("build a request to Discord: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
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

// transport keeps to the rate limits that responses announce, caps their size, and turns
// refusals into failures before the library drops the status and headers of some.
type transport struct {
	next  http.RoundTripper
	mu    sync.Mutex
	spent map[string]time.Time // when each exhausted route reopens
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	route := request.Method + " " + request.URL.Path
	if err := t.await(request.Context(), route); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.note(route, response.Header)
	response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // without it, the status decides
	return nil, classify(response.StatusCode, response.Header, body)
}

func (t *transport) await(ctx context.Context, route string) error {
	t.mu.Lock()
	wait := time.Until(t.spent[route])
	t.mu.Unlock()
	if wait > maxRouteWait {
		return channels.Fail(channels.Transient, "Discord's rate limit for this chat is used up").RetryAfter(wait)
	}
	store.Sleep(ctx, wait)
	return ctx.Err()
}

func (t *transport) note(route string, header http.Header) {
	if header.Get("X-RateLimit-Remaining") != "0" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(t.spent, func(_ string, reopens time.Time) bool { return reopens.Before(now) })
	t.spent[route] = now.Add(seconds(header.Get("X-RateLimit-Reset-After")))
}

func channelPath(id string) string { return "/channels/" + url.PathEscape(id) }

func guildPath(id string) string { return "/guilds/" + url.PathEscape(id) }

func messagePath(channel, id string) string {
	return channelPath(channel) + "/messages/" + url.PathEscape(id)
}
