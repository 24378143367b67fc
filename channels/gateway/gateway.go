// Package gateway is a client of the websocket protocol that Discord and QQ share.
//
// Events have no acknowledgement, but a resumed session replays those after a given
// sequence number. The client saves that number with the messages that it covers, so a
// dropped socket, or a restart within the few minutes that a session lasts, loses nothing.
//
// Start at Client.Receive. Dial and Read also serve a websocket of any other protocol.
package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gorilla/websocket"

	"magpie/channels"
)

// Event is a dispatched frame.
type Event struct {
	Type string          `json:"t"`
	Data json.RawMessage `json:"d"`
	ID   string          `json:"id"` // only QQ sets it
}

// Client is one account's gateway. Query, Refused, Notice, CatchUp and Cursors are optional. Receive must not
// run twice at once; it calls the functions, Notice apart, from its own goroutine, and returns their errors.
type Client struct {
	Env channels.Env
	// Account identifies this bot, so that another bot's session is never resumed.
	// It may be a secret: only a short hash is saved.
	Account string
	// Locate looks up the socket's URL. Fresh is true if the connection is going to
	// identify, which spends from the platform's daily budget, and false for a resume.
	Locate func(ctx context.Context, fresh bool) (string, error)
	// Query replaces the query of every URL that is dialled, unless it is empty.
	Query string
	// Token returns the token as the identify and resume payloads carry it.
	Token func(ctx context.Context) (string, error)
	// Identify returns the payload that starts a session, and the intents that it asks for.
	Identify func(token string) (payload any, intents int)
	// Closed handles a close code. It says whether the session can still be resumed,
	// and may give the error for Receive to return, such as a *channels.Failure.
	Closed func(code int) (resume bool, err error)
	// Refused is for a platform that refuses a login with opcode 9, and gives the close code only afterwards.
	// If it is set, that code is awaited. It returns the error for a refused identify that Closed does not explain.
	Refused func() error
	// Translate finds the messages in a batch of events; bot is the user id from READY.
	// An error ends the connection and the batch comes again, so an event that can never
	// be read must be skipped instead.
	Translate func(ctx context.Context, bot string, events []Event) ([]channels.Message, error)
	// Notice sees each event as it is read, ahead of those that wait for Translate or the store.
	// It must not block, and is not called once Receive has returned.
	Notice func(ctx context.Context, event Event)
	// CatchUp fetches what a new session does not replay. Until it has once returned nil, every
	// connection of that session runs it, across restarts too, and no later event is translated.
	CatchUp func(ctx context.Context, sink channels.Sink, bot string) error
	// Cursors returns the adapter's own cursors, to be saved with a batch's messages.
	Cursors func(messages []channels.Message) []channels.Cursor

	// session can be ahead of the saved one, since events without a message are not saved.
	session session
	// ended is the id of a session that the platform will not resume.
	ended string
	// requestedIntents holds the intents of the last identify.
	requestedIntents int
}

// Intents returns those that the session began with, perhaps before a restart. It is for Translate and CatchUp.
func (c *Client) Intents() int { return c.session.Intents }

// Receive serves one connection, as channels.Adapter describes. It always returns an error.
func (c *Client) Receive(ctx context.Context, sink channels.Sink) error {
	if err := c.restore(ctx, sink); err != nil {
		return err
	}
	err := c.serve(ctx, sink)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	invalid := errors.Is(err, errSessionEnded)
	ended := invalid
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
		err = errDropped
		if closed.Code != websocket.CloseAbnormalClosure { // the library's code for no close frame
			resume, explained := c.Closed(closed.Code)
			ended = ended || !resume
			invalid = invalid && explained == nil
			err = cmp.Or(explained, fmt.Errorf("the gateway closed the connection with code %d", closed.Code))
		}
	}
	switch {
	case c.session.ID != "" && ended:
		c.ended = c.session.ID
	case c.session.ID == "" && invalid && c.Refused != nil:
		return c.Refused()
	}
	return err
}

func (c *Client) serve(ctx context.Context, sink channels.Sink) error {
	connCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := c.connect(connCtx)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.SetCloseHandler(func(int, string) error { return nil }) // the default echoes the peer's code
	socket := &socket{
		conn: conn, log: c.Env.Log, awaitsClose: c.Refused != nil,
		events: make(chan frame, maxWaiting), heartbeatNow: make(chan struct{}, 1),
	}
	socket.stored.Store(c.session.Seq)
	interval, err := socket.hello()
	if err != nil {
		return err
	}
	if err := c.logIn(ctx, socket); err != nil {
		return err
	}
	if c.Notice != nil {
		socket.notice = func(event Event) { c.Notice(ctx, event) }
	}
	stop := socket.start(connCtx, interval)
	defer stop()
	for {
		if err := c.catchUp(ctx, sink); err != nil {
			return err
		}
		batch, err := socket.next()
		if err != nil {
			return err
		}
		if err := c.accept(ctx, sink, batch); err != nil {
			return err
		}
		socket.stored.Store(c.session.Seq)
	}
}

// connect prefers the session's own URL. If that host is gone, the usual one
// either resumes the session or says that it has ended.
func (c *Client) connect(ctx context.Context) (*websocket.Conn, error) {
	if c.session.URL != "" {
		conn, err := c.dial(ctx, c.session.URL)
		if err == nil {
			return conn, nil
		}
		c.Env.Log.Debug("the gateway's resume URL failed", "error", err)
	}
	address, err := c.Locate(ctx, c.session.ID == "")
	if err != nil {
		return nil, err
	}
	return c.dial(ctx, address)
}

func (c *Client) logIn(ctx context.Context, socket *socket) error {
	token, err := c.Token(ctx)
	if err != nil {
		return err
	}
	if c.session.ID == "" {
		payload, intents := c.Identify(token)
		c.requestedIntents = intents
		return socket.write(opIdentify, payload)
	}
	return socket.write(opResume, struct {
		Token   string `json:"token"`
		Session string `json:"session_id"`
		Seq     int64  `json:"seq"`
	}{token, c.session.ID, c.session.Seq})
}

func (c *Client) catchUp(ctx context.Context, sink channels.Sink) error {
	if !c.session.Behind {
		return nil
	}
	if err := c.CatchUp(ctx, sink, c.session.Bot); err != nil {
		return err
	}
	c.session.Behind = false
	return c.session.save(ctx, sink, nil)
}

// accept stores a batch. The session moves past it only once that has worked.
func (c *Client) accept(ctx context.Context, sink channels.Sink, batch []frame) error {
	next := c.session
	var began, resumed bool
	events := make([]Event, len(batch))
	for i, frame := range batch {
		switch frame.Type {
		case "READY":
			var err error
			if next, err = parseReady(c.Account, frame.Data); err != nil {
				return err
			}
			next.Intents, next.Behind = c.requestedIntents, c.CatchUp != nil
			began = true
		case "RESUMED":
			resumed = true
		}
		next.Seq = max(next.Seq, frame.Seq)
		events[i] = frame.Event
	}
	messages, err := c.Translate(ctx, next.Bot, events)
	if err != nil {
		return err
	}
	if began || len(messages) > 0 {
		var own []channels.Cursor
		if c.Cursors != nil {
			own = c.Cursors(messages)
		}
		if err := next.save(ctx, sink, messages, own...); err != nil {
			return err
		}
	}
	c.session = next
	if began || resumed {
		c.ended = ""
		sink.Connected()
	}
	return nil
}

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
	// Seq is the last event whose messages are all stored.
	Seq int64 `json:"seq"`
}

// parseReady reads a session from the data of READY.
func parseReady(account string, data json.RawMessage) (session, error) {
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
	value, _ := json.Marshal(s) // plain data always encodes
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
