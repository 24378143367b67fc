// Package doctor tests what the daemon depends on, and says how to fix what fails.
//
// Start at Examine in checks.go, which has the checks of models, channels and the store.
// host.go checks this machine and its clock, and doctor.go runs checks and prints their findings.
package doctor

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
)

// checkTimeout is how long a check may take. A model that reasons, or has yet to be loaded, needs most of it.
const checkTimeout = 45 * time.Second

// Status says how serious a finding is.
type Status string

// Warn is for what limits the bot, and Fail for what stops a part of it.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one thing that a check has learned.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Findings are in the order in which they are shown.
type Findings []Finding

// Found makes a list of one finding.
func Found(status Status, detail, fix string) Findings {
	return Findings{{Status: status, Detail: detail, Fix: fix}}
}

// Check is one test. Report adds its name to the findings, and hides the secrets in them.
type Check struct {
	Name string
	Run  func(context.Context) Findings
}

// runAll runs checks concurrently. At the start and after each, it tells progress which are still running.
func runAll(ctx context.Context, checks []Check, hide func(string) string, progress func(running []string)) Findings {
	found := make([]Findings, len(checks))
	finished := make(chan string)
	var running []string
	for i, check := range checks {
		running = append(running, check.Name)
		go func() {
			found[i] = check.Report(ctx, hide)
			finished <- check.Name
		}()
	}
	for len(running) > 0 {
		progress(running)
		i := slices.Index(running, <-finished)
		running = slices.Delete(running, i, i+1)
	}
	return slices.Concat(found...)
}

// Report runs the check, and passes every text through hide. It gives up on a check that outlasts its context, as on a hung disk.
func (c Check) Report(ctx context.Context, hide func(string) string) (found Findings) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	answer := make(chan Findings, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // a damaged store panics
				answer <- Found(Fail, fmt.Sprint("the check crashed: ", cause), "restore a backup if the data is damaged; otherwise report this as a bug")
			}
		}()
		answer <- c.Run(ctx)
	}()
	select {
	case found = <-answer:
	case <-time.After(checkTimeout + 5*time.Second):
		found = Found(Fail, fmt.Sprint("no answer within ", checkTimeout), "see whether the machine is overloaded or a disk hangs")
	}
	for i, f := range found {
		found[i] = Finding{c.Name, f.Status, Plain(hide(f.Detail)), Plain(hide(f.Fix))}
	}
	return found
}

// Plain turns a server's text into one line without control characters.
func Plain(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}

// Count is the number of findings with a status.
func (all Findings) Count(status Status) (n int) {
	for _, f := range all {
		if f.Status == status {
			n++
		}
	}
	return n
}

// Print writes a table, with each fix below its finding.
func (all Findings) Print(w io.Writer) {
	width := 0
	for _, f := range all {
		width = max(width, len(f.Check))
	}
	for _, f := range all {
		fmt.Fprintf(w, "%-4s  %-*s  %s\n", strings.ReplaceAll(string(f.Status), "fail", "FAIL"), width, f.Check, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(w, "%*s  Fix: %s\n", 6+width, "", f.Fix)
		}
	}
}
