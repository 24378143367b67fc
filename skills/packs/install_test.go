package packs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/safefs"
	"magpie/internal/web"
)

func trips(folder, body string) member {
	return member{name: folder + "SKILL.md", content: skillText("trips", "Plans journeys", body)}
}

func TestInstallFindsTheSkillsOfAnArchive(t *testing.T) {
	several := []member{{name: "repo/README.md", content: "All of them."}, trips("repo/skills/a/", ""),
		{name: "repo/.claude/skills/bills/SKILL.md", content: "Pays bills."}, trips("__MACOSX/repo/", "")}
	for _, c := range []struct {
		members    []member
		only, want string
	}{
		{[]member{trips("", "")}, "", "trips"},
		{[]member{{name: "./"}, trips("./trips-main/", ""), {name: "./trips-main/examples/SKILL.md", content: "Part of it."}}, "", "trips"},
		{[]member{trips(`windows\`, "")}, "", "trips"},
		{[]member{{name: "README.md", content: "Has no name."}}, "", "upload"},
		{several, "", "bills trips"},
		{several, "bills", "bills"},
	} {
		for _, pack := range []func(*rig, ...member) string{(*rig).zip, (*rig).tar, (*rig).tarGz} {
			r := newRig(t)
			r.upload("upload.bin", pack(r, c.members...))
			shown, approve := r.ask(args{"path": "upload.bin", "name": c.only})
			tooltest.Has(t, shown, append(strings.Fields(c.want), "from upload.bin", "size: 1 KB")...)
			r.holds(r.config.Dir, "")
			_, err := approve()
			r.must(err)
			r.holds(r.config.Dir, c.want)
			r.holds(r.pendingDir(), "")
			tooltest.Lacks(t, r.use("bob", args{"action": "list"}), "cannot load")
		}
	}
}

func TestBadArchivesLeaveNothing(t *testing.T) {
	r := newRig(t)
	good := trips("t/", "")
	whole := r.tarGz(good)
	for _, c := range []struct{ archive, want string }{
		{r.zip(good, member{name: "../x"}), "leads out"},
		{r.zip(good, member{name: `t\..\..\x`}), "leads out"},
		{r.zip(good, member{name: `C:\x`}), "leads out"},
		{r.tar(good, member{name: filepath.Join(r.data, "x")}), "leads out"},
		{r.zip(good, member{name: "t/l", typ: tar.TypeSymlink}), "is a link"},
		{r.tar(good, member{name: "t/l", typ: tar.TypeSymlink}), "is a link"},
		{r.tarGz(good, member{name: "t/l", typ: tar.TypeLink}), "is a link"},
		{r.tar(good, member{name: "t/p", typ: tar.TypeFifo}), "special file"},
		{r.zip(good, member{name: strings.Repeat("d/", 30) + "x"}), "folders deep"},
		{r.zip(good, good), "exists"},
		{r.zip(slices.Repeat([]member{{name: "d/"}}, maxMembers+1)...), "unpacks to more"},
		{r.tar(slices.Repeat([]member{{name: "d/"}}, maxMembers+1)...), "unpacks to more"},
		{r.zip(good, trips("u/", "")), "two skills called trips"},
		{r.zip(good, member{name: "u/SKILL.md"}), "its skill u cannot load"},
		{r.zip(member{name: "x.txt"}), "no SKILL.md"},
		{whole[:len(whole)-4], "damaged"},
		{"PK\x03\x04", "damaged"},
		{"<html>", "not a zip"},
		{"", "not a zip"},
	} {
		r.upload("a.zip", c.archive)
		tooltest.Has(t, r.use("ann", args{"action": "install", "path": "a.zip"}), "error: a.zip cannot be installed", c.want)
		r.holds(r.config.Dir, "")
		r.holds(r.pendingDir(), "")
		r.holds(r.data, "skills skills.pending workspaces")
	}
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	r := newRig(t)
	root, err := os.OpenRoot(r.data)
	r.must(err)
	defer root.Close()
	u := &unpacker{out: safefs.Extractor{Root: root}, room: 1000, folders: map[string]bool{".": true}}
	bomb := r.tarGz(member{name: "a", content: strings.Repeat("0", 600)}, member{name: "b", content: strings.Repeat("0", 1<<20)})
	if err := u.gzip(strings.NewReader(bomb)); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
	if info, err := root.Stat("b"); err != nil || info.Size() > 400 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestWhatIsInstalledIsWhatWasApproved(t *testing.T) {
	r := newRig(t)
	r.put("trips/stale.txt", "")
	r.upload("t.zip", r.zip(trips("", "First.")))
	shown, approve := r.ask(args{"path": "t.zip"})
	tooltest.Has(t, shown, "trips (files: 1, size: 1 KB)\nPlans journeys", "It replaces")
	r.upload("t.zip", r.zip(trips("", "Second.")))
	_, approveSecond := r.ask(args{"path": "t.zip"})

	r.Library = New(r.config) // a restart
	_, err := approve()
	r.must(err)
	tooltest.Has(t, r.loaded("bob", "trips"), "First.")
	r.holds(filepath.Join(r.config.Dir, "trips"), "SKILL.md")

	for range maxPending + 1 {
		for _, name := range listOlder(r.pendingDir(), "", 0) {
			info, err := os.Stat(name)
			r.must(err)
			r.must(os.Chtimes(name, time.Time{}, info.ModTime().Add(-time.Minute)))
		}
		r.ask(args{"path": "t.zip"})
	}
	if kept := listOlder(r.pendingDir(), "", 0); len(kept) != maxPending {
		t.Errorf("%d archives are kept", len(kept))
	}
	_, err = approveSecond()
	tooltest.Has(t, fmt.Sprint(err), "no longer kept")
	tooltest.Has(t, r.loaded("bob", "trips"), "First.")
}

func TestInstallFromAURL(t *testing.T) {
	r := newRig(t)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/notes/SKILL.md":
			fmt.Fprintf(w, "Version %d.", requests.Add(1))
		case "/huge.zip":
			_, _ = io.WriteString(w, strings.Repeat("0", maxArchive+1))
		default:
			http.NotFound(w, request)
		}
	}))
	defer server.Close()
	shown, approve := r.ask(args{"url": strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/notes/SKILL.md"})
	tooltest.Has(t, shown, server.Listener.Addr().String(), "Version 1.")
	tooltest.Lacks(t, shown, "hunter2")
	_, err := approve()
	r.must(err)
	tooltest.Has(t, r.loaded("bob", "notes"), "Version 1.")

	tooltest.Has(t, r.use("ann", args{"action": "install", "url": server.URL + "/gone.zip"}), "error:", "404")
	tooltest.Has(t, r.use("ann", args{"action": "install", "url": server.URL + "/huge.zip"}), "error:", "over 32 MB")
	r.config.Dial = web.Guard{}.DialContext
	tooltest.Has(t, r.use("ann", args{"action": "install", "url": server.URL + "/notes/SKILL.md"}), "cannot be installed")
	if requests.Load() != 1 {
		t.Errorf("the server was asked %d times", requests.Load())
	}
	r.holds(r.pendingDir(), "")
}

func TestACrashLeavesAnInstallWholeOrAbsent(t *testing.T) {
	r := newRig(t)
	r.put("a/SKILL.md", "Moved already.")
	r.put("b/SKILL.md", "The old one.")
	r.put(readyPrefix+"1/b/SKILL.md", "The new one.")
	temp := filepath.Dir(filepath.Dir(r.put(tempPrefix+"2/c/SKILL.md", "Half unpacked.")))
	denied := r.put("../skills.pending/denied", "")
	for _, name := range []string{temp, denied} {
		r.must(os.Chtimes(name, time.Time{}, time.Now().Add(-pendingLife-time.Minute)))
	}
	tooltest.Has(t, r.loaded("ann", "b"), "The new one.")
	r.holds(r.config.Dir, "a b")
	r.holds(r.pendingDir(), "")
}
