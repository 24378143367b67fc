//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

func TestLimitsFloodIsCutShortAndHoldsUpNobody(t *testing.T) {
	e := OnTelegram(t).Start()
	gate := make(chan struct{})
	first := e.Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Text: "Noted.", Gate: gate} })
	e.AwaitRequest(first, 0)
	const fit = 99 // beside the first
	for i := range 300 {
		if i == fit {
			e.Flush(Ben) // a batch is judged by what is stored before it
		}
		e.Deliver(Incoming{From: Ann, Text: fmt.Sprintf("<%d>", i)})
	}
	e.Turn(Incoming{From: Ben})
	e.AwaitText(DM(Ann), "Too many of your messages")
	Lacks(t, "Ann's chat while Ben is answered", e.Board().Text(DM(Ann)), "Noted.")

	close(gate)
	e.Await("the last message within the limit to be read", func() bool {
		requests := e.Model.Requests(first)
		return strings.Contains(requests[len(requests)-1].Text(), fmt.Sprintf("<%d>", fit-1))
	})
	Lacks(t, "the conversation", e.Turn(Incoming{From: Ann}).Text(), fmt.Sprintf("<%d>", fit))
}

func TestLimitsOversizedInputsAreRefusedInLittleMemory(t *testing.T) {
	e := OnTelegram(t)
	operator := withConsole(t, e)
	e.Environ = append(e.Environ, "GOMEMLIMIT=64MiB")
	e.Start()
	before := peakMegabytes(t, e.PID())

	nested := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	// Written out, this is 400 MB.
	aliased := "{k: &a " + strings.Repeat("x", 20000) + ", l: &b [" + strings.Repeat("*a,", 200) + "], m: [" + strings.Repeat("*b,", 100) + "]}"
	manifest := func(schema string) Call {
		return component("big", "description: d\ntools: [{name: t, description: d, run: [sh], parameters: {type: object, examples: "+schema+"}}]", "")
	}
	Has(t, "a manifest of aliases", e.Use(Ann, manifest(aliased)), "aliases written out")
	Has(t, "a nested manifest", e.Use(Ann, manifest(nested)), "nested more than")
	deepStep := `{"steps": [{"id": "a", "tool": "read_file", "args": {"path": ` + nested + `}}]}`
	Has(t, "a nested plan", e.Use(Ann, Call{Name: "plan", Args: deepStep}), "nested more than")
	Worked(t, e.Use(Ann, Tool("write_file", "path", "routines/big.yaml", "content", "steps: [{tool: read_file, args: "+aliased+"}]")))
	Has(t, "a routine of aliases", e.Slash(Ann, "/run big"), "aliases written out")
	e.Write("data/components/long/component.yaml", "secrets: ["+strings.Repeat("A,", 4<<20)+"]")
	Has(t, "a long manifest", e.Slash(Owner, "/components"), "over 64 KB")

	for body, status := range map[string]int{`{"text": "` + strings.Repeat("x", 1<<20) + `"}`: 413, `{"text": ` + strings.Repeat("[", 20000): 400} {
		response, err := operator.open(t.Context(), "POST", "/api/v1/send", body)
		if err != nil || response.StatusCode != status {
			t.Fatalf("%.20s gave %v, %v; want %d", body, response, err, status)
		}
		_ = response.Body.Close()
	}
	// The race detector's shadow memory counts too, so the bound is loose.
	if grown := peakMegabytes(t, e.PID()) - before; grown > 300 {
		t.Errorf("the daemon's peak memory grew by %d MB", grown)
	} else {
		t.Logf("the daemon's peak memory grew by %d MB", grown)
	}
}

func peakMegabytes(t *testing.T, pid int) int {
	var kilobytes int
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, scanErr := fmt.Sscan(peak, &kilobytes); scanErr != nil {
		t.Fatal(err, scanErr)
	}
	return kilobytes >> 10
}
