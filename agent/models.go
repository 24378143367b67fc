package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// A model that has failed is tried last for a while: a short one if it may recover by itself.
	shortRest = 2 * time.Minute
	longRest  = 15 * time.Minute
	// housekeepingTimeout is how long one model may take over a summary or the like, unless its server is known to be slower.
	housekeepingTimeout = 2 * time.Minute
)

// outages holds, by a model's name and the kind of failure, what the owners have been told within a day.
const outages = store.Kind[bool]("outage")

// Model is what a turn needs of a model.Client.
type Model interface {
	Service
	Window() int
	Limits(context.Context) model.Limits
	Vision() bool
	Complete(context.Context, model.Request) (model.Reply, error)
}

// usual is the model of that name, or else the first, or nil if there is none.
func (a *Agent) usual(name string) Model {
	if len(a.Models) == 0 {
		return nil
	}
	return a.Models[max(0, slices.IndexFunc(a.Models, func(m Model) bool { return m.Name() == name }))]
}

// inOrder lists the models to try: the usual one first, and those that rest last.
func (a *Agent) inOrder(usual Model) []Model {
	rank := func(m Model) int {
		until, failed := a.resting.Load(m)
		switch {
		case failed && time.Now().Before(until.(time.Time)):
			return 2
		case m != usual:
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(a.Models), func(x, y Model) int { return rank(x) - rank(y) })
}

// fallBack returns the first reply that try gets of a model. If there is none, the error is the usual model's,
// or a content filter's: what that has refused must be set aside, or it would be refused in every later turn.
func (t *turn) fallBack(ctx context.Context, usual Model, try func(Model) (model.Reply, error)) (model.Reply, error) {
	var filtered, ofUsual error
	for _, m := range t.inOrder(usual) {
		reply, err := try(m)
		if err == nil {
			t.resting.Delete(m)
			return reply, nil
		}
		refusal, fromModel := errors.AsType[*model.Error](err)
		if !fromModel || ctx.Err() != nil {
			return reply, err
		}
		t.rest(ctx, m, refusal)
		if refusal.Kind == model.Filtered {
			filtered = err
		} else if m == usual {
			ofUsual = err
		}
	}
	return model.Reply{}, cmp.Or(filtered, ofUsual, errNoModel)
}

// rest sets a model aside, unless the request was at fault, and tells the owners what they would not learn otherwise.
func (t *turn) rest(ctx context.Context, m Model, refusal *model.Error) {
	spare, pause := len(t.Models) > 1, longRest
	if spare {
		t.Log.Warn("a model failed", "model", m.Name(), "error", refusal)
	}
	switch kind := refusal.Kind; {
	case kind == model.Overflow, kind == model.Filtered, kind == model.Invalid, kind == model.BadCall:
		return
	case kind.Transient(), kind == model.OverRate:
		pause = shortRest
	}
	t.resting.Store(m, time.Now().Add(pause))
	// With no spare the chat hears of the failure. That is enough if it is an owner's, or if the failure may pass.
	heard := !spare && (t.Owner || refusal.Kind.Transient())
	if heard {
		return
	}
	if err := t.tellOwners(ctx, m, refusal); err != nil && !errors.Is(err, store.ErrConflict) {
		t.Log.Warn("the owners cannot be told of a model's failure", "error", err)
	}
}

// tellOwners fails with store.ErrConflict if they have been told within a day.
func (t *turn) tellOwners(ctx context.Context, m Model, refusal *model.Error) error {
	owners, err := t.Chat.Owners(ctx)
	if err != nil {
		return err
	}
	once := outages.Put("", m.Name()+"/"+string(refusal.Kind), true).If(0).For(24 * time.Hour)
	told := store.Effects{Records: []store.Record{once}}
	for _, owner := range owners {
		letter := owner.Say("The model %s has failed: %s", m.Name(), t.Secrets.Hide(strings.TrimPrefix(refusal.Error(), "model: ")))
		if len(t.Models) > 1 {
			letter.Text += "\n" + owner.Lang.F("The other models answer until it works again.")
		}
		told.Outbox = append(told.Outbox, letter)
	}
	return t.Store.Apply(ctx, told)
}

// housekeep asks for a summary or the like. It prefers the cheap model, and leaves out the middle of a text that a model or the budget has no room for.
func (t *turn) housekeep(ctx context.Context, instructions, text string) (string, error) {
	text = t.Secrets.Hide(text)
	reply, err := t.fallBack(ctx, t.usual(cmp.Or(t.Housekeeper, t.Model)), func(m Model) (model.Reply, error) {
		timeout := max(housekeepingTimeout, min(m.Limits(ctx).Silence, t.Deadline/2))
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		for room := min(t.span(m)/2, model.TextTokens(text)); ; room /= 2 {
			request := model.Request{System: instructions, Entries: []store.Entry{{Role: store.User, Text: within(text, room)}}}
			reply, charges, err := t.complete(bounded, m, request, 1)
			if !smallerMayFit(err) || room < minRoom {
				t.pay(ctx, charges...)
				return reply, err
			}
		}
	})
	if err == nil && reply.Truncated {
		return "", errors.New("the reply was cut off, by the model's limit or by what is left of the day's budget")
	}
	if err == nil && strings.TrimSpace(reply.Text) == "" {
		err = errNoAnswer
	}
	return t.Secrets.Hide(reply.Text), err
}

// within leaves out the middle of a text so that it has about that many tokens at most.
func within(text string, tokens int) string {
	size := model.TextTokens(text)
	if size <= tokens {
		return text
	}
	keep := len(text) * max(0, tokens) / size
	return charset.Head(text, keep/2) + "\n[…]\n" + charset.Tail(text, keep/2)
}
