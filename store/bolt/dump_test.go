package bolt

import (
	"context"
	"errors"
	"testing"

	"magpie/store"
)

func TestHalfLoadedFileIsRefused(t *testing.T) {
	path := newPath(t)
	db := open(t, path)
	// Closing leaves the file as a kill would.
	if db.Load(t.Context(), func(context.Context, func(store.Item) error) error { return db.Close() }) == nil {
		t.Error("the load did not fail")
	}
	if _, err := Open(path); !errors.Is(err, errHalfLoaded) {
		t.Errorf("got %v", err)
	}
}
