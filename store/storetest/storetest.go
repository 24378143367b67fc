// Package storetest is the contract of store.Store, as tests that every back end runs.
package storetest

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"magpie/store"
)

// Backend prepares an empty store for a test. Each call of open opens it anew,
// as a daemon does after one that held sessions has died.
type Backend func(t *testing.T) (open func() store.Store)

// Run holds a back end to the contract. It uses no fake clock, since a database has its own.
func Run(t *testing.T, backend Backend) {
	for name, test := range map[string]func(*rig){
		"AcceptDropsRepeats":                acceptDropsRepeats,
		"EffectsAreAtomic":                  effectsAreAtomic,
		"ConcurrentWritersLoseNothing":      concurrentWritersLoseNothing,
		"RecordsAreVersioned":               recordsAreVersioned,
		"RecordsExpire":                     recordsExpire,
		"RecordsArePagedAndPurged":          recordsArePagedAndPurged,
		"SessionsAreListed":                 sessionsAreListed,
		"HistoryIsPagedAndPruned":           historyIsPagedAndPruned,
		"BacklogCountsTheWork":              backlogCountsTheWork,
		"HoldsKeepALimit":                   holdsKeepALimit,
		"HoldsAreChargedAfterACrash":        holdsAreChargedAfterACrash,
		"WatchSignals":                      watchSignals,
		"ClaimIsFairAndExclusive":           claimIsFairAndExclusive,
		"TurnSurvivesACrash":                turnSurvivesACrash,
		"WaitingCountsNoCrash":              waitingCountsNoCrash,
		"ReleaseCountsNoCrash":              releaseCountsNoCrash,
		"QuietInputsAreBounded":             quietInputsAreBounded,
		"InputsWaitAndReplace":              inputsWaitAndReplace,
		"InterruptFencesTheHolder":          interruptFencesTheHolder,
		"RestartHidesTheConversation":       restartHidesTheConversation,
		"ConversationsAreResumedAndDeleted": conversationsAreResumedAndDeleted,
		"InputIsReplacedInPlace":            inputIsReplacedInPlace,
		"LettersAbsorbOthers":               messagesAbsorbOthers,
		"WorkIsTakenByChannel":              workIsTakenByChannel,
		"InterruptDiscards":                 interruptDiscards,
		"ParkedTurnWaits":                   parkedTurnWaits,
		"ParentWaitsForItsChildren":         parentWaitsForItsChildren,
		"TrimAndDiscard":                    trimAndDiscard,
		"LettersGoInOrder":                  messagesGoInOrder,
		"HeldLettersWaitForTheChat":         heldMessagesWaitForTheChat,
		"JobsFireOnce":                      tasksFireOnce,
		"RolesAreLedSideBySide":             rolesAreLedSideBySide,
		"ALeaderWritesAndReturns":           aLeaderWritesAndReturns,
		"NamesAreBytes":                     namesAreBytes,
		"LoadIsAllOrNothing":                loadIsAllOrNothing,
		"JobsAreListed":                     tasksAreListed,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, open: backend(t)}
			r.db = r.open()
			t.Cleanup(func() { r.must(r.db.Close()) })
			test(r)
		})
	}
}

type rig struct {
	*testing.T
	db   store.Store
	open func() store.Store
}

func (r *rig) crash() {
	r.must(r.db.Close())
	r.db = r.open()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) fails(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got error %v, want %v", err, want)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) apply(effects store.Effects) {
	r.Helper()
	r.must(r.db.Apply(r.Context(), effects))
}

func origin(person string) store.Origin {
	id := store.NewID("test", person)
	return store.Origin{Person: id, Account: id, Address: store.PrivateChat(id)}
}

// inAnHour is a time that every back end keeps exactly.
func inAnHour() time.Time { return time.Now().Add(time.Hour).Truncate(time.Second) }

func texts[T any](items []T, text func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, text(item))
	}
	return all
}

func list(items ...string) []string { return items }
