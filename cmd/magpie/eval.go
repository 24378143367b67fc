package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"magpie/agent/tools"
	"magpie/channels/terminal"
	"magpie/internal/eval"
	"magpie/internal/sandbox"
)

func evalCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "eval [TASK...]",
		Short: "Try everyday tasks on a model, and print how many it gets right",
		Long: "Try everyday tasks in English and Chinese on a configured model, and grade each by what happened. It asks before it spends, and touches none of your data.\n" +
			"A TASK is the start of a name, such as zh or en-remind; without one, all are tried. The status is 0 whatever the score.",
		Example: "  magpie eval --model cheap\n  magpie eval en-file --yes --json",
	}
	name := command.Flags().String("model", "", "the `NAME` of an entry of models; the first if left out")
	asJSON := command.Flags().Bool("json", false, "print JSON, with each task's transcript")
	agreed := command.Flags().BoolP("yes", "y", false, "spend without asking")
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		m, err := cfg.modelNamed(*name)
		if err != nil {
			return err
		}
		tasks, err := eval.Tasks(cmd.Flags().Args()...)
		if err != nil {
			return err
		}
		if !*agreed {
			if err := askToSpend(cmd, m, len(tasks)); err != nil {
				return err
			}
		}
		report := evalReport{Model: m.Name, priced: m.priced()}
		work := showWork(cmd, "Starting")
		err = withScratchDaemon(cmd.Context(), cfg, m, tasks, func(runner *eval.Runner) error {
			return report.fill(cmd, runner, tasks, work)
		})
		work.Stop()
		switch {
		case len(report.Tasks) == 0:
			return err
		case *asJSON:
			return errors.Join(err, printJSON(cmd.OutOrStdout(), report))
		}
		report.print(cmd.OutOrStdout())
		return err
	})
	return command
}

// modelNamed returns the first model if the name is empty.
func (c *config) modelNamed(name string) (modelConfig, error) {
	var names []string
	for _, m := range c.Models {
		if m.Name == name || name == "" {
			return m, nil
		}
		names = append(names, m.Name)
	}
	if len(names) == 0 {
		return modelConfig{}, cmp.Or(c.incomplete, errors.New("no model is configured; add one with `magpie init`"))
	}
	return modelConfig{}, fmt.Errorf("there is no model %q; there are %s", name, strings.Join(names, ", "))
}

func askToSpend(cmd *cobra.Command, m modelConfig, tasks int) error {
	usual := eval.UsualSpend(tasks)
	cost := "Its price is unknown."
	if m.priced() {
		cost = fmt.Sprintf("That is about $%.2f.", float64(m.client().Price().Micros(usual))/1e6)
	}
	cmd.PrintErrf("%d tasks on %s usually take about %d tokens, and stop at %d each. %s Go on? [y/N] ", tasks, m.Name, usual.Input+usual.Output, eval.MaxTokens, cost)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no input is a no
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if slices.Contains([]string{"y", "yes"}, answer) {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was spent; answer y, or pass --yes")
}

// withScratchDaemon runs a daemon that has one model and none of the configuration's data, channels or extensions.
// Those who ask are members, so the model's commands are sandboxed without network, and it fetches only the tasks' pages.
func withScratchDaemon(ctx context.Context, cfg *config, m modelConfig, tasks []eval.Task, use func(*eval.Runner) error) (err error) {
	dir, err := os.MkdirTemp("", "magpie-eval")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sandbox.RemoveAll(dir)) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	site := &http.Server{Handler: eval.Pages(tasks), ReadHeaderTimeout: time.Minute}
	go func() { _ = site.Serve(listener) }() // until it is closed
	defer func() { _ = site.Close() }()

	d, err := openDaemon(scratchConfig(cfg, m, dir, listener.Addr().String()), io.Discard, slog.LevelError)
	if err != nil {
		return err
	}
	w, chat := d.current.Load(), eval.NewChat()
	w.agent.Tools = slices.DeleteFunc(w.agent.Tools, func(tool tools.Tool) bool { return tool.Name == "search" }) // the web's rule does not bind it
	clear(w.agent.Chores)                                                                                         // lessons from a failed task would be paid for and never used
	w.router.Allow[eval.Channel] = []string{"*"}
	d.hub.Add(eval.Channel, chat, false)
	w.serve("eval", nil, func(ctx context.Context) { d.hub.Run(ctx, d, eval.Channel) })
	w.start(ctx)
	err = use(&eval.Runner{Chat: chat, Store: d.store, Memory: w.memory, Scheduler: w.router.Scheduler, Events: d.events, Site: "http://" + listener.Addr().String()})
	w.stop(nil)
	if d.listener != nil {
		d.listener.Close()
	}
	return errors.Join(err, d.close())
}

func scratchConfig(cfg *config, m modelConfig, dir, site string) *config {
	return &config{
		path: cfg.path, realData: cfg.DataDir, DataDir: dir, Timezone: cfg.zone().String(), Models: []modelConfig{m},
		Agent:     agentConfig{MaxSteps: min(cfg.Agent.MaxSteps, eval.MaxSteps), MaxTurnTokens: eval.MaxTokens, Deadline: cfg.Agent.Deadline},
		Budget:    budgetConfig{MemberTokensPerDay: eval.MaxTokens},
		Scheduler: schedulerConfig{MinInterval: time.Minute},
		Sandbox:   cfg.Sandbox,
		Web:       webConfig{AllowDomains: []string{"127.0.0.1"}, AllowPrivate: []string{site}},
	}
}

// evalReport is the results of the tasks that were tried, and their sums.
type evalReport struct {
	Model  string `json:"model"`
	Passed int    `json:"passed"`
	Steps  int64  `json:"steps"`
	Tokens int64  `json:"tokens"`
	// Cost is in US dollars, and nil if the model's price is unknown.
	Cost  *float64    `json:"cost"`
	Tasks []evalEntry `json:"tasks"`

	priced bool
	micros int64
}

type evalEntry struct {
	eval.Result
	Cost *float64 `json:"cost"`
}

func (r *evalReport) fill(cmd *cobra.Command, runner *eval.Runner, tasks []eval.Task, work *terminal.Progress) error {
	for i, task := range tasks {
		work.Show(fmt.Sprintf("Task %d of %d: %s", i+1, len(tasks), task.Name))
		result, err := runner.Try(cmd.Context(), task)
		switch {
		case cmd.Context().Err() != nil:
			return errors.New("interrupted")
		case err != nil:
			return err
		case result.Unanswered && !result.Pass && i == 0:
			return fmt.Errorf("%s; `magpie doctor` says how to fix that", terminal.OneLine(result.Faults[0]))
		}
		r.add(result)
		cmd.PrintErrf("%d/%d %s: %s\n", i+1, len(tasks), task.Name, verdict(result))
	}
	return nil
}

func (r *evalReport) add(result eval.Result) {
	if result.Pass {
		r.Passed++
	}
	r.Steps += result.Steps
	r.Tokens += result.Tokens
	r.micros += result.Micros
	entry := evalEntry{Result: result}
	if r.priced {
		entry.Cost, r.Cost = new(float64(result.Micros)/1e6), new(float64(r.micros)/1e6)
	}
	r.Tasks = append(r.Tasks, entry)
}

func (r *evalReport) print(out io.Writer) {
	cells := [][]string{{"TASK", "RESULT", "STEPS", "TOKENS", "COST", "WHAT WENT WRONG"}}
	row := func(name, outcome string, steps, tokens, micros int64, faults []string) {
		cost := "unknown"
		if r.priced {
			cost = dollars(micros)
		}
		cells = append(cells, []string{name, outcome, strconv.FormatInt(steps, 10), strconv.FormatInt(tokens, 10), cost, terminal.OneLine(strings.Join(faults, "; "))})
	}
	for _, task := range r.Tasks {
		row(task.Task, verdict(task.Result), task.Steps, task.Tokens, task.Micros, task.Faults)
	}
	row("all", fmt.Sprintf("%d of %d", r.Passed, len(r.Tasks)), r.Steps, r.Tokens, r.micros, nil)
	fmt.Fprintln(out, aligned(cells))
}

func verdict(result eval.Result) string {
	if result.Pass {
		return "pass"
	}
	return "FAIL"
}
