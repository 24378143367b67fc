package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"magpie/agent/budget"
	"magpie/agent/model"
	"magpie/internal/events"
	"magpie/internal/share"
	"magpie/store"
)

// Service is a model or another API that charges for each request.
type Service interface {
	Name() string
	Price() model.Price
}

// payerKey is the context key for who pays when a turn's tools and hooks use a service.
type payerKey struct{}

// unpaidKey is the context key for the turn's uncommitted charges. It is set for requests that follow the turn's last reply.
type unpaidKey struct{}

func (t *turn) payer() budget.Payer {
	return budget.Payer{Origin: t.Turn.Origin, Owner: t.Owner, Attended: t.Attended(), Task: t.Turn.Run.Task}
}

// billing reserves and charges the cost of one request, over all its tries.
type billing struct {
	*Agent
	payer   budget.Payer
	service Service
	scale   float64 // corrects the estimate of a prompt

	began  time.Time   // zero until a try is let through
	total  store.Spend // of all tries
	served int64       // the tokens of total, except those that were only guessed for a failed try
	last   store.Usage // of the latest
	unpaid []store.Charge
}

// run makes the request. If it succeeds, the caller must commit unpaid; everything else has been charged.
func (b *billing) run(ctx context.Context, request func(context.Context) error) (err error) {
	worked := false
	defer func() { // also after a panic, or the hold would stay
		if !worked {
			b.flush(ctx)
		}
	}()
	err = request(model.WithMeter(ctx, b.meter))
	worked = err == nil
	if !b.began.IsZero() {
		ended := events.Event{Kind: events.Model, Name: b.service.Name(), Outcome: events.Outcome(ctx, err), Tokens: b.served, Micros: b.total.Micros}
		b.publish(b.payer.Origin, ended, b.began, err)
	}
	return err
}

// meter is a model.Meter.
func (b *billing) meter(ctx context.Context, quote model.Quote, try func(maxTokens int) model.Bill) error {
	b.flush(ctx)
	quote.Prompt = int(float64(quote.Prompt) * b.scale)
	request := budget.Request{Model: b.service.Name(), Price: b.service.Price(), Quote: quote}
	held, err := b.Meter.Reserve(ctx, b.payer, request)
	if err != nil {
		return err
	}
	b.unpaid = []store.Charge{{ID: held.ID}} // an empty charge only releases the hold
	if b.began.IsZero() {
		b.began = time.Now()
		b.publish(b.payer.Origin, events.Event{Kind: events.Model, Name: request.Model, Outcome: "started"}, b.began, nil)
	}
	used := try(held.MaxTokens)
	if !used.Free {
		guessed := used.Failed && used.Input == 0
		used.Input = cmp.Or(used.Input, quote.Prompt)
		b.unpaid = held.Settle(ctx, used.Usage)
		b.last, b.total = used.Usage, b.total.Plus(b.unpaid[0].Spend)
		if !guessed {
			b.served += b.unpaid[0].Tokens()
		}
	}
	if used.Failed {
		b.flush(ctx) // now, as the next try may be a minute away
	}
	return nil
}

func (b *billing) flush(ctx context.Context) {
	b.pay(ctx, b.unpaid...)
	b.unpaid = nil
}

// pay commits charges in a transaction of their own.
func (a *Agent) pay(ctx context.Context, charges ...store.Charge) {
	if len(charges) > 0 {
		_ = store.RetryWrite(ctx, a.Log, func(ctx context.Context) error { return a.Store.Apply(ctx, store.Effects{Charges: charges}) })
	}
}

// complete asks one model within the budget, and returns the reply's charges for the caller to commit.
// scale corrects the estimate of the request's size.
func (t *turn) complete(ctx context.Context, m Model, request model.Request, scale float64) (reply model.Reply, charges []store.Charge, err error) {
	b := &billing{Agent: t.Agent, payer: t.payer(), service: m, scale: scale}
	err = b.run(ctx, func(ctx context.Context) (err error) {
		reply, err = m.Complete(ctx, request)
		return err
	})
	reply.Usage.Output = cmp.Or(reply.Usage.Output, b.last.Output) // some providers report nothing
	reply.Usage.Estimate = request.Tokens()
	reply.Usage.Micros = b.total.Micros
	return reply, b.unpaid, err
}

// smallerMayFit reports whether the budget has refused a request only for the worst case of its prompt.
func smallerMayFit(err error) bool {
	refusal, ok := errors.AsType[*budget.Exceeded](err)
	return ok && refusal.Smaller
}

// Charge makes a request to a service within the budget of the turn that ctx belongs to.
// The request must make each try through model.Metered, as a model.Client does.
func (a *Agent) Charge(ctx context.Context, service Service, request func(context.Context) error) error {
	if unpaid, ok := ctx.Value(unpaidKey{}).(*[]store.Charge); ok { // otherwise the request could wait for its own turn's hold
		a.pay(ctx, *unpaid...)
		*unpaid = nil
	}
	payer, _ := ctx.Value(payerKey{}).(budget.Payer)
	b := &billing{Agent: a, payer: payer, service: service, scale: 1}
	defer b.flush(ctx)
	return b.run(ctx, request)
}

// Embedder returns a function that turns texts into vectors, within the budget of whoever caused that.
func (a *Agent) Embedder(m *model.Client, isOwner func(context.Context, store.Origin) bool) func(context.Context, store.Origin, []string) ([][]float32, error) {
	return func(ctx context.Context, origin store.Origin, texts []string) (vectors [][]float32, err error) {
		if payer, inTurn := ctx.Value(payerKey{}).(budget.Payer); !inTurn || payer.Origin.Person != origin.Person {
			owner := isOwner(ctx, origin)
			ctx = context.WithValue(ctx, payerKey{}, budget.Payer{Origin: origin, Owner: owner, Attended: owner && !inTurn && share.Of(ctx).Priority})
		}
		ctx, cancel := context.WithTimeout(ctx, a.Deadline)
		defer cancel()
		err = a.Charge(ctx, m, func(ctx context.Context) (err error) {
			vectors, err = m.Embed(ctx, texts)
			return err
		})
		return vectors, err
	}
}
