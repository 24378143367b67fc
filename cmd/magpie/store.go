package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"magpie/internal/backup"
	"magpie/internal/workspace"
)

func storeCommand() *cobra.Command {
	root := &cobra.Command{Use: "store", Short: "Look after the store", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	root.AddCommand(storeCompactCommand(), storeCopyCommand())
	return root
}

func storeCompactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Rewrite the store's file without its free space",
		Long: "Rewrite the store's file without its free space, which still holds deleted data. Stop the daemon first.\n" +
			"It needs room for a second copy, and leaves the store as it was if it fails or is killed.",
		Args: cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config) error {
			if cfg.shared() {
				return errors.New("store.url is set, and PostgreSQL frees space by itself; VACUUM FULL gives it back to the disk")
			}
			defer showWork(cmd, "Compacting").Stop()
			before, after, err := backup.Compact(cfg.DataDir)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "The store had %s and now has %s.\n", workspace.Size(before), workspace.Size(after))
			}
			return err
		}),
	}
}
