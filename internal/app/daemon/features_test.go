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

	"magpie/channels"
	"magpie/internal/app/config"
	"magpie/internal/feature"
	"magpie/store"
)

// notErased lists the kinds of record that /forget all does not purge, and why it need not.
var notErased = map[string]string{
	"budget":             "the operator's limits",
	"budget-warning":     "a mark that the owners were told",
	"control":            "counts for all chats, under the guard's own names",
	"outage":             "a mark that the owners were told",
	"asked.zone":         "a mark that someone was asked, which is kept with their settings",
	"background":         "the shell's Wipe ends the processes, and with them their records",
	"interpreter":        "the shell's Wipe purges it",
	"component":          "the components' Wipe takes out the chat's subscriptions",
	"component-progress": "the components' Wipe deletes it with its subscription",
	"component-streak":   "a count of failures",
	"component-shown":    "a hash of a component's files",
	"component-swapped":  "a mark on a component",

	"person": "settings, which stay", "chat": "settings, which stay", "link": "settings, which stay", "route": "an address",
	"admission": "a right", "owner": "a right", "console.session": "a sign-in", "console.link": "a code that expires",
	"link.code": "a code that expires", "claim.code": "a code that expires", "send.key": "a key that expires",
	"stranger": "a mark", "stranger.announced": "a mark", "stranger.count": "a count", "awaited": "a mark", "slowed": "a mark", "streak": "a count",
	"arrival": "a message's id", "cursor": "a message's id", "heard": "a message's id", "serial": "a count", "preview": "a message's id",
	"chat.first": "a chat's id", "chat.current": "a chat's id", "approval": "a session's id", "forwarded": "a time",
	"undelivered-file": "the name of a file, which the hourly sweep deletes once its message is erased",
	"setup.message":    "is deleted when the daemon first starts, before any command",
	"witness":          "belongs to the daemon", "doctor": "belongs to the daemon", "console.probe": "belongs to the daemon",
}

// overwritten lists the kinds of record that /forget all writes for the chat, and what they then hold.
var overwritten = map[string]string{
	"memory.stamp":   "a new stamp, which makes every profile out of date",
	"memory.head":    "the name of the latest change, which makes every cache out of date",
	"erased":         "the time of the erasure",
	"version.erased": "the time of the erasure",
}

func openEmpty(t *testing.T) *wiring {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, Platforms())
	if err != nil {
		t.Fatal(err)
	}
	logger := slog.Default()
	cfg.DataDir = t.TempDir()
	d, err := Open(cfg, io.Discard, slog.LevelError)
	if err != nil {
		t.Fatal(err)
	}
	d.unlisten()
	t.Cleanup(func() {
		_ = d.Close()
		slog.SetDefault(logger)
	})
	return d.current.Load()
}

// Whoever declares a new kind of record, anywhere, must erase it, or say above why it need not be.
func TestEveryKindOfRecordIsErased(t *testing.T) {
	const chat = "terminal:local"
	w := openEmpty(t)
	var effects store.Effects
	for range 2 { // the first only warns
		if err := w.store.Apply(t.Context(), effects); err != nil {
			t.Fatal(err)
		}
		var err error
		message := channels.Message{Chat: store.PrivateChat(chat), Sender: "local", Addressed: true, Text: "/forget all yes"}
		if effects, err = w.Route(t.Context(), message); err != nil {
			t.Fatal(err)
		}
	}
	erased := map[string]bool{}
	for _, purge := range effects.Purges {
		if purge.Scope == chat {
			erased[purge.Kind] = true
		}
	}
	for _, write := range effects.Records {
		ofChat := write.Scope == chat || write.Scope == "" && write.Name == chat
		if ofChat && (write.Data == nil || overwritten[write.Kind] != "") {
			erased[write.Kind] = true
		}
	}
	declared := kindsOfRecord(t)
	for kind, file := range declared {
		if erased[kind] == (notErased[kind] != "") {
			t.Errorf("%s: the records %q must either be purged by their feature's Erase, or be listed in notErased", file, kind)
		}
	}
	for kind := range overwritten {
		if !erased[kind] {
			t.Errorf("overwritten lists %q, which /forget all does not write", kind)
		}
	}
	for kind := range notErased {
		if declared[kind] == "" {
			t.Errorf("notErased lists %q, which nothing declares", kind)
		}
	}
}

func TestOpsAreWellFormed(t *testing.T) {
	ops, helps := openEmpty(t).router.Ops(), map[string]int{}
	for _, op := range ops {
		if op.Route != "" && op.Serve == nil && (op.Run == nil || !strings.Contains(op.Route, "{")) {
			t.Errorf("%s needs Serve, or else Run and a wildcard", op.Route)
		}
		if op.Route != "" && (op.Need == feature.Anyone || op.Check != nil) {
			t.Errorf("%s is a route, so it can neither be open to Anyone nor have a Check", op.Route)
		}
		if op.Command == "" {
			continue
		}
		if op.Workspace && op.Queue == feature.Immediate {
			t.Errorf("/%s opens the workspace, so it must be queued", op.Command)
		}
		// The form itself, with the first of each choice, is a message that it must be the one to take.
		_, text := feature.CutWord(regexp.MustCompile(`\|\S+| \[.*`).ReplaceAllString(op.Command, ""))
		if taken, _, _ := feature.FindCommand(ops, op.Name(), text); taken.Command != op.Command {
			t.Errorf("/%s is hidden by /%s, which comes first", op.Command, taken.Command)
		}
		if _, _, found := feature.FindCommand(ops, op.Name(), ""); !found {
			t.Errorf("/%s by itself has no form", op.Name())
		}
		if op.Help != "" {
			helps[op.Name()]++
		}
		if helps[op.Name()] > 1 {
			t.Errorf("/%s has more than one Help", op.Name())
		}
	}
}

// kindsOfRecord finds, with their files, the kinds that are declared in the product.
func kindsOfRecord(t *testing.T) map[string]string {
	declaration := regexp.MustCompile(`store\.Kind\[.*\](?:\(| += )"([^"]+)"`)
	module, kinds := os.DirFS("../../.."), map[string]string{}
	err := fs.WalkDir(module, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == "e2e" || path == "store/storetest" {
			return fs.SkipDir
		}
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
	return kinds
}
