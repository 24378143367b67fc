package agent

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"magpie/agent/marks"
	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/store"
)

// park leaves Ann's turn waiting for approval, and returns the count of the approved call's runs.
func (r *rig) park(run func(context.Context) error) *int {
	runs := 0
	r.tool("host", feature.Unsafe, func(ctx context.Context, call *feature.Call) (string, error) {
		if !call.Approved {
			return "", &feature.NeedsApproval{Action: "rm *.tmp"}
		}
		runs++
		return "removed", run(ctx)
	})
	r.has(r.turn("tidy up", says("", "host")), "\nrm *.tmp\n", "/approve", "/deny")
	r.equal(runs, 0)
	return &runs
}

func (r *rig) decide(granted bool) {
	session, err := r.db.Session(r.Context(), group.Session())
	r.must(err)
	decision := store.Decision{Session: group.Session(), Approval: *session.Turn.Approval}
	decision.By, decision.Granted = "test:olga", granted
	r.apply(store.Effects{Decisions: []store.Decision{decision}})
}

func TestCallRunsOnlyIfApprovedInTime(t *testing.T) {
	for want, then := range map[string]func(*rig){
		"removed":          func(r *rig) { r.decide(true) },
		"was denied":       func(r *rig) { r.decide(false) },
		"wrote again":      func(r *rig) { r.write(ann, "never mind") },
		"Nobody approved":  func(*rig) { time.Sleep(approvalTimeout) },
		"not run. Ask aga": func(r *rig) { r.decide(true); time.Sleep(3 * approvalTimeout) },
	} {
		scenario(t, func(r *rig) {
			runs := r.park(context.Cause)
			then(r)
			r.has(r.resume(says("Done."))+r.model.last(), want)
			r.equal(*runs == 1, want == "removed")
			r.equal(strings.Contains(r.audit.String(), `"approved_by":"test:olga","outcome":"ok"`), want == "removed")
		})
	}
}

func TestApprovalCoversOneRunOfOneCall(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, kill := context.WithCancel(r.Context())
		defer kill()
		runs := r.park(func(ctx context.Context) error { kill(); return ctx.Err() })
		r.decide(true)
		r.equal(r.run(ctx, store.Turn{}), context.Canceled)
		r.has(r.resume(says("", "host")), "/approve")
		r.has(r.model.last(), "outcome is unknown")
		r.equal(*runs, 1)
	})
}

func TestToolsAreListedOnDemandAndNeverIfOff(t *testing.T) {
	scenario(t, func(r *rig) {
		for _, name := range []string{"usual", "rare", "rarer", "forbidden"} {
			r.tool(name, feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return "ran " + name, nil })
		}
		box := r.own.Tools
		box[1], box[2], box[3] = box[1].OnDemand("first"), box[2].OnDemand("second"), box[3].OnDemand("third").In(feature.Browser)
		r.off = []feature.Group{feature.Browser}
		loads := func(context.Context, model.Request) (model.Reply, error) {
			return model.Reply{Entry: store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: feature.LoadTools, Args: `{"names": ["rarer"]}`}}}}, nil
		}
		r.turn("go", loads, says("", "rare", "forbidden"), says("Done."))
		r.turn("again", says("Done."))
		var listed []string
		for _, request := range r.model.requests {
			listed = append(listed, "|")
			for _, tool := range request.Tools {
				listed = append(listed, tool.Name)
			}
		}
		r.equal(listed, "[| usual load_tools | usual load_tools rarer | usual load_tools rarer rare | usual load_tools rarer rare]")
		r.equal(r.model.requests[0].Tools[1].Doc, "Get more tools by their names: rare (first); rarer (second); plan (several calls at once); delegate (subagents).")
		r.has(r.model.last(), "ran rare", `error: there is no tool "forbidden"`)
	})
}

func TestLongResultIsStoredWholeAndDigested(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent.Secrets.Add("sk-very-secret")
		filler := strings.Repeat("正常 line\n", 20000)
		output := "start\n" + filler + "--- FAIL: TestNeedle sk-very-secret\n" + filler + "the end"
		r.tool("build", feature.Keyed, func(context.Context, *feature.Call) (string, error) { return "", fmt.Errorf("%s", output) })
		r.turn("go", says("", "build"), says("Done."))
		shown := r.model.last()
		r.has(shown, "error: start\n", "line 20002: --- FAIL: TestNeedle [redacted]\n", "the end")
		r.equal(len(shown) < maxResult, true)

		files, err := r.agent.Workspaces.Open(string(ann.Scope()))
		r.must(err)
		defer files.Close()
		path := r.model.requests[1].Entries[2].Whole
		r.has(shown, "the whole is in "+path)
		stored, _, err := files.Open(path)
		r.must(err)
		defer stored.Close()
		whole, _ := io.ReadAll(stored)
		r.equal(string(whole) == marks.Failure+r.agent.Secrets.Hide(output), true)
		r.has(r.audit.String(), `"msg":"build","who":"test:ann","where":"test:7"`, `"outcome":"error"`)
		r.equal(r.audit.Len() < 2*maxAudited, true)
	})
}

func TestALongResultThatIsMostlySecretsIsShownMasked(t *testing.T) {
	scenario(t, func(r *rig) {
		secret := strings.Repeat("k3y", 100)
		r.agent.Secrets.Add(secret)
		r.tool("env", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return strings.Repeat(secret+"\n", 100), nil })
		r.equal(r.turn("go", says("", "env"), says("Done.")), "Done.")
		r.lacks(r.model.last(), "k3y", "left out")
	})
}
