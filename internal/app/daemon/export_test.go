package daemon

import (
	"io"
	"log/slog"

	"magpie/internal/app/config"
	"magpie/internal/feature"
	"magpie/store"
)

// OpenWith is Open with one more line in allFeatures.
func OpenWith(cfg *config.Config, line func(store.Store) feature.Feature) (*Daemon, error) {
	return open(cfg, io.Discard, slog.LevelError, func(w *wiring) feature.Set { return append(allFeatures(w), line(w.store)) })
}
