// Package tooltest has what the tests of tools share.
package tooltest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/agent/marks"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Person is the origin of a message in a private chat.
func Person(id store.ID) store.Origin {
	return store.Origin{Person: id, Account: id, Address: store.PrivateChat(id)}
}

// NewCall is a member's call, with its workspace among folders. The secrets are hidden from it.
func NewCall(t testing.TB, folders workspace.Folders, origin store.Origin, secrets ...string) *feature.Call {
	t.Helper()
	space, err := folders.Open(string(origin.Scope()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(space.Close)
	call := &feature.Call{Origin: origin, Workspace: space, Secrets: new(redact.Secrets)}
	for _, secret := range secrets {
		call.Secrets.Add(secret)
	}
	return call
}

// Run calls the tool of a name, with args as JSON.
func Run(ctx context.Context, all []feature.Tool, name string, call *feature.Call, args any) (string, error) {
	raw, err := json.Marshal(args)
	i := slices.IndexFunc(all, func(tool feature.Tool) bool { return tool.Name == name })
	if err != nil || i < 0 {
		return "", cmp.Or(err, errors.New("no such tool"))
	}
	return all[i].Run(ctx, call, string(raw))
}

// Told is a call's outcome as the model gets it.
func Told(result string, err error) string {
	if err != nil {
		return marks.Failure + err.Error()
	}
	return result
}

// Expect runs a tool and holds what the model is Told to contain want.
func Expect(t testing.TB, tool feature.Tool, call *feature.Call, args, want string) string {
	t.Helper()
	result := Told(tool.Run(t.Context(), call, args))
	Has(t, result, want)
	return result
}

// Has fails a test unless a text has all of the parts.
func Has(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.1500q", part, text)
		}
	}
}

// Lacks fails a test if a text has any of the parts.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %.1500q", part, text)
		}
	}
}

// Await waits for what a real process brings about, which no fake clock can hasten.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for ", what)
		}
	}
}

// Command runs a chat command, such as "/genes list", as the router would, and returns what it says.
// In a private chat the caller is an admin. The effects are left in the call.
func Command(t testing.TB, f feature.Feature, call *feature.Call, line string) string {
	t.Helper()
	name, text := feature.CutWord(line[1:])
	op, args, found := feature.FindCommand(f.Ops, name, text)
	if !found {
		t.Fatalf("no form fits %s", line)
	}
	call.Admin = call.Admin || call.Owner || !call.Origin.Address.Group
	call.Secrets = cmp.Or(call.Secrets, new(redact.Secrets))
	err := op.Permit(call, nil)
	if err == nil {
		err = op.Run(t.Context(), call, args)
	}
	if err := call.ReplyIfRefused(err); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	var said []string
	for _, message := range call.Outbox {
		said = append(said, message.Text)
	}
	return strings.Join(said, "\n")
}
