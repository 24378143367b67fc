package storetest

import (
	"context"
	"sync"

	"magpie/store"
)

func rolesAreLedSideBySide(r *rig) {
	ctx, cancel := context.WithCancel(r.Context())
	var began, returned sync.WaitGroup
	for _, role := range list("a", "b\x00\xff") {
		began.Add(1)
		returned.Go(func() {
			r.db.Lead(ctx, role, func(ctx context.Context) {
				began.Done()
				<-ctx.Done()
			})
		})
	}
	began.Wait()
	cancel()
	returned.Wait()
	r.lead("a", func(context.Context) {})
}

// lead fails unless work runs exactly once.
func (r *rig) lead(role string, work func(context.Context)) {
	r.Helper()
	runs := 0
	r.db.Lead(r.Context(), role, func(ctx context.Context) {
		runs++
		work(ctx)
	})
	r.equal("runs", runs, 1)
}

func aLeaderWritesAndReturns(r *rig) {
	type key struct{}
	r.db.Lead(context.WithValue(r.Context(), key{}, "kept"), "a", func(ctx context.Context) {
		r.equal("the context's value", ctx.Value(key{}), "kept")
	})
	r.lead("a", func(ctx context.Context) {
		r.must(r.db.Apply(ctx, store.Effects{Outbox: []store.Outgoing{origin("ann").Reply("hi")}}))
		outbox, _, err := r.db.Due(ctx, "test", 9, nil)
		r.must(err)
		r.equal("due", texts(outbox, letterText), list("hi"))
		r.must(r.db.Settle(context.WithoutCancel(ctx), store.Outcome{Message: outbox[0], Finished: true}))
	})
	r.crash()
	r.lead("a", func(context.Context) { r.equal("due", r.due(), list()) })
}
