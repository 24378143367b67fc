package daemon

import (
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"magpie/internal/app/config"
)

// notErased lists the features' kinds of record that no Erase purges, and why none needs to.
var notErased = map[string]string{
	"budget":             "the operator's limits",
	"budget-warning":     "a mark that the owners were told",
	"control":            "counts for all chats, under the guard's own names",
	"outage":             "a mark that the owners were told",
	"asked.zone":         "a mark that someone was asked, which is kept with their settings",
	"background":         "the shell's Wipe ends the jobs, and with them their records",
	"interpreter":        "the shell's Wipe purges it",
	"component":          "the components' Wipe takes out the chat's subscriptions",
	"component-progress": "the components' Wipe deletes it with its subscription",
	"component-streak":   "a count of failures",
	"component-shown":    "a hash of a component's files",
	"component-swapped":  "a mark on a component",
}

// A feature that brings a new kind of record must erase it, or say above why it need not.
func TestEveryKindOfRecordOfAFeatureIsErased(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, Platforms())
	if err != nil {
		t.Fatal(err)
	}
	defer slog.SetDefault(slog.Default())
	cfg.DataDir = t.TempDir()
	d, err := Open(cfg, io.Discard, slog.LevelError)
	if err != nil {
		t.Fatal(err)
	}
	d.unlisten()
	defer func() { _ = d.Close() }()

	erased := map[string]bool{}
	for _, f := range d.current.Load().router.Features {
		if f.Erase == nil {
			continue
		}
		effects, err := f.Erase(t.Context(), "test:ann")
		if err != nil {
			t.Fatal(f.Name, err)
		}
		for _, purge := range effects.Purges {
			erased[purge.Kind] = true
		}
		for _, replaced := range effects.Records {
			erased[replaced.Kind] = true
		}
	}
	declared := kindsOfRecord(t, "agent", "scheduler", "skills")
	for kind, file := range declared {
		if erased[kind] == (notErased[kind] != "") {
			t.Errorf("%s: the records %q must either be purged by their feature's Erase, or be listed in notErased", file, kind)
		}
	}
	for kind := range notErased {
		if declared[kind] == "" {
			t.Errorf("notErased lists %q, which no feature has", kind)
		}
	}
}

// kindsOfRecord finds, with their files, the kinds that are declared below some folders of the module.
func kindsOfRecord(t *testing.T, folders ...string) map[string]string {
	declaration := regexp.MustCompile(`store\.Kind\[.*\](?:\(| += )"([^"]+)"`)
	module, kinds := os.DirFS("../../.."), map[string]string{}
	for _, folder := range folders {
		err := fs.WalkDir(module, folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			code, err := fs.ReadFile(module, path)
			for _, match := range declaration.FindAllSubmatch(code, -1) {
				kinds[string(match[1])] = path
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return kinds
}
