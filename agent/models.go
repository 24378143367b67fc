package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/agent/budget"
	"magpie/agent/model"
	"magpie/internal/events"
	"magpie/store"
)

const (
	// A model that has failed is tried last for a while: a short one if it may recover by itself.
	shortRest = 2 * time.Minute
	longRest  = 15 * time.Minute
)

// outages holds, by a model's name and the kind of failure, what the owners have been told within a day.
const outages = store.Kind[bool]("outage")

// Model is what a turn needs of a model.Client.
type Model interface {
	Name() string
	Window() int
	Vision() bool
	Price() model.Price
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
		if until, ok := a.resting.Load(m); ok && time.Now().Before(until.(time.Time)) {
			return 2
		} else if m == usual {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(a.Models), func(x, y Model) int { return rank(x) - rank(y) })
}

// fallBack returns the first reply that try gets of a model. If there is none, the error is the usual model's,
// or a content filter's: what that has refused must be set aside, or it would be refused in every later turn.
func (a *Agent) fallBack(ctx context.Context, usual Model, asker budget.Payer, try func(Model) (model.Reply, error)) (model.Reply, error) {
	failure, filtered := errNoModel, false
	for _, m := range a.inOrder(usual) {
		reply, err := try(m)
		refusal, fromModel := errors.AsType[*model.Error](err)
		if err == nil {
			a.resting.Delete(m)
		}
		if !fromModel || ctx.Err() != nil {
			return reply, err
		}
		if a.rest(ctx, m, refusal, asker); !filtered && (m == usual || refusal.Kind == model.Filtered) {
			failure, filtered = err, refusal.Kind == model.Filtered
		}
	}
	return model.Reply{}, failure
}

// rest sets a model aside, unless the request was at fault, and tells the owners what they would not learn otherwise.
func (a *Agent) rest(ctx context.Context, m Model, refusal *model.Error, asker budget.Payer) {
	spare, pause := len(a.Models) > 1, longRest
	if spare {
		a.Log.Warn("a model failed", "model", m.Name(), "error", refusal)
	}
	switch refusal.Kind {
	case model.Overflow, model.Filtered, model.Invalid:
		return
	case model.Unavailable:
		pause = shortRest
	}
	a.resting.Store(m, time.Now().Add(pause))
	if a.Owners == nil || !spare && (asker.Owner || pause == shortRest) {
		return
	}
	owners, err := a.Owners(ctx)
	told := store.Effects{Records: []store.Record{outages.Put("", m.Name()+"/"+string(refusal.Kind), true).If(0).For(24 * time.Hour)}}
	for _, owner := range owners {
		letter := owner.Say("The model %s has failed: %s", m.Name(), a.Secrets.Hide(strings.TrimPrefix(refusal.Error(), "model: ")))
		if spare {
			letter.Text += "\n" + owner.Lang.F("The other models answer until it works again.")
		}
		told.Outbox = append(told.Outbox, letter)
	}
	if err = cmp.Or(err, a.Store.Apply(ctx, told)); err != nil && !errors.Is(err, store.ErrConflict) {
		a.Log.Warn("the owners cannot be told of a model's failure", "error", err)
	}
}

// metered makes a request of about that many tokens within the budget, and returns its charge for the caller
// to commit. A request that fails is charged here: for its prompt and any output if it was cut short, or else for nothing.
func (a *Agent) metered(ctx context.Context, payer budget.Payer, name string, price model.Price, prompt int, request func() (store.Usage, error)) (store.Charge, error) {
	spend := func(u store.Usage) store.Spend {
		return store.Spend{Requests: 1, Input: int64(u.Input), Cached: int64(u.Cached), Output: int64(u.Output), Micros: cmp.Or(u.Micros, price.Micros(u))}
	}
	charge, err := a.Meter.Reserve(ctx, payer, name, spend(store.Usage{Input: prompt}))
	if err != nil {
		return charge, err
	}
	defer func() { // also after a panic, or the hold would stay
		if err != nil {
			a.pay(ctx, charge)
		}
	}()
	began := time.Now()
	a.publish(payer.Origin, events.Event{Kind: events.Model, Name: name, Outcome: "started"}, began, nil)
	err = errNoAnswer
	usage, err := request()
	switch {
	case err == nil || usage.Output > 0:
		usage.Input = cmp.Or(usage.Input, prompt)
		charge.Spend = spend(usage)
	case ctx.Err() == nil:
		charge.Accounts, charge.Spend = nil, store.Spend{}
	}
	a.publish(payer.Origin, events.Event{Kind: events.Model, Name: name, Outcome: events.Outcome(ctx, err), Tokens: charge.Tokens(), Micros: charge.Micros}, began, err)
	return charge, err
}

// pay commits charges that ride on nothing else.
func (a *Agent) pay(ctx context.Context, charges ...store.Charge) {
	if len(charges) > 0 {
		_ = store.Insist(ctx, a.Log, func(ctx context.Context) error { return a.Store.Apply(ctx, store.Effects{Charges: charges}) })
	}
}

// complete asks one model within the budget. scale corrects the estimate of the request's size.
func (a *Agent) complete(ctx context.Context, payer budget.Payer, m Model, request model.Request, scale float64) (reply model.Reply, charge store.Charge, err error) {
	estimate, shown := request.Tokens(), ""
	if show := request.OnText; show != nil {
		request.OnText = func(sofar string) {
			shown = cmp.Or(sofar, shown)
			show(sofar)
		}
	}
	charge, err = a.metered(ctx, payer, m.Name(), m.Price(), int(float64(estimate)*scale), func() (store.Usage, error) {
		reply, err = m.Complete(ctx, request)
		usage := reply.Usage
		if err == nil {
			usage.Output = cmp.Or(usage.Output, model.Tokens(reply.Entry)) // some providers report nothing
		} else if shown != "" {
			usage.Output = model.Tokens(store.Entry{Text: shown}) // or reading the preview and sending /stop would be free
		}
		return usage, err
	})
	reply.Usage.Estimate, reply.Usage.Micros = estimate, charge.Micros
	return reply, charge, err
}

// Embedder returns a function that turns texts into vectors, within the budget of whoever caused that.
func (a *Agent) Embedder(m *model.Client) func(context.Context, store.Origin, []string) ([][]float32, error) {
	return func(ctx context.Context, origin store.Origin, texts []string) (vectors [][]float32, err error) {
		size := model.Tokens(store.Entry{Text: strings.Join(texts, "\n")})
		charge, err := a.metered(ctx, budget.Payer{Origin: origin, Owner: a.IsOwner(ctx, origin)}, m.Name(), m.Price(), size, func() (usage store.Usage, err error) {
			vectors, usage, err = m.Embed(ctx, texts)
			return usage, err
		})
		if err == nil {
			a.pay(ctx, charge)
		}
		return vectors, err
	}
}
