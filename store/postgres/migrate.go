package postgres

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

//go:embed migrations/*.sql
var scripts embed.FS

// migrations are applied in order, and their number is the schema's version. Each is a script, or a function that rewrites rows.
var migrations = []func(context.Context, pgx.Tx) error{
	script("migrations/0001.sql"),
	script("migrations/0002.sql"),
}

func script(name string) func(context.Context, pgx.Tx) error {
	return func(ctx context.Context, t pgx.Tx) error {
		sql, err := scripts.ReadFile(name)
		if err == nil {
			_, err = t.Exec(ctx, string(sql))
		}
		return err
	}
}

// migrate applies the migrations that the database lacks, all or none, while other nodes wait.
func (db *DB) migrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return pgx.BeginFunc(ctx, db.own, func(t pgx.Tx) error {
		if _, err := t.Exec(ctx, `select pg_advisory_xact_lock($1, 0)`, schemaLock); err != nil {
			return err
		}
		version, err := schemaVersion(ctx, t)
		if err != nil || version == len(migrations) {
			return err
		}
		if version > len(migrations) {
			return fmt.Errorf("its schema has version %d and this Magpie reads version %d: run the newer Magpie that wrote it", version, len(migrations))
		}
		for i := version; i < len(migrations); i++ {
			if err := migrations[i](ctx, t); err != nil {
				return fmt.Errorf("applying migration %d: %w", i+1, err)
			}
		}
		_, err = t.Exec(ctx, `update format set version = $1`, len(migrations))
		return err
	})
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
