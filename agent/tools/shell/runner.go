// Package shell holds the tools that run programs: shell with its background jobs, python and system.
// The kernel confines what runs, so nothing here judges a command by its text.
//
// Start at shell.go. A Runner owns what outlives a call: the jobs (jobs.go) and the interpreters (python.go).
package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/store"
)

// defaultOutput stands in for a Limits.Output of zero, since output is held in memory.
const defaultOutput = 16 << 20

var errClosing = errors.New("the daemon is shutting down; try again once it is back")

// Config is what a Runner needs.
type Config struct {
	Store        store.Store
	Limits       sandbox.Limits
	OwnerNetwork bool     // owners' sandboxed programs have network; members' never do
	Hidden       []string // as in sandbox.Spec
	Approved     []string // host commands that an owner may run without being asked; they start in an empty folder
	// Allowed brings a job's origin up to date, and reports whether its starter may still run commands there.
	Allowed func(context.Context, store.Origin) (store.Origin, bool, error)
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Runner offers the tools, and owns the jobs and interpreters that outlive their calls.
type Runner struct {
	config   Config
	software func() software
	role     string // by which other daemons see that it lives

	life      context.Context // ends with Run
	end       context.CancelFunc
	programs  supervise.Group[string] // the jobs and interpreters, by id
	admitting sync.Mutex              // held from counting a workspace's jobs until a new one is stored

	// background has a slot for each job, and calculating for each call of python.
	background, calculating *share.Pool

	mu           sync.Mutex
	interpreters map[interpreterKey]*interpreter
}

// New returns a Runner. It starts nothing and reads nothing until a tool is called.
func New(config Config) *Runner {
	config.Limits.Output = cmp.Or(config.Limits.Output, defaultOutput)
	life, end := context.WithCancel(context.Background())
	return &Runner{config: config, role: "runner/" + rand.Text(), life: life, end: end, software: sync.OnceValue(func() software { return findSoftware("/") }),
		background: share.NewPool(maxAllJobs, maxJobs), calculating: share.NewPool(maxInterpreters, interpretersEach),
		interpreters: map[interpreterKey]*interpreter{}}
}

// Feature brings the tools shell, jobs, python and system, and /jobs.
func (r *Runner) Feature() feature.Feature {
	return feature.Feature{
		Name:     "shell",
		Tools:    []feature.Tool{r.shellTool(), r.jobsTool(), r.pythonTool(), systemTool()},
		Commands: []feature.Command{{Name: "jobs", Help: i18n.Text("List the background jobs, or stop one"), Run: r.jobsCommand}},
		Hooks:    feature.Hooks{Prompt: r.prompt},
		Wipe:     r.Forget,
		Run: func(ctx context.Context, channel string) {
			var wg sync.WaitGroup
			wg.Go(func() { r.Run(ctx) })
			for wait := time.Duration(0); store.Sleep(ctx, wait); wait = 30 * time.Second {
				r.ReportLost(ctx, channel)
			}
			wg.Wait()
		},
	}
}

func (r *Runner) prompt(_ context.Context, work *feature.Work) string {
	if slices.Contains(work.Off, feature.Shell) {
		return ""
	}
	return r.Describe()
}

// Run waits for ctx to end, then ends all jobs and interpreters and returns once they are gone.
// The jobs stay on record for the next daemon's ReportLost.
func (r *Runner) Run(ctx context.Context) {
	r.config.Store.Lead(ctx, r.role, func(ctx context.Context) { <-ctx.Done() })
	r.end()
	r.programs.Wait()
}

// Forget ends a scope's background jobs and interpreters, and waits for those jobs that run here.
func (r *Runner) Forget(ctx context.Context, scope store.ID) error {
	jobs, err := r.jobsOf(ctx, scope)
	r.mu.Lock()
	for key, py := range r.interpreters {
		if key.scope == scope {
			r.retire(py)
		}
	}
	r.mu.Unlock()
	for _, j := range jobs {
		err = errors.Join(err, r.stop(ctx, j))
	}
	return errors.Join(err, r.config.Store.Apply(ctx, store.Effects{Purges: []store.Purge{lastUsed.Purge(scope)}}))
}

// spec confines a program to what the caller may use.
func (r *Runner) spec(call *feature.Call) sandbox.Spec {
	spec := sandbox.Spec{Dir: call.Workspace.Dir(), Peers: call.Workspace.Peers(), Hidden: r.config.Hidden, Limits: r.config.Limits,
		Network: call.Owner && r.config.OwnerNetwork}
	for _, folder := range call.Workspace.Granted() {
		if folder.Writable {
			spec.Writable = append(spec.Writable, folder.Path)
		} else {
			spec.ReadOnly = append(spec.ReadOnly, folder.Path)
		}
	}
	r.software().addSettings(&spec)
	return spec
}

func systemTool() feature.Tool {
	const doc = "The host's CPU, load, memory, disks, top processes and failed systemd units. For owners; needs no approval."
	return feature.NewTool("system", doc, feature.ReadOnly, func(ctx context.Context, call *feature.Call, _ struct{}) (string, error) {
		if !call.Owner {
			return "", errors.New("only an owner can see the state of the host")
		}
		return hostState(ctx)
	}).In(feature.System).OnDemand("the host's CPU, memory, disks, processes and failed units")
}
