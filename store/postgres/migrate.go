package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

// migrations are applied in the order of their names. Their number is the schema's version.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate applies the migrations that the database lacks, all or none, while other nodes wait.
func (db *DB) migrate(ctx context.Context) error {
	names, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return pgx.BeginFunc(ctx, db.own, func(t pgx.Tx) error {
		if _, err := t.Exec(ctx, `select pg_advisory_xact_lock($1, 0)`, schemaLock); err != nil {
			return err
		}
		version, err := schemaVersion(ctx, t)
		if err != nil || version == len(names) {
			return err
		}
		if version > len(names) {
			return fmt.Errorf("its schema has version %d and this Magpie reads version %d: run the newer Magpie that wrote it", version, len(names))
		}
		for _, name := range names[version:] {
			script, err := migrations.ReadFile(name)
			if err == nil {
				_, err = t.Exec(ctx, string(script))
			}
			if err != nil {
				return fmt.Errorf("applying %s: %w", name, err)
			}
		}
		_, err = t.Exec(ctx, `update format set version = $1`, len(names))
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
