package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

// Reserve implements store.Store. It takes one round trip and waits for no disk, so its locks are short.
func (db *DB) Reserve(ctx context.Context, hold store.Hold) (*store.Limit, error) {
	n := db.node.Load()
	if !n.alive() {
		return nil, explain(errNoLease)
	}
	var (
		accounts       []string
		tokens, micros []int64
		passed         []int
	)
	for _, limit := range hold.Limits {
		accounts = append(accounts, string(limit.Account))
		tokens = append(tokens, limit.Tokens)
		micros = append(micros, limit.Micros)
	}
	err := db.run(ctx, func(b *batch) {
		lost := hold.Charge
		lost.Spend = hold.Lost
		heldOn := append(byteas(hold.Accounts), b.encode(lost)) // the last is no account, but what lostHolds reads
		b.lock(limitLock, accounts)
		b.queue(`with repeated as (delete from holds where id = $1) select set_config('synchronous_commit', 'off', true)`, hold.ID)
		// A charge and the end of its hold are one commit, so this one statement sees exactly one of the two.
		collect(b.queue(`with passed as (
				select n from unnest($7::bytea[], $8::bigint[], $9::bigint[]) with ordinality as bound (account, tokens, micros, n), lateral (
					select coalesce(sum(tokens), 0) + $5::bigint as tokens, coalesce(sum(micros), 0) + $6::bigint as micros from (
						select input + output as tokens, micros from shares where day = $3 and account = bound.account
						union all select tokens, micros from holds where day = $3 and bound.account = any(accounts)
					) parts
				) spent
				where bound.tokens > 0 and spent.tokens > bound.tokens or bound.micros > 0 and spent.micros > bound.micros
			), held as (
				insert into holds select $1, $2, $3, $4, $5, $6 where not exists (select from passed)
			) select n from passed order by n`,
			hold.ID, n.id, hold.Day, heldOn, hold.Tokens(), hold.Micros, byteas(accounts), tokens, micros), &passed, pgx.RowTo[int])
	})
	if err != nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.strays = append(db.strays, hold.ID)
	}
	if err != nil || len(passed) == 0 {
		return nil, err
	}
	return new(hold.Limits[passed[0]-1]), nil
}

// lostHolds ends a dead node's holds, and reads what must be charged for them.
func (t *tx) lostHolds(node int64, into *[]store.Charge) {
	collect(t.queue(`with ended as (delete from holds where node = $1 returning accounts[cardinality(accounts)] as lost)
		select lost from ended where position($2::bytea in lost) = 1`, node, "{"), into, rowToJSON[store.Charge])
}

func (t *tx) charge(c store.Charge) {
	t.queue(`with ended as (
			delete from holds where id = $1
		), charged as (
			select name, count(*) as times from unnest($3::bytea[]) name group by name
		), free as materialized ( -- or a plan may look again, and find another share each time
			select name, times, id from charged, lateral (select id from shares where day = $2 and account = name limit 1 for update skip locked) one
		), added as (
			update shares s set (charges, expires, requests, input, cached, output, micros) =
				(charges + times, $4, requests + times * $5, input + times * $6, cached + times * $7, output + times * $8, micros + times * $9)
			from free where s.day = $2 and s.account = name and s.id = free.id returning name
		) insert into shares (day, account, charges, expires, requests, input, cached, output, micros)
		select $2, name, times, $4, times * $5, times * $6, times * $7, times * $8, times * $9 from charged where name not in (select name from added)`,
		c.ID, c.Day, byteas(c.Accounts), micros(time.Now().Add(store.KeepTallies)), c.Requests, c.Input, c.Cached, c.Output, c.Micros)
}

// saveTally adds a dumped tally.
func (b *batch) saveTally(record store.Record) {
	s, err := store.Tallies.Decode(record)
	b.err = cmp.Or(b.err, err)
	b.queue(`insert into shares (day, account, charges, expires, requests, input, cached, output, micros) values ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		record.Scope, record.Name, record.Version, expiryOf(record), s.Requests, s.Input, s.Cached, s.Output, s.Micros)
}
