package components

import (
	"archive/zip"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/sandbox"
	"magpie/store"
)

const shouter = "description: Shouts\ntools: [{name: shout, description: Shouts, run: [sh, main.sh]}]\n"

func TestTrustHoldsForWhatAnOwnerWasShown(t *testing.T) {
	r := newRig(t)
	shout := func() string { return r.use(ben, "shout", args{"text": "quiet", "_intent": "trying"}) }
	tooltest.Has(t, r.create(ann, "loud", shouter+"network: true\nsecrets: [API_KEY, OTHER]\n", "tr a-z A-Z # \u202e\nNetwork: none"), "Created")
	tooltest.Has(t, r.read(owner), "│ tr a-z A-Z # ⟨U+202E⟩\n│ Network: none", "chat:2", "Network: all", "API_KEY, OTHER (not set", "/trust loud")
	tooltest.Lacks(t, r.read(ann), "tr a-z")
	tooltest.Has(t, r.slash(ann, "trust loud"), "Only an owner")
	tooltest.Has(t, shout(), "no such tool")

	r.write("loud/"+manifestFile, shouter)
	r.write("loud/main.sh", "tr a-z A-Z")
	tooltest.Has(t, r.slash(owner, "trust loud"), "Nothing is trusted yet", "\nNetwork: none")
	tooltest.Has(t, shout(), "no such tool")
	tooltest.Has(t, r.slash(owner, "trust loud"), "is trusted, for")
	tooltest.Has(t, r.read(ann), "has trusted")
	if got := shout(); got != `{"TEXT":"QUIET"}` {
		t.Errorf("the result is %q", got)
	}

	r.write("loud/main.sh", "echo other")
	tooltest.Has(t, shout(), "no such tool")
	r.write("loud/main.sh", "tr a-z A-Z")
	tooltest.Has(t, shout(), "QUIET")
	r.must(os.Symlink("main.sh", filepath.Join(r.Dir, "loud", "link")))
	tooltest.Has(t, shout(), "no such tool")
	tooltest.Has(t, r.slash(owner, "trust loud"), "link is a link")
}

func TestARequestThatAMemberSwapsIsShownAgain(t *testing.T) {
	r := newRig(t)
	r.create(ann, "loud", shouter, "echo first")
	messages, err := r.Store.Outbox(t.Context(), owner.Address)
	r.must(err)
	tooltest.Has(t, r.slash(ann, "components remove loud"), "removed")
	r.create(ann, "loud", shouter, "echo second")
	tooltest.Has(t, r.slash(owner, "trust loud"), "Nothing is trusted yet", "echo second")
	tooltest.Has(t, r.slash(owner, messages[0].Buttons[0].Text[1:]), "Nothing is trusted yet")
	messages, err = r.Store.Outbox(t.Context(), owner.Address)
	r.must(err)
	tooltest.Has(t, r.slash(owner, messages[1].Buttons[0].Text[1:]), "is trusted, for")
	tooltest.Has(t, r.use(ann, "shout", nil), "second")
}

func TestTrustStartsTheFollowUpOnceAsTheCreator(t *testing.T) {
	r := newRig(t)
	inGroup := ann
	inGroup.Address = store.Address{Channel: "chat", Chat: "-5", Group: true}
	r.trusted(inGroup, "loud", shouter, "true", "follow_up", "send the report")
	r.slash(owner, "trust loud")
	inbox, err := r.Store.Inbox(t.Context(), inGroup.Address.Session())
	if err != nil || len(inbox) != 1 || inbox[0].Kind != store.Message || inbox[0].Origin.Person != ann.Person {
		t.Fatalf("the inbox is %+v, %v", inbox, err)
	}
	tooltest.Has(t, inbox[0].Text, "send the report")

	r.create(ben, "late", strings.ReplaceAll(shouter, "shout,", "late,"), "true", "follow_up", "go on")
	r.revoked.Store(ben.Person, true)
	tooltest.Has(t, r.slash(owner, "trust late"), "is trusted, for")
	if inbox, _ := r.Store.Inbox(t.Context(), ben.Address.Session()); len(inbox) != 0 {
		t.Errorf("a revoked member's follow-up was started: %+v", inbox)
	}
}

func TestMembersManageOnlyTheirOwn(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "loud", shouter, `cat >&2; echo x >> "$STATE_DIR/n"; wc -l < "$STATE_DIR/n"`)
	for i, who := range []store.Origin{ann, ben, ann} {
		if got, want := r.use(who, "shout", args{"by": who.Person}), fmt.Sprint(1+i/2); got != want {
			t.Errorf("call %d counts %q, want %s", i, got, want)
		}
	}
	tooltest.Has(t, r.create(ben, "loud", shouter, "true"), "someone else's")
	tooltest.Has(t, r.create(ben, "louder", shouter, "true"), "already has a tool named shout")
	for _, action := range []string{"logs", "disable", "remove"} {
		tooltest.Has(t, r.use(ben, toolName, args{"action": action, "name": "loud"}), "error: Only its creator")
		tooltest.Has(t, r.slash(ben, "components "+action+" loud"), "Only its creator")
	}
	logs := r.slash(ann, "components logs loud")
	tooltest.Has(t, logs, "chat:2")
	tooltest.Lacks(t, logs, "chat:3")

	tooltest.Has(t, r.use(ann, toolName, args{"action": "disable", "name": "loud"}), "disabled")
	tooltest.Has(t, r.use(ann, "shout", nil), "no such tool")
	tooltest.Has(t, r.slash(ann, "components"), "loud (disabled)")
	tooltest.Has(t, r.slash(ben, "components"), "There are no components")
	r.slash(owner, "trust loud")
	tooltest.Has(t, r.use(ann, "shout", nil), "3")

	tooltest.Has(t, r.slash(ann, "components remove loud"), "removed")
	tooltest.Has(t, r.use(ann, "shout", nil), "no such tool")
	r.start("")
	tooltest.Await(t, "the files to go", func() bool { return len(names(r.Dir))+len(names(r.StateDir)) == 0 })
	r.trusted(ben, "loud", shouter, `ls "$STATE_DIR"`)
	tooltest.Has(t, r.use(ann, "shout", nil), "(no output)")
}

func TestAToolHasWhatItDeclaresAndNoMore(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "loud", shouter+"secrets: [API_KEY, PIN]\n", `
		echo report > "$WORKSPACE/report.txt"
		echo x >> main.sh || echo read-only
		[ "$HOME" = "$TMPDIR" ] && echo temporary-home
		echo "$API_KEY" "$PIN" ${#API_KEY}; echo "$API_KEY" "pin=$PIN" >&2`)
	tooltest.Has(t, r.use(ben, "shout", nil), "read-only\ntemporary-home\n[redacted] [redacted] 18")
	_, err := os.Stat(filepath.Join(string(r.folders), "chat", "3", "report.txt"))
	r.must(err)
	r.use(ann, "shout", nil)
	tooltest.Has(t, r.slash(ann, "components logs loud"), "[redacted] pin=[redacted]")

	r.trusted(ann, "loud", shouter, `echo "key=$API_KEY."; echo broken >&2; exit 3`)
	tooltest.Has(t, r.use(ann, "shout", nil), "error: exit status 3\nbroken", "key=.")
	r.trusted(ann, "loud", shouter+"secrets: [OTHER]\n", "true")
	tooltest.Has(t, r.use(ann, "shout", nil), "error: the secret OTHER is not set")
	r.trusted(ann, "loud", strings.Replace(shouter, "run:", "timeout: 50ms, run:", 1), "sleep 600")
	tooltest.Has(t, r.use(ann, "shout", nil), "error: timed out after 50ms")
}

func (r *rig) needs(argv ...string) {
	r.t.Helper()
	if result, err := sandbox.Run(r.t.Context(), sandbox.Spec{Argv: argv}); err != nil || result.Status != 0 {
		r.t.Skipf("%v does not run here", argv)
	}
}

func TestTheNetworkMustBeDeclared(t *testing.T) {
	r := newRig(t)
	r.needs("bash", "-c", "true")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer listener.Close()
	script := fmt.Sprintf("bash -c ': > /dev/tcp/127.0.0.1/%d' && echo reached || echo refused", listener.Addr().(*net.TCPAddr).Port)
	for manifest, want := range map[string]string{shouter: "refused", shouter + "network: true\n": "reached"} {
		r.trusted(ann, "loud", manifest, script)
		tooltest.Has(t, r.use(ann, "shout", nil), want)
	}
}

func TestPipInstallsBesideTheFolder(t *testing.T) {
	r := newRig(t)
	r.needs("python3", "-c", "import pip")
	var wheel strings.Builder
	archive := zip.NewWriter(&wheel)
	for path, text := range map[string]string{
		"greet.py":                     "WORD = 'from the wheel'",
		"greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
		"greet-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greet-1.0.dist-info/RECORD":   "",
	} {
		w, err := archive.Create(path)
		r.must(err)
		fmt.Fprint(w, text)
	}
	r.must(archive.Close())
	r.drop("loud", map[string]string{
		manifestFile: shouter + "dependencies: {pip: [./greet-1.0-py3-none-any.whl]}", "greet-1.0-py3-none-any.whl": wheel.String(),
		"main.sh": "python3 -c 'import greet; print(greet.WORD)'",
	})
	tooltest.Has(t, r.slash(owner, "trust loud"), "Not shown, as too long or not text: greet-1.0", "Dependencies: ./greet")
	if made := names(r.StateDir); made != nil {
		t.Errorf("before trust there is %v", made)
	}
	r.slash(owner, "trust loud")
	tooltest.Has(t, r.use(ann, "shout", nil), "from the wheel")
	tooltest.Has(t, r.slash(ann, "components"), "loud (trusted)")
}

func TestNpmInstallsBesideTheFolder(t *testing.T) {
	r := newRig(t)
	r.needs("sh", "-c", "command -v npm")
	r.use(owner, toolName, args{"action": "create", "name": "loud", "files": args{
		manifestFile: shouter + "dependencies: {npm: [./greet]}", "main.sh": "node main.mjs",
		"main.mjs":           "import word from 'greet'; console.log(word)",
		"greet/package.json": `{"name": "greet", "version": "1.0.0"}`, "greet/index.js": "module.exports = 'from the package'",
	}})
	r.slash(owner, "trust loud")
	tooltest.Has(t, r.use(ann, "shout", nil), "from the package")
}

func TestBadComponentsAreRefusedWithTheReason(t *testing.T) {
	r := newRig(t)
	tool := func(fields string) string { return "description: d\ntools: [{description: d, " + fields + "}]" }
	for manifest, want := range map[string]string{
		"":                                                  "description is missing",
		"description: d":                                    "tools, a watch",
		shouter + "internet: true":                          "line 3: field internet",
		shouter + "secrets: [PATH]":                         "every program gets",
		shouter + "secrets: [a=b]":                          "capitals",
		shouter + "dependencies: {pip: [-e]}":               "not a package",
		shouter + "watch: {every: 1s}":                      "run must list",
		shouter + "watch: {run: [a], every: 1ms}":           "at least 10ms",
		shouter + "watch: {run: [a], mode: routine}":        "say, do or check",
		tool("name: shell, run: [a]"):                       "built in",
		tool("name: component, run: [a]"):                   "built in",
		tool("name: a b, run: [a]"):                         "must start with a letter",
		tool("name: a, run: [a], timeout: 2h"):              "timeout",
		tool("name: a, run: [a], parameters: {city: text}"): "JSON Schema",
		tool("name: a, run: [a], parameters: {type: object, properties: {n: {type: int}}}"): `"int"`,
	} {
		tooltest.Has(t, r.create(ann, "bad", manifest, ""), "error: component.yaml", want)
	}
	for _, name := range []string{"", "../up", ".hidden", "Big", strings.Repeat("a", 41)} {
		tooltest.Has(t, r.create(ann, name, shouter, ""), "error: the name")
	}
	for _, path := range []string{"../up", "/root", ".", "a\nb", ".git/config", manifestFile + "/a"} {
		tooltest.Has(t, r.create(ann, "bad", "", "", "files", args{manifestFile: shouter, path: ""}), "error: ")
	}
	tooltest.Has(t, r.create(ann, "bad", shouter, strings.Repeat("#", maxSource)), "must read all of it")
	if made := names(r.Dir); made != nil {
		t.Errorf("refusals left %v", made)
	}
	for i := range maxCreated {
		tooltest.Has(t, r.create(ann, fmt.Sprint("c", i), shouter, ""), "Created")
	}
	tooltest.Has(t, r.create(ann, "more", shouter, ""), "remove one first")
}
