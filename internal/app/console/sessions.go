package console

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/store"
)

// visible returns a function that reports whether the caller may see the session or chat with a key.
func (c *call) visible() (func(key string) bool, error) {
	own, err := c.Router.PrivateChats(c.ctx, c.Origin.Person)
	return func(key string) bool {
		chat, _, _ := strings.Cut(key, "/")
		return c.Owner || slices.Contains(own, store.ID(chat))
	}, err
}

// named reads a parameter that holds a session's or a chat's key, and checks that the caller may see it.
func (c *call) named(parameter string) (string, error) {
	key := c.Query(parameter)
	visible, err := c.visible()
	if err != nil {
		return "", err
	}
	if key == "" || !visible(key) {
		return "", feature.NotFound(parameter)
	}
	return key, nil
}

type session struct {
	ID            store.SessionID `json:"id"`
	Channel       string          `json:"channel"`
	Title         string          `json:"title,omitempty"`
	Updated       time.Time       `json:"updated,omitzero"`
	Conversations int             `json:"conversations"`
	Busy          bool            `json:"busy"`
}

// sessionIDs lists the caller's sessions for the requested page, plus at least one more if there is a next page.
func (c *call) sessionIDs() (ids []store.SessionID, err error) {
	prefix := c.Query("prefix")
	after := store.SessionID(c.Query("after"))
	if c.Owner {
		return c.Store.Sessions(c.ctx, prefix, after, c.Limit+1)
	}
	own, err := c.Router.PrivateChats(c.ctx, c.Origin.Person)
	for _, chat := range own {
		alike, listErr := c.Store.Sessions(c.ctx, string(chat), after, math.MaxInt32)
		for _, id := range alike {
			if strings.HasPrefix(string(id)+"/", string(chat)+"/") && strings.HasPrefix(string(id), prefix) {
				ids = append(ids, id)
			}
		}
		err = errors.Join(err, listErr)
	}
	slices.Sort(ids)
	return ids, err
}

func (c *call) sessions() (any, error) {
	ids, err := c.sessionIDs()
	p := feature.Listing[session]{Items: []session{}}
	if len(ids) > c.Limit {
		ids, p.Next = ids[:c.Limit], string(ids[c.Limit-1])
	}
	for _, id := range ids {
		state, stateErr := c.Store.Session(c.ctx, id)
		all, err := c.Store.Conversations(c.ctx, id)
		if err := errors.Join(stateErr, err); err != nil {
			return nil, err
		}
		shown := current(all)
		p.Items = append(p.Items, session{ID: id, Channel: id.Channel(), Title: shown.Title, Updated: shown.Updated, Conversations: len(all), Busy: state.Busy})
	}
	return p, err
}

// current returns the current conversation, or the last one if the current one is still empty.
func current(all []store.Conversation) (found store.Conversation) {
	for _, conversation := range all {
		if !found.Current {
			found = conversation
		}
	}
	return found
}

func (c *call) conversations() (any, error) {
	id, err := c.named("session")
	if err != nil {
		return nil, err
	}
	type conversation struct {
		store.Conversation
		Current bool `json:"current"`
	}
	var shown []conversation
	all, err := c.Store.Conversations(c.ctx, store.SessionID(id))
	for _, one := range slices.Backward(all) {
		shown = append(shown, conversation{one, one.Current})
	}
	return feature.Paginate(c.Request, shown, err)
}

// entry is a store.Entry without the fields that only a model's provider reads.
type entry struct {
	Position int           `json:"position"`
	Role     store.Role    `json:"role"`
	At       time.Time     `json:"at,omitzero"`
	Opens    bool          `json:"opens,omitempty"`
	Account  store.ID      `json:"account,omitempty"`
	Text     string        `json:"text,omitempty"`
	Notes    string        `json:"notes,omitempty"`
	Calls    []store.Call  `json:"calls,omitempty"`
	Answers  int           `json:"answers,omitempty"`
	Remedy   *store.Remedy `json:"remedy,omitempty"`
	Model    string        `json:"model,omitempty"`
	Usage    store.Usage   `json:"usage,omitzero"`
}

// transcript pages backwards, as messages does.
func (c *call) transcript() (any, error) {
	id, err := c.named("session")
	if err != nil {
		return nil, err
	}
	all, err := c.Store.Conversations(c.ctx, store.SessionID(id))
	number, numberErr := c.Number("conversation", current(all).Number)
	before, beforeErr := c.Number("after", math.MaxInt32)
	if err := cmp.Or(err, numberErr, beforeErr); err != nil {
		return nil, err
	}
	entries, first, err := c.Store.Transcript(c.ctx, store.SessionID(id), number, before, c.Limit)
	p := feature.Listing[entry]{Items: []entry{}}
	for i, e := range entries {
		shown := entry{Position: first + i, Role: e.Role, At: e.At, Opens: e.Opens, Account: e.Account, Text: e.Text, Notes: e.Notes,
			Answers: e.Answers, Remedy: e.Remedy, Model: e.Model, Usage: e.Usage}
		for _, made := range e.Calls {
			shown.Calls = append(shown.Calls, store.Call{Name: made.Name, Args: made.Args})
		}
		if e.Preface != nil {
			shown.Text, shown.Notes = e.Preface.Summary, e.Preface.Profile
		}
		p.Items = append(p.Items, shown)
	}
	if first > 0 && len(entries) == c.Limit {
		p.Next = strconv.Itoa(first)
	}
	return p, err
}

func (c *call) undelivered() (any, error) {
	visible, visibleErr := c.visible()
	all, err := channels.UndeliveredByChat.List(c.ctx, c.Store, "")
	type chat struct {
		Chat  string                     `json:"chat"`
		Parts []channels.UndeliveredPart `json:"parts"`
	}
	var shown []chat
	for _, dead := range all {
		if visible(dead.To.Key()) {
			shown = append(shown, chat{dead.To.Key(), dead.Shown()})
		}
	}
	return feature.Paginate(c.Request, shown, errors.Join(visibleErr, err))
}

// settleUndelivered deletes a chat's undelivered parts and, for a POST, queues them again.
func (c *call) settleUndelivered() (any, error) {
	key, err := c.named("chat")
	if err != nil {
		return nil, err
	}
	dead, version, err := channels.UndeliveredByChat.Get(c.ctx, c.Store, "", key)
	if err != nil {
		return nil, err
	}
	if version == 0 {
		return nil, feature.NotFound("chat")
	}
	c.Records = append(c.Records, channels.UndeliveredByChat.Delete("", key).If(version))
	if c.HTTP.Method == http.MethodPost {
		c.Add(dead.Resend())
	}
	return nil, nil
}
