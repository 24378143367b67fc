package qq

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"magpie/channels"
	"magpie/channels/gateway"
)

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

// proof answers the check of the address.
type proof struct {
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
	if _, err := a.tokens.get(ctx, ""); channels.FailedAs(err, channels.Unauthorized) {
		return err
	}
	me := a.whoAmI(ctx)
	commit := func(ctx context.Context, event gateway.Event) error { return a.commit(ctx, sink, me, event) }
	return channels.ServeWebhook(ctx, a.cfg.Listen, commit, a.newWebhook, func() error {
		sink.Connected()
		return nil
	})
}

// commit stores the message that an event holds, if it holds one.
func (a *Adapter) commit(ctx context.Context, sink channels.Sink, me user, event gateway.Event) error {
	messages, err := a.hear(ctx, sink, me, []gateway.Event{event})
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
		if answer, err = h.prove(frame.Data); err != nil {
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

// prove signs QQ's token. Events are signed with the same key and in the same layout,
// and anyone may ask, so it signs nothing that holds the start of a JSON object.
func (h *webhook) prove(data json.RawMessage) (proof, error) {
	var check struct {
		Token string `json:"plain_token"`
		Stamp string `json:"event_ts"`
	}
	if json.Unmarshal(data, &check) != nil || check.Token == "" || len(check.Token) > maxPlainToken || strings.Contains(check.Token, "{") {
		return proof{}, errors.New("the check of the address has no token such as QQ sends")
	}
	if err := checkTime(check.Stamp); err != nil {
		return proof{}, err
	}
	return proof{check.Token, hex.EncodeToString(ed25519.Sign(h.key, []byte(check.Stamp+check.Token)))}, nil
}

// checkTime takes only digits, which give a Unix time near now.
func checkTime(stamp string) error {
	seconds, err := strconv.ParseUint(stamp, 10, 40)
	if err != nil || time.Since(time.Unix(int64(seconds), 0)).Abs() > maxSkew {
		return errors.New("the timestamp is not within 5 minutes of now: if QQ sent this, set this machine's clock")
	}
	return nil
}
