package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"magpie/store"
)

const (
	// witnesses holds the host of each daemon on a shared store, under the name of a file that it has put on its volume.
	witnesses     = store.Kind[string]("witness")
	witnessPrefix = "witness-"
	witnessEvery  = 30 * time.Second
	maxNodes      = 256
	seatLock      = "node.lock"
)

// shared reports whether other daemons may use the store and the data folder.
func (c *config) shared() bool { return c.Store.URL != "" }

// seat gives a daemon the lowest number that no other on its volume has, for the files that are its alone.
type seat struct {
	number int
	lock   *flock.Flock // nil without a shared store, whose file is the lock
}

func takeSeat(cfg *config) (seat, error) {
	folder := filepath.Join(cfg.DataDir, controlFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return seat{}, err
	}
	if !cfg.shared() {
		return seat{}, nil
	}
	for number := range maxNodes {
		s := seat{number: number}
		s.lock = flock.New(filepath.Join(folder, s.name(seatLock)))
		if locked, err := s.lock.TryLock(); locked || err != nil {
			return s, err
		}
	}
	return seat{}, fmt.Errorf("%d daemons are using it already", maxNodes)
}

// seated reports whether a daemon on any host has a seat. Only this host's answer at their sockets.
func seated(dataDir string) bool {
	folder := filepath.Join(dataDir, controlFolder)
	for number := range maxNodes {
		lock := flock.New(filepath.Join(folder, seat{number: number}.name(seatLock)), flock.SetFlag(os.O_RDWR))
		locked, err := lock.TryLock()
		_ = lock.Close()
		if err == nil && !locked {
			return true
		}
	}
	return false
}

// name makes a file's name the seat's own. The first seat's are as they are given.
func (s seat) name(file string) string {
	if s.number == 0 {
		return file
	}
	return strings.Replace(file, ".", fmt.Sprintf("-%d.", s.number+1), 1)
}

func (s seat) leave() error {
	if s.lock == nil {
		return nil
	}
	return s.lock.Close()
}

// witness lets the other daemons test whether they see this one's volume, and warns if it does not see theirs.
func (d *daemon) witness(ctx context.Context, dataDir string) {
	name := witnessPrefix + rand.Text()
	file := filepath.Join(dataDir, controlFolder, name)
	host, _ := os.Hostname() // it only helps to say which daemon is meant
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if d.store.Apply(ctx, store.Effects{Records: []store.Record{witnesses.Delete("", name)}}) == nil {
			_ = os.Remove(file) // or a later daemon does
		}
	}()
	warned := false
	for wait := time.Duration(0); store.Sleep(ctx, wait); wait = witnessEvery {
		if err := os.WriteFile(file, []byte(host), 0o600); err != nil {
			continue // the others would take its absence for a volume of their own
		}
		if d.store.Apply(ctx, store.Effects{Records: []store.Record{witnesses.Put("", name, host).For(3 * witnessEvery)}}) != nil {
			continue
		}
		dropOldWitnesses(dataDir)
		_, unseen, _ := unseenHosts(ctx, d.store, dataDir) // the next round tries again
		if len(unseen) > 0 && !warned {
			d.log.Warn("this daemon does not see the same data_dir as others, so people's files will seem to come and go: mount one shared volume there on every node", "others", unseen)
		}
		warned = len(unseen) > 0
	}
}

// dropOldWitnesses deletes the files that killed daemons have left.
func dropOldWitnesses(dataDir string) {
	folder := filepath.Join(dataDir, controlFolder)
	files, _ := os.ReadDir(folder) // the next round tries again
	for _, file := range files {
		info, err := file.Info()
		if err == nil && strings.HasPrefix(file.Name(), witnessPrefix) && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
}

// unseenHosts counts the daemons on a store, and names the hosts of those whose volume is not the one at dataDir.
func unseenHosts(ctx context.Context, s store.Store, dataDir string) (daemons int, hosts []string, err error) {
	records, err := s.Records(ctx, string(witnesses), "")
	for _, record := range records {
		if _, err := os.Stat(filepath.Join(dataDir, controlFolder, record.Name)); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if host, version, _ := witnesses.Get(ctx, s, "", record.Name); version != 0 { // it may just have left
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return len(records), slices.Compact(hosts), err
}
