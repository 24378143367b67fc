package main

import "github.com/spf13/cobra"

func storeCommand() *cobra.Command {
	command := &cobra.Command{Use: "store", Short: "Look after the store"}
	return command
}
