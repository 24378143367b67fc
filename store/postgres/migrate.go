package postgres

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"magpie/internal/backoff"
	"magpie/store/internal/upgrade"
)

//go:embed migrations/*.sql
var scripts embed.FS

// migrations are applied in order, and their number is the schema's version. Each is a script, or a function that rewrites rows.
var migrations = []func(context.Context, pgx.Tx) error{
	script("migrations/0001.sql"),
	script("migrations/0002.sql"),
	script("migrations/0003.sql"),
	toFormat2,
}

const (
	// format is that of the stored values. Daemons of different formats cannot share a database.
	format = 2
	// formatSince is the first version of the schema that has this format.
	formatSince = 4
)

func script(name string) func(context.Context, pgx.Tx) error {
	return func(ctx context.Context, t pgx.Tx) error {
		sql, err := scripts.ReadFile(name)
		if err == nil {
			_, err = t.Exec(ctx, string(sql))
		}
		return err
	}
}

var (
	errMigrating = errors.New("another daemon is bringing the schema up to date")
	errOldNodes  = errors.New("its format must be upgraded, and an earlier Magpie is still using it: stop all of its daemons first")
)

// migrate applies the migrations that the database lacks, all or none. It waits for another
// node that is doing so, and for the lease of an earlier version's node that has been killed.
func (db *DB) migrate(ctx context.Context) error {
	for began := time.Now(); ; {
		err := db.tryMigrate(ctx)
		waits := errors.Is(err, errMigrating) || rolledBack(err) || errors.Is(err, errOldNodes) && time.Since(began) < db.lease
		if !waits || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

// tryMigrate may take any time once it has found work to do, but the server bounds each statement.
func (db *DB) tryMigrate(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	t, err := db.control.Begin(bounded)
	if err != nil {
		return err
	}
	defer func() { _ = t.Rollback(bounded) }() // if that fails, the connection is closed
	var locked bool
	if err := t.QueryRow(bounded, `select pg_try_advisory_xact_lock($1, 0)`, schemaLock).Scan(&locked); err != nil || !locked {
		return cmp.Or(err, errMigrating)
	}
	version, err := schemaVersion(bounded, t)
	if err != nil || version == len(migrations) {
		return err
	}
	if version > len(migrations) {
		return fmt.Errorf("its schema has version %d and this Magpie reads version %d: run the newer Magpie that wrote it", version, len(migrations))
	}
	if 0 < version && version < formatSince {
		// This comes before any table is locked, as a wait for that lock would stall the nodes that are running.
		if err := checkNoNodes(bounded, t); err != nil {
			return err
		}
	}
	for i := version; i < len(migrations); i++ {
		if err := migrations[i](ctx, t); err != nil {
			return fmt.Errorf("applying migration %d: %w", i+1, err)
		}
	}
	if _, err := t.Exec(ctx, `update format set version = $1`, len(migrations)); err != nil {
		return err
	}
	return t.Commit(ctx)
}

// schemaVersion creates only what is missing, so a user who was given the schema needs no right to make one.
func schemaVersion(ctx context.Context, t pgx.Tx) (version int, err error) {
	var schema, table bool
	err = t.QueryRow(ctx, `select exists (select from pg_namespace where nspname = 'magpie'),
		exists (select from pg_tables where schemaname = 'magpie' and tablename = 'format')`).Scan(&schema, &table)
	if err == nil && !schema {
		_, err = t.Exec(ctx, `create schema magpie`)
	}
	if err == nil && !table {
		_, err = t.Exec(ctx, `create table magpie.format as select 0 as version`)
	}
	if err == nil {
		err = t.QueryRow(ctx, `select version from magpie.format`).Scan(&version)
	}
	return version, err
}

func checkNoNodes(ctx context.Context, t pgx.Tx) error {
	var running bool
	if err := t.QueryRow(ctx, `select exists (select from nodes where expires > clock_timestamp())`).Scan(&running); err != nil || running {
		return cmp.Or(err, errOldNodes)
	}
	return nil
}

// toFormat2 rewrites the values, a batch at a time.
func toFormat2(ctx context.Context, t pgx.Tx) error {
	if err := checkNoNodes(ctx, t); err != nil { // one may have joined before its table was locked
		return err
	}
	if _, err := t.Exec(ctx, `set local idle_in_transaction_session_timeout = '1min'`); err != nil {
		return err
	}
	keys := map[string]string{"sessions": "id", "inbox": "session, seq", "journal": "session, conversation, position"}
	var format2 upgrade.Format2
	for _, table := range upgrade.Tables() {
		session, _, _ := strings.Cut(keys[table], ",")
		declare := fmt.Sprintf(`declare old_%s no scroll cursor for select ctid, %s, data from %[1]s order by %[3]s`, table, session, keys[table])
		if _, err := t.Exec(ctx, declare); err != nil {
			return err
		}
		for more := true; more; {
			var (
				place         pgtype.TID
				session, data []byte
				updates       pgx.Batch
			)
			rows, _ := t.Query(ctx, fmt.Sprintf(`fetch %d from old_%s`, itemsPerTrip, table)) // ForEachRow returns its error
			fetched, err := pgx.ForEachRow(rows, []any{&place, &session, &data}, func() error {
				if value := format2.Rewrite(table, string(session), data); value != nil {
					updates.Queue(`update `+table+` set data = $1 where ctid = $2`, value, place)
				}
				return nil
			})
			if err == nil {
				err = t.SendBatch(ctx, &updates).Close()
			}
			if err != nil {
				return err
			}
			more = fetched.RowsAffected() == itemsPerTrip
		}
	}
	return nil
}
