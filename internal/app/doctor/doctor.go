// Package doctor tests what the daemon depends on, and says how to mend what fails.
//
// Start at Examine, in checks.go with the checks of models, channels and the store. Those of this machine are in host.go.
package doctor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// patience is how long a check may take. A model that reasons, or has yet to be loaded, needs most of it.
const patience = 45 * time.Second

// Status grades a finding.
type Status string

// The grades. Warn is for what limits the bot, and Fail for what stops a part of it.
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

// Found is the answer of a check that has one thing to say.
func Found(status Status, detail, fix string) Findings {
	return Findings{{Status: status, Detail: detail, Fix: fix}}
}

// Check is one test. Its findings need not name it, and may hold secrets.
type Check struct {
	Name string
	Run  func(context.Context) Findings
}

// Run runs checks side by side. Before each wait it tells progress which are still running.
// Every text passes through hide.
func Run(ctx context.Context, checks []Check, hide func(string) string, progress func(running []string)) Findings {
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

// Report runs one check, and makes its findings fit to show.
func (c Check) Report(ctx context.Context, hide func(string) string) Findings {
	found := c.within(ctx)
	for i, f := range found {
		found[i] = Finding{c.Name, f.Status, Plain(hide(f.Detail)), Plain(hide(f.Fix))}
	}
	return found
}

// within gives up on a check that outlasts its context, as one does on a hung disk.
func (c Check) within(ctx context.Context) Findings {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
	case found := <-answer:
		return found
	case <-time.After(patience + 5*time.Second):
		return Found(Fail, fmt.Sprint("no answer within ", patience), "see whether the machine is overloaded or a disk hangs")
	}
}

// Plain makes a server's words one line that cannot steer a terminal.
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

// maxSkew is how wrong the clock may be before reminders are noticeably so.
const maxSkew = time.Minute

// Clock compares this machine's time with the Date headers of the responses to other checks.
type Clock struct {
	mu    sync.Mutex
	ahead map[string]time.Duration // how far this machine is ahead of each host
}

// Watch has the clock see a client's responses, and returns that client.
func (c *Clock) Watch(client *http.Client) *http.Client {
	client.Transport = watched{c, client.Transport}
	return client
}

type watched struct {
	clock *Clock
	next  http.RoundTripper
}

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		w.clock.mu.Lock()
		defer w.clock.mu.Unlock()
		if w.clock.ahead == nil {
			w.clock.ahead = map[string]time.Duration{}
		}
		// The header was written at some time during the call, so only what lies outside it counts.
		w.clock.ahead[request.URL.Host] = max(sent.Sub(date), 0) + min(time.Since(date), 0)
	}
	return response, nil
}

// Finding grades what has been seen. While one service agrees, the fault may be another's, so that only warns.
func (c *Clock) Finding() Finding {
	const fix = "have the time set from the network: sudo timedatectl set-ntp true"
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.ahead) == 0 {
		return Finding{"clock", Warn, "no service told the time; here it is " + time.Now().UTC().Format(time.DateTime) + " UTC", "if that is wrong, " + fix}
	}
	hosts := slices.Sorted(maps.Keys(c.ahead))
	off := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return c.ahead[host].Abs() < maxSkew })
	if len(off) == 0 {
		return Finding{"clock", OK, "agrees with " + hosts[0], ""}
	}
	status, way := Fail, "ahead of"
	if len(off) < len(hosts) {
		status = Warn
	}
	if c.ahead[off[0]] < 0 {
		way = "behind"
	}
	return Finding{"clock", status, fmt.Sprintf("is %v %s %s, so reminders come at the wrong time", c.ahead[off[0]].Abs().Round(time.Second), way, off[0]), fix}
}
