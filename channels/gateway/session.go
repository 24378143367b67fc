package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"magpie/channels"
)

const cursorName = "gateway"

// session is what a resume needs. With no ID, the next connection identifies.
type session struct {
	Account string `json:"account"` // a fingerprint
	ID      string `json:"id"`
	URL     string `json:"url,omitempty"` // QQ gives none
	Bot     string `json:"bot"`
	Intents int    `json:"intents,omitempty"`
	// Behind is true until Client.CatchUp has succeeded.
	Behind bool `json:"behind,omitempty"`
	// Seq is the last event of which nothing remains to be stored.
	Seq int64 `json:"seq"`
}

// begin reads a session from the data of READY.
func begin(account string, data json.RawMessage) (session, error) {
	var ready struct {
		ID   string `json:"session_id"`
		URL  string `json:"resume_gateway_url"`
		User struct {
			ID string `json:"id"`
		} `json:"user"`
	}
	if json.Unmarshal(data, &ready) != nil || ready.ID == "" {
		return session{}, errors.New("the gateway's READY event names no session")
	}
	return session{Account: fingerprint(account), ID: ready.ID, URL: ready.URL, Bot: ready.User.ID}, nil
}

// save commits the session together with the messages that it has moved past.
func (s session) save(ctx context.Context, sink channels.Sink, messages []channels.Message, others ...channels.Cursor) error {
	value, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return sink.Accept(ctx, messages, append([]channels.Cursor{{Name: cursorName, Value: string(value)}}, others...)...)
}

// restore picks the session to resume. It reads the cursor for each connection,
// since another process may have held the channel in between.
func (c *Client) restore(ctx context.Context, sink channels.Sink) error {
	value, err := sink.Cursor(ctx, cursorName)
	if err != nil {
		return err
	}
	var saved session
	err = json.Unmarshal([]byte(value), &saved)
	switch {
	case err != nil, saved.Account != fingerprint(c.Account), saved.ID == c.ended:
		saved = session{}
	case saved.ID == c.session.ID:
		saved.Seq = max(saved.Seq, c.session.Seq)
	}
	c.session = saved
	return nil
}

func fingerprint(account string) string {
	sum := sha256.Sum256([]byte(account))
	return hex.EncodeToString(sum[:6])
}
