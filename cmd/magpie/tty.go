package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"magpie/channels/terminal"
)

func onTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// canRedraw is true of a terminal whose cursor can be moved.
func canRedraw() bool { return onTerminal() && os.Getenv("TERM") != "dumb" }

// showWork shows, if standard error is a terminal, that a command is at work. The command may go on printing.
func showWork(cmd *cobra.Command, label string) *terminal.Progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) || os.Getenv("TERM") == "dumb" {
		return terminal.ShowProgress(io.Discard, label)
	}
	progress := terminal.ShowProgress(os.Stderr, label)
	cmd.SetOut(progress.Above(cmd.OutOrStdout()))
	cmd.SetErr(progress.Above(cmd.ErrOrStderr()))
	return progress
}

// printJSON prints a value on one line. JSON lets some control characters stand, on which a terminal would act.
func printJSON[T any](out io.Writer, value T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range encoded.String() {
		if unicode.IsControl(r) && r != '\n' {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := io.WriteString(out, line.String())
	return err
}
