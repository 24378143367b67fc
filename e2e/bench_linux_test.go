package e2e

import (
	"os/exec"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

// BenchmarkCommand times `true` as the model sees it, from one request to the next, beside the bare command.
// The first includes the store's two commits and the binary's start as the sandbox's supervisor.
func BenchmarkCommand(b *testing.B) {
	e := Start(b, NewTelegram(b))
	var sandboxed, bare []time.Duration
	for b.Loop() {
		answer := Word()
		cue := e.Send(Incoming{From: int64(2000 + len(bare))}, Then(answer, shell("true")))
		e.Await("the result", func() bool { return len(e.Model.Requests(cue)) == 2 })
		requests := e.Model.Requests(cue)
		Worked(b, requests[1].Results()[0])
		began := time.Now()
		if err := exec.Command("bash", "-c", "true").Run(); err != nil {
			b.Fatal(err)
		}
		sandboxed, bare = append(sandboxed, requests[1].At.Sub(requests[0].At)), append(bare, time.Since(began))
	}
	for unit, times := range map[string][]time.Duration{"sandboxed-ms": sandboxed, "bare-ms": bare} {
		b.ReportMetric(milliseconds(median(times)), unit)
	}
}
