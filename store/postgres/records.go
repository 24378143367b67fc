package postgres

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
	"magpie/store/internal/rules"
)

func recordKey(kind string, scope store.ID, name string) key {
	return key{recordsTable, kind, string(scope), name}
}

const (
	recordColumns = `kind, scope, name, version, expires, data`
	// unexpired holds for a record at the time $1.
	unexpired = `(expires > $1) is not false`
)

// tableOf names where the records of a kind are read.
func tableOf(kind string) string {
	if kind == string(store.Tallies) {
		return "tallies"
	}
	return "records"
}

func rowToRecord(row pgx.CollectableRow) (r store.Record, err error) {
	var expires *int64
	err = row.Scan((*text)(&r.Kind), (*text)(&r.Scope), (*text)(&r.Name), &r.Version, &expires, (*[]byte)(&r.Data))
	if expires != nil {
		r.Expires = time.UnixMicro(*expires)
	}
	return r, err
}

func expiryOf(record store.Record) *int64 {
	if record.Expires.IsZero() {
		return nil
	}
	return new(record.Expires.UnixMicro())
}

// Record implements store.Store.
func (db *DB) Record(ctx context.Context, kind string, scope store.ID, name string) (store.Record, error) {
	found, err := list(ctx, db, rowToRecord, `select `+recordColumns+` from `+tableOf(kind)+`
		where `+unexpired+` and kind = $2 and scope = $3 and name = $4`, rules.Micros(time.Now()), kind, scope, name)
	return append(found, store.Record{Kind: kind, Scope: scope, Name: name})[0], err
}

// Records implements store.Store.
func (db *DB) Records(ctx context.Context, kind string, scope store.ID) ([]store.Record, error) {
	return db.records(ctx, kind, scope, "", math.MaxInt)
}

// Page implements store.Store.
func (db *DB) Page(ctx context.Context, kind string, scope store.ID, after string, limit int) ([]store.Record, error) {
	return db.records(ctx, kind, scope, after+"\x00", limit)
}

func (db *DB) records(ctx context.Context, kind string, scope store.ID, from string, limit int) ([]store.Record, error) {
	return list(ctx, db, rowToRecord, `select `+recordColumns+` from `+tableOf(kind)+`
		where `+unexpired+` and kind = $2 and scope = $3 and name >= $4 order by name limit $5`, rules.Micros(time.Now()), kind, scope, from, limit)
}

// Scopes implements store.Store. It jumps from each to the next in the index.
func (db *DB) Scopes(ctx context.Context, kind string) ([]store.ID, error) {
	first := `select scope from ` + tableOf(kind) + ` where ` + unexpired + ` and kind = $2`
	return list(ctx, db, rowToName[store.ID], `with recursive found (last) as (
			(`+first+` order by scope limit 1)
			union all select (`+first+` and scope > last order by scope limit 1) from found where last is not null
		) select last from found where last is not null`, rules.Micros(time.Now()), kind)
}

// readRecords reads versions, not data. It also locks the rows, which keeps purges off them.
func (t *tx) readRecords() {
	var kinds, scopes, names []string
	for k := range t.keys {
		if k.table == recordsTable {
			kinds = append(kinds, k.kind)
			scopes = append(scopes, k.scope)
			names = append(names, k.name)
		}
	}
	if len(names) > 0 {
		forEach(t.queue(`select r.* from unnest($2::bytea[], $3::bytea[], $4::bytea[]) as wanted (k, s, n), lateral (
				select kind, scope, name, version, expires, null::bytea from records where `+unexpired+` and kind = k and scope = s and name = n for update
			) r`, rules.Micros(time.Now()), byteas(kinds), byteas(scopes), byteas(names)), rowToRecord,
			func(r store.Record) { t.records[recordKey(r.Kind, r.Scope, r.Name)] = r })
	}
}

func (t *tx) Record(kind string, scope store.ID, name string) store.Record {
	k := recordKey(kind, scope, name)
	t.use(k)
	return t.records[k]
}

func (t *tx) PutRecord(r store.Record) {
	k := recordKey(r.Kind, r.Scope, r.Name)
	if r.Data == nil {
		delete(t.records, k)
		t.queue(`delete from records where kind = $1 and scope = $2 and name = $3`, r.Kind, r.Scope, r.Name)
		return
	}
	t.records[k] = r
	t.queue(`insert into records values ($1, $2, $3, $4, $5, $6) on conflict (kind, scope, name) do update set (version, expires, data) = ($4, $5, $6)`,
		r.Kind, r.Scope, r.Name, r.Version, expiryOf(r), t.encode(r.Data))
}

// Purge locks rows that were not known beforehand, so it may meet a deadlock, after which the write is repeated.
func (t *tx) Purge(order store.Purge) {
	maps.DeleteFunc(t.records, func(_ key, r store.Record) bool { return r.Kind == order.Kind && r.Scope == order.Scope })
	t.queue(`delete from records where kind = $1 and scope = $2`, order.Kind, order.Scope)
}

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
				insert into holds select $1, $2, $3, $4, $5, $6, $10 where not exists (select from passed)
			) select n from passed order by n`,
			hold.ID, n.id, hold.Day, byteas(hold.Accounts), hold.Tokens(), hold.Micros, byteas(accounts), tokens, micros, b.encode(rules.LostCharge(hold))),
			&passed, pgx.RowTo[int])
	})
	if err != nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.orphanHolds = append(db.orphanHolds, hold.ID)
	}
	if err != nil || len(passed) == 0 {
		return nil, err
	}
	return new(hold.Limits[passed[0]-1]), nil
}

func (t *tx) Charge(c store.Charge) {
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
		c.ID, c.Day, byteas(c.Accounts), rules.Micros(time.Now().Add(store.KeepTallies)), c.Requests, c.Input, c.Cached, c.Output, c.Micros)
}

// saveTally adds a dumped tally.
func (b *batch) saveTally(record store.Record) {
	s, err := store.Tallies.Decode(record)
	b.Fail(err)
	b.queue(`insert into shares (day, account, charges, expires, requests, input, cached, output, micros) values ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		record.Scope, record.Name, record.Version, expiryOf(record), s.Requests, s.Input, s.Cached, s.Output, s.Micros)
}
