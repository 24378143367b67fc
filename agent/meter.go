package agent

import (
	"cmp"
	"context"
	"strings"
	"time"

	"magpie/agent/budget"
	"magpie/agent/model"
	"magpie/internal/events"
	"magpie/store"
)

func (t *turn) payer() budget.Payer {
	return budget.Payer{Origin: t.Turn.Origin, Owner: t.Owner, Job: cmp.Or(t.Turn.Run.Job, t.Turn.Run.PaidBy)}
}

// metered makes a request with a prompt of about that many tokens within the budget, and returns its charge for the caller
// to commit. A request that fails is charged here: for what it reports, for its prompt if it was cut short, or else for nothing.
func (a *Agent) metered(ctx context.Context, payer budget.Payer, m Model, prompt int, request func(maxReply int) (store.Usage, error)) (store.Charge, error) {
	charge, maxReply, err := a.Meter.Reserve(ctx, payer, budget.Request{Model: m.Name(), Price: m.Price(), Prompt: prompt})
	if err != nil {
		return charge, err
	}
	worked := false
	defer func() { // also after a panic, or the hold would stay
		if !worked {
			a.pay(ctx, charge)
		}
	}()
	began := time.Now()
	a.publish(payer.Origin, events.Event{Kind: events.Model, Name: m.Name(), Outcome: "started"}, began, nil)
	usage, err := request(maxReply)
	worked = err == nil
	switch {
	case worked || usage != store.Usage{}:
		usage.Input = cmp.Or(usage.Input, prompt)
		charge.Spend = budget.Cost(usage, m.Price())
	case ctx.Err() == nil:
		charge.Accounts, charge.Spend = nil, store.Spend{} // which only ends the hold
	}
	ended := events.Event{Kind: events.Model, Name: m.Name(), Outcome: events.Outcome(ctx, err), Tokens: charge.Tokens(), Micros: charge.Micros}
	a.publish(payer.Origin, ended, began, err)
	return charge, err
}

// pay commits charges that ride on nothing else.
func (a *Agent) pay(ctx context.Context, charges ...store.Charge) {
	if len(charges) > 0 {
		_ = store.Insist(ctx, a.Log, func(ctx context.Context) error { return a.Store.Apply(ctx, store.Effects{Charges: charges}) })
	}
}

// complete asks one model within the budget. scale corrects the estimate of the request's size.
func (t *turn) complete(ctx context.Context, m Model, request model.Request, scale float64) (reply model.Reply, charge store.Charge, err error) {
	estimate, shown := request.Tokens(), ""
	if show := request.OnText; show != nil {
		request.OnText = func(sofar string) {
			shown = cmp.Or(sofar, shown)
			show(sofar)
		}
	}
	charge, err = t.metered(ctx, t.payer(), m, int(float64(estimate)*scale), func(maxReply int) (store.Usage, error) {
		request.MaxTokens = maxReply
		reply, err = m.Complete(ctx, request)
		if err != nil {
			return cmp.Or(reply.Usage, store.Usage{Output: model.TextTokens(shown)}), err // or reading the preview and sending /stop would be free
		}
		reply.Usage.Output = cmp.Or(reply.Usage.Output, model.Tokens(reply.Entry)) // some providers report nothing
		return reply.Usage, nil
	})
	reply.Usage.Estimate = estimate
	reply.Usage.Micros = charge.Micros
	return reply, charge, err
}

// Embedder returns a function that turns texts into vectors, within the budget of whoever caused that.
func (a *Agent) Embedder(m *model.Client) func(context.Context, store.Origin, []string) ([][]float32, error) {
	return func(ctx context.Context, origin store.Origin, texts []string) (vectors [][]float32, err error) {
		payer := budget.Payer{Origin: origin, Owner: a.IsOwner(ctx, origin)}
		charge, err := a.metered(ctx, payer, m, model.TextTokens(strings.Join(texts, "\n")), func(int) (usage store.Usage, err error) {
			vectors, usage, err = m.Embed(ctx, texts)
			return usage, err
		})
		if err == nil {
			a.pay(ctx, charge)
		}
		return vectors, err
	}
}
