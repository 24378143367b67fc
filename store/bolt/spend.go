package bolt

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"magpie/store"
	"magpie/store/internal/rules"
)

// HoldsSuffix follows the store's path in the name of the log of its holds.
const HoldsSuffix = ".holds"

// holds are kept in memory, since commits for them would slow every turn. So that the next Open can charge
// them after a kill, each change is appended to a log, as the store.Charge to make then. An id's last line counts.
//
// A hold's end is logged after the commit that charges it, and before the next. That commit
// stores its ids under chargedKey, so a kill between the two charges nothing twice.
type holds struct {
	mu      sync.Mutex
	open    map[string]store.Hold
	sums    map[accountDay]store.Spend // of the open holds
	path    string
	log     *os.File // nil if it cannot be made: a full disk must not keep the store from opening
	lines   int
	syncDue atomic.Bool
}

type accountDay struct {
	account store.ID
	day     string
}

// newHolds begins a new log. The old one must have been charged.
func newHolds(path string) *holds {
	_ = os.Remove(path)
	log, _ := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	return &holds{open: map[string]store.Hold{}, sums: map[accountDay]store.Spend{}, path: path, log: log}
}

// add opens a hold, in place of any other with its id.
func (h *holds) add(hold store.Hold) {
	h.drop(hold.ID)
	h.open[hold.ID] = hold
	for _, account := range hold.Accounts {
		of := accountDay{account, hold.Day}
		h.sums[of] = h.sums[of].Plus(hold.Spend)
	}
}

func (h *holds) drop(id string) {
	hold := h.open[id]
	delete(h.open, id)
	for _, account := range hold.Accounts {
		of := accountDay{account, hold.Day}
		if h.sums[of] = h.sums[of].Minus(hold.Spend); h.sums[of] == (store.Spend{}) {
			delete(h.sums, of)
		}
	}
}

// write logs a hold. It does not fail: on a full disk a request still runs, and is charged with its reply.
func (h *holds) write(hold store.Hold) {
	_ = json.NewEncoder(h.log).Encode(rules.LostCharge(hold))
	h.lines++
	if !h.syncDue.Swap(true) { // against a power cut; a kill loses nothing that was written
		time.AfterFunc(time.Second, func() { h.syncDue.Store(false); _ = h.log.Sync() })
	}
}

// end drops the holds whose charges have been committed.
func (h *holds) end(ids []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		h.drop(id)
		h.write(store.Hold{Charge: store.Charge{ID: id}})
	}
	if h.lines > 1000+4*len(h.open) { // most lines are of holds that have ended
		h.lines = 0
		_ = os.Truncate(h.path, 0)
		for _, hold := range h.open {
			h.write(hold)
		}
	}
}

// close leaves the log only if there is something to charge.
func (h *holds) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.log.Close() == nil && len(h.open) == 0 {
		_ = os.Remove(h.path)
	}
}

// chargeLost charges the holds that the last process left open in its log.
func (t *tx) chargeLost(path string) {
	lines, _ := os.ReadFile(path) // there is none after a clean stop
	lost := map[string]store.Charge{}
	for line := range bytes.Lines(lines) {
		var logged struct {
			store.Charge
			// A line of format 1 has one of these instead.
			Lost  store.Charge
			Ended []string
		}
		if json.Unmarshal(line, &logged) != nil {
			continue // it was cut short
		}
		if logged.Lost.ID != "" {
			logged.Charge = logged.Lost
		}
		lost[logged.ID] = logged.Charge
		for _, id := range logged.Ended {
			delete(lost, id)
		}
	}
	t.get(metaBucket, key(chargedKey), &t.charged) // and this commit stores them again, as the log outlasts it
	for _, id := range t.charged {
		delete(lost, id)
	}
	rules.ChargeLost(t, maps.Values(lost))
}

// Reserve implements store.Store.
func (db *DB) Reserve(_ context.Context, hold store.Hold) (*store.Limit, error) {
	// A hold ends under this lock, after its charge has been committed, so one of the two is always seen.
	db.holds.mu.Lock()
	defer db.holds.mu.Unlock()
	passed, err := read(db, func(t *tx) *store.Limit {
		for _, limit := range hold.Limits {
			spent, _ := t.tally(hold.Day, limit.Account)
			held := db.holds.sums[accountDay{limit.Account, hold.Day}]
			if limit.Passed(spent.Plus(held).Plus(hold.Spend)) {
				return &limit
			}
		}
		return nil
	})
	if passed == nil && err == nil {
		db.holds.add(hold)
		db.holds.write(hold)
	}
	return passed, err
}

// tally reads what an account has spent on a day, and the record that holds it.
func (t *tx) tally(day string, account store.ID) (spent store.Spend, record store.Record) {
	if record = t.Record(string(store.Tallies), store.ID(day), string(account)); record.Version != 0 {
		t.decode(recordsBucket, record.Data, &spent)
	}
	return spent, record
}

func (t *tx) Charge(charge store.Charge) {
	t.charged = append(t.charged, charge.ID)
	for _, account := range charge.Accounts {
		spent, old := t.tally(charge.Day, account)
		record := store.Tallies.Put(old.Scope, old.Name, spent.Plus(charge.Spend)).For(store.KeepTallies)
		record.Version = old.Version + 1
		t.PutRecord(record)
	}
}
