package packs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/store"
)

func TestFoldersAreTakenAsTheyCome(t *testing.T) {
	r := newRig(t)
	r.put("bills/SKILL.md", skillText("bills", "Use for: invoices", "Pay."))
	r.put("a-copy/skill.md", skillText("bills", "A copy", "Copied."))
	r.put("notes/README.md", "# Notes\n\nKeeps notes.")
	r.put("repo/README.md", "A collection.")
	r.put("repo/skills/deep/SKILL.md", skillText("deep", "Nested", ""))
	r.put("repo/other/bills/SKILL.md", skillText("bills", "A twin", ""))
	r.put("empty/x.txt", "")
	r.put("mute/SKILL.md", "---\nname: mute\n---")
	r.put("data-analysis/SKILL.md", skillText("data-analysis", "Ours", "House style."))
	list := r.use("ann", args{"action": "list"})
	tooltest.Has(t, list, "bills (shared): Use for: invoices", "a-copy (shared): A copy", "notes (shared): Keeps notes.", "deep (shared): Nested",
		"bills (shared): cannot load: another skill has its name", "empty (shared): cannot load: its folder has no SKILL.md",
		"mute (shared): cannot load: it has no description", "office-documents (built in)")
	tooltest.Lacks(t, list, "A collection")
	tooltest.Lacks(t, list, "data-analysis (built in)")
	if got := r.chat("ann", ""); got != list {
		t.Errorf("/skills says %q, the tool %q", got, list)
	}
	tooltest.Has(t, r.loaded("ann", "Bills"), "Pay.")
	tooltest.Has(t, r.loaded("ann", "data-analysis"), "House style.")
	tooltest.Has(t, r.loaded("ann", "mute"), "error: mute cannot load: it has no description")
	tooltest.Has(t, r.loaded("ann", "../workspaces"), "error: there is no skill")
}

func TestChangesOnDiskApplyAtOnce(t *testing.T) {
	r := newRig(t)
	old := time.Now().Add(-time.Hour)
	for i, c := range []struct {
		topic string
		at    time.Time
	}{{"zebra", old}, {"llama", old.Add(time.Second)}, {"tapir", old.Add(time.Hour)}} {
		file := r.put("zoo/SKILL.md", skillText("zoo", "Feeds a "+c.topic, ""))
		r.must(os.Chtimes(file, c.at, c.at))
		tooltest.Has(t, r.hints("ann", c.topic), "zoo: Feeds a "+c.topic)
		if i == 0 {
			first := r.parsed["zoo/SKILL.md"].readAt
			if r.hints("ann", c.topic); r.parsed["zoo/SKILL.md"].readAt != first {
				t.Error("a file that had not changed was read again")
			}
		}
	}
	r.must(os.RemoveAll(filepath.Join(r.config.Dir, "zoo")))
	tooltest.Lacks(t, r.hints("ann", "tapir"), "zoo")
}

func TestHints(t *testing.T) {
	r := newRig(t)
	r.put("trips/SKILL.md", skillText("trips", "Plans journeys. Use for: trains", "BODY"))
	r.put("fapiao/SKILL.md", skillText("fapiao", "整理发票并生成报销单", "BODY"))
	r.put("wine/SKILL.md", "---\ndescription: Cellar [x] advice\nmetadata:\n  keywords:\n  - 红酒\n  - merlot\n---\nBODY")
	r.put("pods/SKILL.md", "---\ndescription: Cluster care\nkeywords: k8s, 有道\n---\nBODY")
	for message, want := range map[string]string{
		"用K8S部署": "pods", "打开有道": "pods",
		"Plan my journeys by trains": "trips", "planning a journey": "trips", "帮我报销这些发票": "fapiao", "推荐一瓶红酒": "wine",
		"Draw a chart of monthly sales": "data-analysis", "帮我分析一下这份销售数据": "data-analysis", "画个折线图": "data-analysis",
		"Turn this into a Word document": "office-documents", "做一个PPT": "office-documents",
		"Fix the bug in my repo": "coding-with-git", "这段代码报错了": "coding-with-git",
		"Watch this price and tell me when it moves 5%": "write-component", "监控我的服务器": "write-component",
	} {
		hints := r.hints("ann", message)
		tooltest.Has(t, hints, "action load and its name.\n- "+want+": ")
		tooltest.Lacks(t, hints, "BODY")
		if strings.Count(hints, "[") != 1 || strings.Index(hints, "]") != len(hints)-1 {
			t.Errorf("%q is not one block", hints)
		}
	}
	for _, message := range []string{
		"", "hi", "Hello there!", "good morning, how are you today?", "thanks, that was great", "what can you do?", "tell me a joke",
		"I had a long day at the office", "I have a test tomorrow", "what's the word for it?", "did you watch the game?", "I loved the plot",
		"Excellent!", "table for 8", "write me a poem", "remind me at 5", "你好", "早上好！", "谢谢你", "今天天气怎么样", "你在干什么呢", "晚安", "こんにちは", "👍",
	} {
		if hints := r.hints("ann", message); hints != "" {
			t.Errorf("%q brings up %q", message, hints)
		}
	}
}

func crowd(r *rig, count int) {
	old := time.Now().Add(-time.Hour)
	for i := range count {
		name := fmt.Sprintf("s%d", i)
		r.must(os.Chtimes(r.put(name+"/SKILL.md", skillText(name, fmt.Sprintf("Manages topic%d records. ", i)+strings.Repeat("Long text. ", 30), "")), old, old))
	}
}

func TestManySkillsStayShort(t *testing.T) {
	r := newRig(t)
	crowd(r, 40)
	if hints := r.hints("ann", "manage records"); strings.Count(hints, "\n") != maxHints || len(hints) > 1000 {
		t.Errorf("hints = %q", hints)
	}
	if hints := r.hints("ann", "manage the records of topic17"); strings.Count(hints, "\n") != 1 || !strings.Contains(hints, "- s17:") {
		t.Errorf("hints = %q", hints)
	}
	tooltest.Has(t, r.chat("ann", "list"), "Page 1 of 3. Send /skills list 2")
	tooltest.Has(t, r.chat("ann", "list 99"), "write-component")
	tooltest.Has(t, r.chat("ann", "search pic23"), "s23 (shared)")
	tooltest.Has(t, r.use("ann", args{"action": "search", "query": "topic31"}), "s31 (shared)")
	tooltest.Has(t, r.chat("ann", "search unicorn"), "No skill matches")
	tooltest.Has(t, r.chat("ann", "show coding-with-git"), "coding-with-git (built in)", "git status")
	tooltest.Has(t, r.chat("ann", "show"), "/skills show NAME")
}

func BenchmarkHints(b *testing.B) {
	r := newRig(b)
	crowd(r, 1000)
	call := r.from("ann")
	r.shared()
	for b.Loop() {
		r.Library.hints(b.Context(), feature.Message{Input: store.Input{Origin: call.Origin, Text: "Please bring the records of topic17 up to date"}})
	}
}

func TestAScriptRunsByThePathThatLoadGives(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		t.Skip(err)
	}
	r := newRig(t)
	r.upload("s.zip", r.zip(member{name: "SKILL.md", content: skillText("packed", "Greets", "{baseDir}/scripts/run.sh")},
		member{name: "scripts/run.sh", content: "#!/bin/sh\necho ran"}))
	_, approve := r.ask(args{"path": "s.zip"})
	_, err := approve()
	r.must(err)
	r.put("../elsewhere/SKILL.md", skillText("linked", "Greets", "sh {baseDir}/scripts/run.sh"))
	r.put("../elsewhere/scripts/run.sh", "echo ran")
	r.must(os.Symlink(filepath.Join(r.data, "elsewhere"), filepath.Join(r.config.Dir, "linked")))

	for _, name := range []string{"packed", "linked"} {
		heading, command, _ := strings.Cut(r.loaded("ann", name), "\n\n")
		tooltest.Has(t, heading, "Files: scripts/run.sh]")
		dir, space := strings.Split(heading, "\n")[1], r.from("ann").Workspace
		var output bytes.Buffer
		spec := sandbox.Spec{Argv: []string{"sh", "-c", "echo example.org/a?b=1; " + command + "; touch " + dir + "/x 2>/dev/null || echo refused"},
			Dir: space.Dir(), Hidden: []string{r.data}, Stdout: &output, Stderr: &output}
		for _, folder := range r.folders() {
			spec.ReadOnly = append(spec.ReadOnly, folder.Path)
		}
		if _, err := sandbox.Run(t.Context(), spec); err != nil || output.String() != "example.org/a?b=1\nran\nrefused\n" {
			t.Errorf("%s: %q, %v", name, &output, err)
		}
		file, _, err := space.Open(filepath.Join(dir, "scripts/run.sh"))
		r.must(err)
		file.Close()
	}
	tooltest.Has(t, r.chat("owner", "remove linked"), "Removed")
	r.holds(filepath.Join(r.data, "elsewhere"), "SKILL.md scripts")
}

func TestASavedSkillBelongsToItsScope(t *testing.T) {
	r := newRig(t)
	call := r.from("ann")
	call.Secrets.Add("sk-0123456789abcdef")
	_, err := r.call(call, args{"action": "save", "name": "Weekly Report", "description": "Sums \"timesheets\": weekly\n---", "instructions": "Use sk-0123456789abcdef."})
	r.must(err)
	tooltest.Has(t, r.loaded("ann", "weekly-report"), "Use [redacted].", filepath.Join(call.Workspace.Dir(), "skills", "weekly-report"))
	tooltest.Has(t, r.use("ann", args{"action": "save", "name": "weekly-report", "instructions": "Repaired."}), "Saved")
	tooltest.Has(t, r.chat("ann", "show weekly-report"), "(this chat's)\nSums \"timesheets\": weekly ---\n\nRepaired.")
	tooltest.Has(t, r.hints("ann", "sum the timesheet"), "weekly-report")

	tooltest.Lacks(t, r.hints("owner", "sum the timesheet"), "weekly-report")
	tooltest.Has(t, r.loaded("owner", "weekly-report"), "error: there is no skill")
	r.must(os.MkdirAll(filepath.Join(r.from("bob").Workspace.Dir(), "skills/peek"), 0o700))
	r.must(os.Symlink(filepath.Join(call.Workspace.Dir(), "skills/weekly-report/SKILL.md"), filepath.Join(r.from("bob").Workspace.Dir(), "skills/peek/SKILL.md")))
	tooltest.Lacks(t, r.use("bob", args{"action": "list"}), "timesheets")

	r.put("weekly-report/SKILL.md", skillText("weekly-report", "Shared", "Approved."))
	tooltest.Has(t, r.loaded("ann", "weekly-report"), "Approved.")
	tooltest.Has(t, r.use("ann", args{"action": "save", "name": "weekly-report", "instructions": "Mine."}), "error:", "another name")
	tooltest.Has(t, r.chat("ann", "remove weekly-report"), "Removed")
	r.holds(filepath.Join(call.Workspace.Dir(), "skills"), "")
	tooltest.Has(t, r.chat("ann", "remove weekly-report"), "only an owner")
	tooltest.Has(t, r.use("ann", args{"action": "remove", "name": "weekly-report"}), "error:", "only an owner")
	tooltest.Has(t, r.use("owner", args{"action": "remove", "name": "weekly-report"}), "Removed")
	r.holds(r.config.Dir, "")
}

func TestBadCallsSayWhatIsWrong(t *testing.T) {
	r := newRig(t)
	for i := range maxOwn {
		r.must(os.MkdirAll(filepath.Join(r.from("full").Workspace.Dir(), "skills", fmt.Sprint(i)), 0o700))
	}
	tooltest.Has(t, r.use("full", args{"action": "save", "name": "x", "description": "d", "instructions": "i"}), "error:", "remove one")
	for want, a := range map[string]args{
		"action must be":                     {"action": "fly"},
		"load needs name":                    {"action": "load"},
		"needs query":                        {"action": "search"},
		"needs letters":                      {"action": "save", "name": "../"},
		"needs description and instructions": {"action": "save", "name": "x", "instructions": "i"},
		"is built in":                        {"action": "remove", "name": "data-analysis"},
		"either path or url":                 {"action": "install"},
		"http or https":                      {"action": "install", "url": "file:///x.zip"},
		"outside this chat's workspace":      {"action": "install", "path": "../ann/x.zip"},
		"it is a folder":                     {"action": "install", "path": "."},
	} {
		tooltest.Has(t, r.use("owner", a), "error:", want)
	}
}
