package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/eval"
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
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
		m, err := cfg.ModelNamed(*name)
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
		report := evalReport{Model: m.Name, priced: m.Priced()}
		work := showProgress(cmd, "Starting")
		err = daemon.WithScratch(cmd.Context(), cfg, m, tasks, func(runner *eval.Runner) error {
			return report.run(cmd, runner, tasks, work)
		})
		work.Stop()
		switch {
		case len(report.Tasks) == 0:
			return err
		case *asJSON:
			return errors.Join(err, terminal.PrintJSON(cmd.OutOrStdout(), report))
		}
		report.print(cmd.OutOrStdout())
		return err
	})
	return command
}

func askToSpend(cmd *cobra.Command, m config.Model, tasks int) error {
	usual := eval.UsualSpend(tasks)
	cost := "Its price is unknown."
	if m.Priced() {
		cost = fmt.Sprintf("That is about $%.2f.", float64(m.Client().Price().Micros(usual))/1e6)
	}
	cmd.PrintErrf("%d tasks on %s usually take about %d tokens, and stop at %d each. %s Go on? [y/N] ", tasks, m.Name, usual.Input+usual.Output, eval.MaxTokens, cost)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no input is a no
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was spent; answer y, or pass --yes")
}

// evalReport is the results of the tasks that were tried, and their sums.
type evalReport struct {
	Model  string `json:"model"`
	Passed int    `json:"passed"`
	Steps  int64  `json:"steps"`
	Tokens int64  `json:"tokens"`
	// Cost is in US dollars, and nil if the model's price is unknown.
	Cost  *float64      `json:"cost"`
	Tasks []eval.Result `json:"tasks"`

	priced bool
	micros int64
}

// run tries the tasks in order. It stops if the model does not answer the first at all.
func (r *evalReport) run(cmd *cobra.Command, runner *eval.Runner, tasks []eval.Task, work *terminal.Progress) error {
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
	if r.priced {
		result.Cost, r.Cost = new(float64(result.Micros)/1e6), new(float64(r.micros)/1e6)
	}
	r.Tasks = append(r.Tasks, result)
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
		row(task.Task, verdict(task), task.Steps, task.Tokens, task.Micros, task.Faults)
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
