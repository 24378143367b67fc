package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"magpie/internal/sandbox"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the configuration, offline",
		Args:  cobra.NoArgs,
		RunE: fullyConfigured(func(cmd *cobra.Command, cfg *config) error {
			var models []string
			for _, m := range cfg.Models {
				models = append(models, m.describe())
			}
			confinement := "available"
			if err := sandbox.Check(); err != nil {
				confinement = err.Error()
			}
			channels := cfg.channelsOn()
			if cfg.Console.Listen != "" {
				channels = append(channels, "the console at "+cfg.Console.Listen)
			}
			list := func(items []string, none string) string { return cmp.Or(strings.Join(items, ", "), none) }
			fmt.Fprintf(cmd.OutOrStdout(), "The configuration is valid.\nModels:    %s\nChannels:  %s\nOwners:    %s\nTime zone: %s\nData:      %s\nSandbox:   %s\n",
				list(models, "none, so only chat commands work"),
				list(channels, "none, so only the terminal chat works"),
				list(cfg.Owners, "none, so the first is whoever sends the /claim code from the log"),
				cfg.zone(), cfg.DataDir, confinement)
			return nil
		}),
	}
}

// describe shows what a model has been given by its entry and the catalogue together.
func (m modelConfig) describe() string {
	client, price := m.client(), "no known price"
	if m.priced() {
		price = fmt.Sprintf("$%g in and $%g out per million", client.Price().Input, client.Price().Output)
	}
	pictures := "no pictures"
	if client.Vision() {
		pictures = "pictures"
	}
	window := fmt.Sprint(client.Window(), " tokens")
	if m.local() && m.ContextWindow == 0 {
		window = "its server's window or else " + window
	}
	return fmt.Sprintf("%s (%s, %s, %s)", m.Name, window, pictures, price)
}
