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
	// A model that has failed is tried last during a cooldown, which is short if it may recover by itself.
	shortCooldown = 2 * time.Minute
	longCooldown  = 15 * time.Minute
	// housekeepingTimeout is how long one model may take over a summary or the like, unless its server is known to be slower.
	housekeepingTimeout = 2 * time.Minute
)

// outages records the failures that the owners were told of in the last day, by the model's name and the kind of failure.
const outages = store.Kind[bool]("outage")

// Model is what a turn needs of a model.Client.
type Model interface {
	Service
	Window() int
	Limits(context.Context) model.Limits
	Vision() bool
	Complete(context.Context, model.Request) (model.Reply, error)
}

// preferred returns the model with a name, or else the first, or nil if there is none.
func (a *Agent) preferred(name string) Model {
	if len(a.Models) == 0 {
		return nil
	}
	return a.Models[max(0, slices.IndexFunc(a.Models, func(m Model) bool { return m.Name() == name }))]
}

// inOrder lists the models to try: the preferred one first, and those in a cooldown last.
func (a *Agent) inOrder(preferred Model) []Model {
	rank := func(m Model) int {
		until, failed := a.cooldowns.Load(m)
		switch {
		case failed && time.Now().Before(until.(time.Time)):
			return 2
		case m != preferred:
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(a.Models), func(x, y Model) int { return rank(x) - rank(y) })
}

// fallBack tries the models in order, and returns the first reply. If all fail, it returns the preferred model's error,
// unless one is a content filter's: the turn must then be withdrawn, or the filter would refuse every later turn too.
func (t *turn) fallBack(ctx context.Context, preferred Model, try func(Model) (model.Reply, error)) (model.Reply, error) {
	var filterErr, preferredErr error
	for _, m := range t.inOrder(preferred) {
		reply, err := try(m)
		if err == nil {
			t.cooldowns.Delete(m)
			return reply, nil
		}
		refusal, fromModel := errors.AsType[*model.Error](err)
		if !fromModel || ctx.Err() != nil {
			return reply, err
		}
		t.coolDown(ctx, m, refusal)
		if refusal.Kind == model.Filtered {
			filterErr = err
		} else if m == preferred {
			preferredErr = err
		}
	}
	return model.Reply{}, cmp.Or[error](filterErr, preferredErr, errNoModel)
}

// coolDown starts a model's cooldown, unless the request was at fault, and tells the owners if they would not find out otherwise.
func (t *turn) coolDown(ctx context.Context, m Model, refusal *model.Error) {
	hasFallback, cooldown := len(t.Models) > 1, longCooldown
	if hasFallback {
		t.Log.Warn("a model failed", "model", m.Name(), "error", refusal)
	}
	switch kind := refusal.Kind; {
	case kind == model.Overflow, kind == model.Filtered, kind == model.Invalid, kind == model.BadCall:
		return
	case kind.Transient(), kind == model.OverRate:
		cooldown = shortCooldown
	}
	t.cooldowns.Store(m, time.Now().Add(cooldown))
	// Without a fallback, the chat is told of the failure. That is enough if an owner has asked, or if the failure is transient.
	if !hasFallback && (t.Owner || refusal.Kind.Transient()) {
		return
	}
	if err := t.tellOwners(ctx, m, refusal); err != nil && !errors.Is(err, store.ErrConflict) {
		t.Log.Warn("the owners cannot be told of a model's failure", "error", err)
	}
}

// tellOwners reports a model's failure to the owners. It returns store.ErrConflict if they were told in the last day.
func (t *turn) tellOwners(ctx context.Context, m Model, refusal *model.Error) error {
	owners, err := t.Chat.Owners(ctx)
	if err != nil {
		return err
	}
	once := outages.Put("", m.Name()+"/"+string(refusal.Kind), true).If(0).For(24 * time.Hour)
	told := store.Effects{Records: []store.Record{once}}
	for _, owner := range owners {
		message := owner.Say("The model %s has failed: %s", m.Name(), t.Secrets.Hide(strings.TrimPrefix(refusal.Error(), "model: ")))
		if len(t.Models) > 1 {
			message.Text += "\n" + owner.Lang.F("The other models answer until it works again.")
		}
		told.Outbox = append(told.Outbox, message)
	}
	return t.Store.Apply(ctx, told)
}

// housekeep asks for a summary or the like, preferably from the housekeeping model.
// If the text is too large for the model or the budget, its middle is left out.
func (t *turn) housekeep(ctx context.Context, instructions, text string) (string, error) {
	text = t.Secrets.Hide(text)
	reply, err := t.fallBack(ctx, t.preferred(cmp.Or(t.Housekeeper, t.Model)), func(m Model) (model.Reply, error) {
		timeout := max(housekeepingTimeout, min(m.Limits(ctx).Silence, t.Deadline/2))
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		for room := min(t.usableWindow(m)/2, model.TextTokens(text)); ; room /= 2 {
			request := model.Request{System: instructions, Entries: []store.Entry{{Role: store.User, Text: elideMiddle(text, room)}}}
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

// elideMiddle leaves out the middle of a text so that it has about that many tokens at most.
func elideMiddle(text string, tokens int) string {
	size := model.TextTokens(text)
	if size <= tokens {
		return text
	}
	keep := len(text) * max(0, tokens) / size
	return charset.Head(text, keep/2) + "\n[…]\n" + charset.Tail(text, keep/2)
}
