package qq

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"magpie/channels"
	"magpie/channels/gateway"
)

// The intents. QQ closes a connection that asks for one that the bot was not granted.
const (
	guildDirects  = 1 << 12
	chatsGroups   = 1 << 25
	buttonPresses = 1 << 26
	guildMentions = 1 << 30

	requiredIntents = chatsGroups | guildMentions
)

// addressTTL is how long the gateway's address is dialled without asking for it again.
const addressTTL = 5 * time.Minute

// intentSets are the sets of intents to ask for, best first. QQ does not say which intent it refuses.
var intentSets = [...]struct {
	intents int
	lacks   string
}{
	{requiredIntents | buttonPresses | guildDirects, ""},
	{requiredIntents | buttonPresses, "direct messages in guilds"},
	{requiredIntents | guildDirects, "buttons"},
	{requiredIntents, "buttons and direct messages in guilds"},
}

// socket holds QQ's side of the gateway protocol. Only Receive uses it.
type socket struct {
	*Adapter
	client    gateway.Client
	sink      channels.Sink
	intentSet int    // an index of intentSets
	name      string // the bot's
	lastToken string // that of the latest login
	expired   string // a token that the gateway refused

	address string // the gateway's
	located time.Time
}

// locate keeps the gateway's address between dials, since QQ allows two look-ups a minute.
func (s *socket) locate(ctx context.Context, fresh bool) (string, error) {
	if time.Since(s.located) < addressTTL {
		return s.address, nil
	}
	var answer struct {
		URL    string `json:"url"`
		Budget struct {
			Total      number `json:"total"`
			Remaining  number `json:"remaining"`
			ResetAfter number `json:"reset_after"` // milliseconds
		} `json:"session_start_limit"`
	}
	if err := s.get(ctx, "/gateway/bot", &answer); err != nil {
		if s.address != "" && !channels.FailedAs(err, channels.Unauthorized) {
			return s.address, nil
		}
		return "", fmt.Errorf("finding the gateway: %w", err)
	}
	if budget := answer.Budget; fresh && budget.Total > 0 && budget.Remaining <= 0 {
		wait := time.Duration(budget.ResetAfter) * time.Millisecond
		return "", channels.Fail(channels.Transient, "the bot has used up today's %d sessions: check that no other program uses its app_id", budget.Total).RetryAfter(wait)
	}
	// A resumed session brings no READY to tell the name.
	s.name = cmp.Or(s.fetchSelf(ctx).Name, s.name)
	s.address, s.located = answer.URL, time.Now()
	return s.address, nil
}

func (s *socket) login(ctx context.Context) (string, error) {
	token, err := s.accessToken(ctx, s.expired)
	if err != nil {
		return "", err
	}
	s.lastToken, s.expired = token, ""
	return authorization(token), nil
}

func (s *socket) identify(token string) (payload any, intents int) {
	intents = intentSets[s.intentSet].intents
	return struct {
		Token   string `json:"token"`
		Intents int    `json:"intents"`
		Shard   [2]int `json:"shard"`
	}{token, intents, [2]int{0, 1}}, intents
}

func (s *socket) closed(code int) (resume bool, err error) {
	fail := func(kind channels.FailureKind, text string) *channels.Failure {
		return channels.Fail(kind, "%s (close code %d)", text, code)
	}
	switch code {
	case 4004:
		s.expired = s.lastToken
		return true, fail(channels.Transient, "QQ's gateway refused the access token, which will be renewed")
	case 4008:
		return true, fail(channels.Transient, "QQ's gateway is limiting the bot's connections").RetryAfter(time.Minute)
	case 4009:
		return true, nil
	case 4013, 4014:
		if s.intentSet+1 < len(intentSets) {
			return false, s.dropIntents()
		}
		return false, fail(channels.Unauthorized, "QQ does not let the bot receive messages: enable private chats and groups for it at q.qq.com, and restart")
	case 4001, 4002, 4010, 4011, 4012:
		return false, fail(channels.Unauthorized, "QQ's gateway did not understand Magpie: update it, or report this as a bug")
	case 4914:
		return false, fail(channels.Unauthorized, "the bot is not listed on QQ: publish it at q.qq.com, and restart")
	case 4915:
		return false, fail(channels.Unauthorized, "QQ has banned the bot: appeal at q.qq.com")
	}
	if code >= 4900 && code <= 4913 {
		return false, fail(channels.Transient, "QQ's gateway is failing")
	}
	return code < 4000, nil
}

// refused handles a login that QQ refused without a reason, by asking for fewer intents.
// If even the fewest are refused, the intents were not the cause.
func (s *socket) refused() error {
	if s.intentSet+1 < len(intentSets) {
		return s.dropIntents()
	}
	s.useIntents(0)
	s.expired = s.lastToken
	return channels.Fail(channels.Transient, "QQ's gateway refused the login: check at q.qq.com that the bot is listed and may receive private chats and groups").RetryAfter(5 * time.Minute)
}

func (s *socket) dropIntents() error {
	s.useIntents(s.intentSet + 1)
	return channels.Fail(channels.Transient, "QQ refused some events, so Magpie tries without %s until a restart: enable them for the bot at q.qq.com", intentSets[s.intentSet].lacks)
}

func (s *socket) useIntents(intentSet int) {
	s.intentSet = intentSet
	s.noButtonIntent.Store(intentSets[intentSet].intents&buttonPresses == 0)
}

func (s *socket) translate(ctx context.Context, botID string, events []gateway.Event) ([]channels.Message, error) {
	return s.handleEvents(ctx, s.sink, user{ID: botID, Name: s.name}, events)
}

const (
	opEvent = 0
	opAck   = 12
	opCheck = 13 // QQ tests the address

	signatureHeader = "X-Signature-Ed25519"
	timestampHeader = "X-Signature-Timestamp"

	// maxSkew is how far from now a request's time may be.
	maxSkew       = 5 * time.Minute
	maxPlainToken = 128
)

// ack answers an event.
type ack struct {
	Op        int `json:"op"`
	Redeliver int `json:"d"`
}

// challengeResponse answers QQ's check of the webhook's address.
type challengeResponse struct {
	Token     string `json:"plain_token"`
	Signature string `json:"signature"`
}

// webhook serves QQ's calls.
type webhook struct {
	env    channels.Env
	key    ed25519.PrivateKey
	commit func(gateway.Event) error
	hourly rate.Sometimes // for refusals, which anyone can cause
}

func (a *Adapter) serveWebhook(ctx context.Context, sink channels.Sink) error {
	if a.cfg.Secret == "" {
		return channels.Fail(channels.Unauthorized, "the webhook's key is made from the secret, which is empty: set the channel's secret")
	}
	// With a wrong secret the channel would seem to be up, and refuse every event.
	if _, err := a.accessToken(ctx, ""); channels.FailedAs(err, channels.Unauthorized) {
		return err
	}
	me := a.fetchSelf(ctx)
	commit := func(ctx context.Context, event gateway.Event) error { return a.commit(ctx, sink, me, event) }
	return channels.ServeWebhook(ctx, a.cfg.Listen, commit, a.newWebhook, func() error {
		sink.Connected()
		return nil
	})
}

// commit stores the message that an event holds, if it holds one.
func (a *Adapter) commit(ctx context.Context, sink channels.Sink, me user, event gateway.Event) error {
	messages, err := a.handleEvents(ctx, sink, me, []gateway.Event{event})
	if err != nil || len(messages) == 0 {
		return err
	}
	return sink.Accept(ctx, messages)
}

func (a *Adapter) newWebhook(commit func(gateway.Event) error) http.Handler {
	seed := strings.Repeat(a.cfg.Secret, ed25519.SeedSize)[:ed25519.SeedSize]
	return &webhook{env: a.env, key: ed25519.NewKeyFromSeed([]byte(seed)), commit: commit, hourly: rate.Sometimes{Interval: time.Hour}}
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, ok := channels.WebhookBody(w, r)
	if !ok {
		return
	}
	var frame struct {
		Op int `json:"op"`
		gateway.Event
	}
	if json.Unmarshal(data, &frame) != nil {
		http.Error(w, "the body is not a frame of QQ's", http.StatusBadRequest)
		return
	}
	// The check of the address is documented without a signature.
	if frame.Op != opCheck || r.Header.Get(signatureHeader) != "" {
		if err := h.verify(r.Header, data); err != nil {
			h.refuse(w, http.StatusUnauthorized, err)
			return
		}
	}
	var answer any = ack{Op: opAck}
	switch frame.Op {
	case opCheck:
		var err error
		if answer, err = h.signChallenge(frame.Data); err != nil {
			h.refuse(w, http.StatusBadRequest, err)
			return
		}
	case opEvent:
		if h.commit(frame.Event) != nil {
			answer = ack{Op: opAck, Redeliver: 1}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // without it, QQ calls again
}

func (h *webhook) refuse(w http.ResponseWriter, status int, cause error) {
	h.hourly.Do(func() { h.env.Log.Warn("the webhook refused a request", "error", cause) })
	http.Error(w, cause.Error(), status)
}

func (h *webhook) verify(header http.Header, data []byte) error {
	stamp := header.Get(timestampHeader)
	public := ed25519.PublicKey(h.key[ed25519.SeedSize:])
	signature, err := hex.DecodeString(header.Get(signatureHeader))
	if err != nil || !ed25519.Verify(public, append([]byte(stamp), data...), signature) {
		return errors.New("the signature is missing or wrong: if QQ sent this, check the secret, and that the proxy passes the request unchanged")
	}
	return checkTime(stamp)
}

// signChallenge signs the token with which QQ tests the address. Anyone can ask for that, and events are signed with
// the same key and layout, so it refuses a token with a "{": its signature could be used to forge an event.
func (h *webhook) signChallenge(data json.RawMessage) (challengeResponse, error) {
	var check struct {
		Token string `json:"plain_token"`
		Stamp string `json:"event_ts"`
	}
	if json.Unmarshal(data, &check) != nil || check.Token == "" || len(check.Token) > maxPlainToken || strings.Contains(check.Token, "{") {
		return challengeResponse{}, errors.New("the check of the address has no token such as QQ sends")
	}
	if err := checkTime(check.Stamp); err != nil {
		return challengeResponse{}, err
	}
	return challengeResponse{check.Token, hex.EncodeToString(ed25519.Sign(h.key, []byte(check.Stamp+check.Token)))}, nil
}

// checkTime accepts only digits that give a Unix time near now.
func checkTime(stamp string) error {
	seconds, err := strconv.ParseUint(stamp, 10, 40)
	if err != nil || time.Since(time.Unix(int64(seconds), 0)).Abs() > maxSkew {
		return errors.New("the timestamp is not within 5 minutes of now: if QQ sent this, set this machine's clock")
	}
	return nil
}

// Receive serves the webhook, if an address is set for it, or else one connection to the gateway.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	if a.cfg.Listen != "" {
		return a.serveWebhook(ctx, sink)
	}
	a.socket.sink = sink
	return a.socket.client.Receive(ctx, sink)
}

// fetchSelf fetches the bot's id and name, to recognize it in messages. A failure is only logged.
func (a *Adapter) fetchSelf(ctx context.Context) user {
	var me user
	if err := a.get(ctx, "/users/@me", &me); err != nil {
		a.env.Log.Warn("the bot's name is unknown, so a quote of it in a group may need a mention", "error", err)
	}
	return me
}

// handleEvents returns the messages among events, for the caller to store, and handles the other events itself.
func (a *Adapter) handleEvents(ctx context.Context, sink channels.Sink, me user, events []gateway.Event) ([]channels.Message, error) {
	var messages []channels.Message
	for _, event := range events {
		b := bot{a.cfg.AppID, me}
		result, err := b.translate(event)
		if result.quoted != "" {
			a.fetchQuote(ctx, b, result.message, result.quoted)
		}
		if result.press != "" {
			go a.acknowledge(ctx, result.press)
		}
		switch {
		case err != nil: // returning an error would only have it replayed
			a.env.Log.Warn("skipped an event that cannot be read", "type", event.Type, "error", err)
		case result.message != nil:
			messages = append(messages, *result.message)
		case result.reachable != nil:
			if err := sink.Reachable(ctx, *result.reachable); err != nil {
				return nil, err
			}
		}
	}
	return messages, nil
}

// lookupTimeout bounds the call that completes a message, since later ones wait behind it.
const lookupTimeout = 5 * time.Second

// fetchQuote adds the message that m replies to, of which a guild gives only the id. A failure is only logged.
func (a *Adapter) fetchQuote(ctx context.Context, b bot, m *channels.Message, path string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var answer struct {
		incoming
		Wrapped *incoming `json:"message"`
	}
	if err := a.get(ctx, path, &answer); err != nil {
		a.env.Log.Warn("a quoted message cannot be read", "error", err)
		return
	}
	quoted := cmp.Or(answer.Wrapped, &answer.incoming)
	quoted.Author.Nickname = quoted.Member.Nick
	b.quote(m, *quoted, []element{quoted.element})
}

// acknowledge stops a pressed button from spinning.
func (a *Adapter) acknowledge(ctx context.Context, press string) {
	done := channels.JSONBody(struct {
		Code int `json:"code"`
	}{})
	if err := a.call(ctx, http.MethodPut, "/interactions/"+url.PathEscape(press), done, nil); err != nil {
		a.env.Log.Debug("a button's press was not acknowledged", "error", err)
	}
}
