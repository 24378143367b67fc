package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"magpie/channels/terminal"
)

// completeFiles has the shell offer file names only where a command's help names a FILE or a DIR.
func completeFiles(command *cobra.Command) {
	takesPath := func(help string) bool { return strings.Contains(help, "FILE") || strings.Contains(help, "DIR") }
	if command.ValidArgsFunction == nil && command.ValidArgs == nil && !takesPath(command.Use) {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	mark := func(flag *pflag.Flag) {
		if flag.Name == "config" {
			_ = command.MarkPersistentFlagFilename(flag.Name, "yaml", "yml") // the flag exists
		} else if !takesPath(flag.Usage) {
			_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.NoFileCompletions) // refused if it has its own
		}
	}
	command.Flags().VisitAll(mark)
	command.PersistentFlags().VisitAll(mark)
	for _, sub := range command.Commands() {
		completeFiles(sub)
	}
}

// completeChannel offers the owners, and the start of an id on each channel that is on.
func completeChannel(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	choices := []string{string(terminal.Operator)}
	if cfg, err := loadIncomplete(configFlag(cmd)); err == nil {
		choices = append(choices, cfg.Owners...)
		for _, name := range cfg.channelsOn() {
			choices = append(choices, name+":")
		}
	}
	return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
