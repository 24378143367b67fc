package qq

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"magpie/channels"
)

// renewAt is how long before its end a token is renewed. QQ issues a new one only in the last minute.
const renewAt = 50 * time.Second

// tokens keeps one bot's access token.
type tokens struct {
	cfg Config
	env channels.Env

	// lock guards the rest and is held during a renewal. It is a channel so that a waiter can give up.
	lock  chan struct{}
	value string
	ends  time.Time
}

func newTokens(cfg Config, env channels.Env) *tokens {
	return &tokens{cfg: cfg, env: env, lock: make(chan struct{}, 1)}
}

// get returns a live token. Lapsed is one that QQ has refused, or "":
// however many callers report the same one, it is renewed once.
func (t *tokens) get(ctx context.Context, lapsed string) (string, error) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if t.value == lapsed {
		t.ends = time.Time{}
	}
	if time.Until(t.ends) > renewAt {
		return t.value, nil
	}
	// A token in its last seconds outlives a failed renewal.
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
		// Whatever the refusal, it is about the account and must not cost a chat its letter.
		if channels.Final(err) {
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
