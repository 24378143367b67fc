//go:build unix

package rig

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"magpie/store/postgres/pgtest"
)

// Root is the repository, as seen from the scenarios.
const Root = ".."

// Postgres is the server that scenarios share. It starts when one first needs it.
var Postgres pgtest.Server

// Main builds the binary, unless MAGPIE holds the absolute path of one, and runs the scenarios.
func Main(m *testing.M) error {
	// Scenarios mostly sleep, so more of them run at once than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	if os.Getenv("MAGPIE") == "" {
		dir := filepath.Dir(built())
		_ = os.RemoveAll(dir) // of an interrupted run with the same process id
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if err := build(built(), ""); err != nil {
			return err
		}
	}
	defer Postgres.Close()
	m.Run()
	return nil
}

// build makes the binary as it ships, or with the race detector, which needs cgo, if the tests have it.
// One with tags is started many times over, so it goes without.
func build(binary, tags string) error {
	race, cgo := "-race=false", "CGO_ENABLED=0"
	if info, ok := debug.ReadBuildInfo(); ok && tags == "" && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race, cgo = "-race", "CGO_ENABLED=1"
	}
	cmd := exec.Command("go", "build", race, "-tags="+tags, "-buildvcs=false", "-o", binary, "magpie/cmd/magpie")
	cmd.Env = append(os.Environ(), cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building magpie: %w\n%s", err, output)
	}
	return nil
}

// Tagged returns the path of a binary with a build tag. It builds one, unless MAGPIE_TAG, in capitals, holds such a path.
func Tagged(t testing.TB, tag string) string {
	t.Helper()
	if given := os.Getenv("MAGPIE_" + strings.ToUpper(tag)); given != "" {
		return given
	}
	binary := filepath.Join(t.TempDir(), "magpie")
	if err := build(binary, tag); err != nil {
		t.Fatal(err)
	}
	return binary
}

// built is where Main puts the binary.
func built() string {
	return filepath.Join(os.TempDir(), fmt.Sprint("magpie-e2e-", os.Getpid()), "magpie")
}

// Binary is the path of the program under test.
func Binary(t testing.TB) string {
	t.Helper()
	if err := listSources(); err != nil {
		t.Fatal(err)
	}
	return cmp.Or(os.Getenv("MAGPIE"), built())
}

// listSources ties a cached result to the product, which the scenarios do not import: go test runs
// them again once a folder that they listed has changed. It notes only what is listed after m.Run
// has begun and lies within the repository, so a MAGPIE from elsewhere needs -count=1.
var listSources = sync.OnceValue(func() error {
	return filepath.WalkDir(Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != Root && (strings.HasPrefix(entry.Name(), ".") || path == filepath.Join(Root, "data")) {
			return fs.SkipDir
		}
		return err
	})
})
