package bolt

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	"magpie/store"
)

// HoldsSuffix, after the store's path, names the file of holdNotes, one on each line.
const HoldsSuffix = ".holds"

// holdNote records a hold without a commit, so that the next Open can charge it if this process is killed.
type holdNote struct {
	Lost  store.Charge `json:"lost,omitzero"`
	Ended []string     `json:"ended,omitempty"` // the ids of the holds that end if Tx is committed
	Tx    int          `json:"tx,omitempty"`
}

// note does not fail: on a full disk a request still runs, and is charged with its reply.
func (db *DB) note(note holdNote) {
	_ = json.NewEncoder(db.notes).Encode(note)
	db.noted.Add(1)
	if !db.syncDue.Swap(true) { // against a power cut; a kill loses nothing that was written
		time.AfterFunc(time.Second, func() { db.syncDue.Store(false); _ = db.notes.Sync() })
	}
}

func (db *DB) noteHold(hold store.Hold) {
	hold.Spend = hold.Lost
	db.note(holdNote{Lost: hold.Charge})
}

// chargeLost charges the holds that the last process left open. It must run in the first commit after that one's.
func (t *tx) chargeLost(path string) error {
	lines, _ := os.ReadFile(path) // there is none after a clean stop
	lost := map[string]store.Charge{}
	for line := range bytes.Lines(lines) {
		var note holdNote
		if json.Unmarshal(line, &note) != nil || note.Tx == t.ID() { // the line or its commit was cut short
			continue
		}
		if note.Lost.Requests > 0 {
			lost[note.Lost.ID] = note.Lost
		}
		for _, id := range note.Ended {
			delete(lost, id)
		}
	}
	return each(slices.Collect(maps.Values(lost)), t.charge)
}

// Reserve implements store.Store. With one process, holds need no commit.
func (db *DB) Reserve(_ context.Context, hold store.Hold) (passed *store.Limit, err error) {
	// A hold is dropped under this lock, after its charge has been committed, so one of the two is always seen.
	db.holding.Lock()
	defer db.holding.Unlock()
	err = db.view(func(t *tx) error {
		for _, limit := range hold.Limits {
			var sofar tally
			if err := t.get(recordsBucket, tallyKey(limit.Account, hold.Day), &sofar); err != nil {
				return err
			}
			spent := sofar.Data
			for id := range db.heldOn[limit.Account] {
				if other := db.holds[id]; other.Day == hold.Day {
					spent = spent.Plus(other.Spend)
				}
			}
			if limit.Passed(spent.Plus(hold.Spend)) {
				passed = &limit
				return nil
			}
		}
		db.holds[hold.ID] = hold
		db.noteHold(hold)
		for _, account := range hold.Accounts {
			if db.heldOn[account] == nil {
				db.heldOn[account] = map[string]bool{}
			}
			db.heldOn[account][hold.ID] = true
		}
		return nil
	})
	return passed, err
}

func (db *DB) dropHolds(ids []string) {
	db.holding.Lock()
	defer db.holding.Unlock()
	for _, id := range ids {
		for _, account := range db.holds[id].Accounts {
			delete(db.heldOn[account], id)
			if len(db.heldOn[account]) == 0 {
				delete(db.heldOn, account)
			}
		}
		delete(db.holds, id)
	}
	if int(db.noted.Load()) > 1000+4*len(db.holds) { // most notes are of holds that have ended
		db.noted.Store(0)
		_ = os.Truncate(db.file.Path()+HoldsSuffix, 0)
		for _, hold := range db.holds {
			db.noteHold(hold)
		}
	}
}

// tally is a record of store.Tallies, which is read and written in one pass.
type tally struct {
	store.Record
	Data store.Spend `json:"data"`
}

func tallyKey(account store.ID, day string) key {
	return scopeKey(string(store.Tallies), store.ID(day)).tail(string(account))
}

func (t *tx) charge(charge store.Charge) error {
	t.charged = append(t.charged, charge.ID)
	return each(charge.Accounts, func(account store.ID) error {
		var sofar tally
		k := tallyKey(account, charge.Day)
		if err := t.get(recordsBucket, k, &sofar); err != nil {
			return err
		}
		if sofar.Version == 0 {
			return t.putRecord(store.Tallies.Put(store.ID(charge.Day), string(account), charge.Spend).For(store.KeepTallies))
		}
		// It keeps the expiry of the day's first charge, so the index is left alone.
		sofar.Version, sofar.Data = sofar.Version+1, sofar.Data.Plus(charge.Spend)
		return t.put(recordsBucket, k, sofar)
	})
}
