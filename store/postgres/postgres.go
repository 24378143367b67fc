// Package postgres keeps the store in PostgreSQL, for any number of daemons.
//
// Each daemon is a node with one row, which it renews. Its sessions, roles and holds refer to that
// row and are freed with it (node.go). A write takes its locks in one order and reads what it needs in one
// round trip, decides by package rules, and writes and commits in a second (tx.go). Leases go by the
// database's clock. All other times are chosen by daemons, and go by the clock of the one that asks.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"magpie/store"
)

const (
	// defaultLease and one beat are the longest that a dead node's work waits.
	defaultLease = 7 * time.Second
	// defaultConnections is the size of the pool, beside which a node has up to four of its own.
	defaultConnections = 10
	connectTimeout     = 5 * time.Second
	callTimeout        = 30 * time.Second
)

// The first halves of the keys of advisory locks. A node's lock has its id as the whole key.
const (
	schemaLock = 0x6d616700 + iota
	loadLock
	stripeLock
	limitLock
)

// DB is a store.Store.
type DB struct {
	pool *pgxpool.Pool
	// control serves the heartbeat, the maintenance and the notifications, which must not wait behind callers.
	control *pgxpool.Pool
	name    string
	lease   time.Duration
	log     *slog.Logger
	// timeout bounds a call, apart from its wait for a server that is away.
	timeout time.Duration

	node atomic.Pointer[node] // the latest, which may have ended

	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	close      sync.Once

	watchers  store.Watchers
	pending   atomic.Uint32 // the topics that are yet to be notified
	published chan struct{}

	mu          sync.Mutex
	receipts    []int64  // of writes that are known to be made
	orphanHolds []string // holds that may have been made, and that nobody will charge

	statements, roundTrips atomic.Int64 // sent so far, for BenchmarkTurn
}

var _ store.Store = (*DB)(nil)

// Open connects to a database, brings its schema "magpie" up to date, and joins the daemons that use it.
// Beside libpq's parameters, the URL may have pool_max_conns, and lease, a duration such as 7s.
func Open(ctx context.Context, url string, log *slog.Logger) (*DB, error) {
	db := &DB{name: "magpie " + rand.Text()[:12], log: log, timeout: callTimeout, published: make(chan struct{}, 1)}
	config, err := db.configure(url)
	if err != nil {
		return nil, err
	}
	db.life, db.stop = context.WithCancel(context.Background())
	control := config.Copy()
	control.MinConns, control.MinIdleConns, control.MaxConns = 0, 0, 3
	if db.pool, err = pgxpool.NewWithConfig(db.life, config); err != nil {
		return nil, explain(err)
	}
	if db.control, err = pgxpool.NewWithConfig(db.life, control); err == nil {
		if err = db.migrate(ctx); err == nil {
			err = db.join(ctx)
		}
		if err != nil {
			db.control.Close()
		}
	}
	if err != nil {
		db.stop()
		db.pool.Close()
		return nil, explain(err)
	}
	for _, loop := range []func(){db.heartbeat, db.maintain, db.listen, db.notifyLoop} {
		db.background.Go(loop)
	}
	return db, nil
}

func (db *DB) configure(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	// The parser's errors quote the URL, and a stray @ puts a piece of the password where errors show it.
	if err != nil || strings.Contains(config.ConnConfig.Database, "@") || strings.IndexByte(config.ConnConfig.Host, '@') > 0 && config.ConnConfig.Host[0] != '/' {
		return nil, errors.New("store.url cannot be read: write it as postgres://user:password@host:5432/database, " +
			"with signs in the password percent-encoded, and check its parameters and any files that they name")
	}
	conn := config.ConnConfig
	db.lease, err = time.ParseDuration(cmp.Or(conn.RuntimeParams["lease"], defaultLease.String()))
	if err != nil || db.lease < time.Second || db.lease > time.Hour {
		return nil, errors.New("the lease in store.url must be a duration from 1s to 1h, such as lease=7s")
	}
	delete(conn.RuntimeParams, "lease")
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // a call on a broken connection is repeated
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	maps.Copy(conn.RuntimeParams, map[string]string{
		"application_name":                    db.name,
		"search_path":                         "magpie",
		"default_transaction_isolation":       "read committed",
		"statement_timeout":                   fmt.Sprint(callTimeout.Milliseconds()),
		"idle_in_transaction_session_timeout": fmt.Sprint(db.lease.Milliseconds() / 2), // frees the locks of a node that stalls
		// Queues are empty when their statements are planned, and long when the plan matters.
		"enable_seqscan": "off",
		"jit":            "off",
	})
	return config, nil
}

// connect makes a connection outside the pools, which is left alone when this node ends.
func (db *DB) connect(ctx context.Context, purpose string) (conn *pgx.Conn, closeConn func(), err error) {
	config := db.pool.Config().ConnConfig
	config.RuntimeParams["application_name"] += " " + purpose
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "10min"
	conn, err = pgx.ConnectConfig(ctx, config)
	return conn, func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = conn.Close(ctx) // the server rolls back whatever is open
	}, err
}

// Close implements store.Store. Other nodes take over at once, and sessions that are still held count a crash.
func (db *DB) Close() error {
	db.close.Do(func() {
		db.stop()
		db.background.Wait()
		n := db.node.Load()
		closePool(n.life, db.pool)
		n.end()
		ctx, cancel := context.WithTimeout(context.Background(), db.attemptTimeout())
		defer cancel()
		if err := errors.Join(db.retire(ctx, n.id, !n.lapsed()), db.notify(ctx), db.deleteUnneeded(ctx)); err != nil {
			db.log.Warn("the other daemons cannot be told that this one has stopped, and will wait for its lease to end", "error", explain(err))
		}
		closePool(ctx, db.control)
	})
	return nil
}

// closePool waits for a pool's calls, but not past ctx: hanging up on a silent server takes long.
func closePool(ctx context.Context, pool *pgxpool.Pool) {
	ctx, closed := context.WithCancel(ctx)
	go func() {
		defer closed()
		pool.Close()
	}()
	<-ctx.Done()
}
