package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"magpie/agent/memory"
	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/store"
)

func memoryCommand() *cobra.Command {
	root := commandGroup("memory", "Import, search or export the memories of a person or a group")
	root.PersistentFlags().String("scope", "", "the person or group, as `CHANNEL:ID`")
	_ = root.RegisterFlagCompletionFunc("scope", completeChannel) // the flag exists

	search := &cobra.Command{Use: "search QUERY", Short: "Search as the agent does, best first", Args: cobra.MinimumNArgs(1)}
	limit := search.Flags().Int("limit", 10, "how many to show")
	asJSON := search.Flags().Bool("json", false, "print a JSON array")
	search.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
		query := url.Values{"query": {strings.Join(cmd.Flags().Args(), " ")}, "limit": {strconv.Itoa(*limit)}, "json": {strconv.FormatBool(*asJSON)}}
		return askMemory(cmd, cfg, http.MethodGet, query, nil)
	})
	root.AddCommand(search, &cobra.Command{
		Use:   "import FILE",
		Short: `Add JSON lines of {"id", "text", "when"}; - reads standard input`,
		Args:  oneFile,
		RunE:  configured(importMemories),
	}, &cobra.Command{
		Use:   "export",
		Short: "Print everything as Markdown",
		Args:  cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config) error {
			return askMemory(cmd, cfg, http.MethodGet, url.Values{}, nil)
		}),
	})
	return root
}

func importMemories(cmd *cobra.Command, cfg *config.Config) error {
	channel, id := store.ID(cmd.Flag("scope").Value.String()).Split()
	if id != "" && channel != terminal.Name && !cfg.HasChannel(channel) {
		cmd.PrintErrf("warning: the configuration has no channel %q, so no chat will recall these\n", channel)
	}
	lines := cmd.InOrStdin()
	if path := cmd.Flags().Arg(0); path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && (info.IsDir() || info.Size() > memory.MaxImport) {
			return fmt.Errorf("%s must be a file of at most %d MB", path, memory.MaxImport>>20)
		}
		lines = file
	}
	defer showProgress(cmd, "Importing").Stop()
	return askMemory(cmd, cfg, http.MethodPost, url.Values{}, lines)
}

// askMemory relays a command to the route of its name, with its scope.
func askMemory(cmd *cobra.Command, cfg *config.Config, method string, query url.Values, body io.Reader) error {
	scope := cmd.Flag("scope").Value.String()
	if channel, id := store.ID(scope).Split(); channel == "" || id == "" || strings.ContainsAny(scope, " /") {
		return fmt.Errorf("--scope must name a person or a group as /whoami shows it, such as telegram:1001, not %q", scope)
	}
	query.Set("scope", scope)
	return relay(cmd, cfg, method, "/memory/"+cmd.Name()+"?"+query.Encode(), body)
}
