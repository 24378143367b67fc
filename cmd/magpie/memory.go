package main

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
	"magpie/internal/charset"
	"magpie/store"
)

const maxSearchLimit = 1000

func memoryCommand() *cobra.Command {
	root := commandGroup("memory", "Import, search or export the memories of a person or a group")
	root.PersistentFlags().String("scope", "", "the person or group, as `CHANNEL:ID`")
	_ = root.RegisterFlagCompletionFunc("scope", completeChannel) // the flag exists

	search := &cobra.Command{Use: "search QUERY", Short: "Search as the agent does, best first", Args: cobra.MinimumNArgs(1)}
	limit := search.Flags().Int("limit", 10, "how many to show")
	asJSON := search.Flags().Bool("json", false, "print a JSON array")
	search.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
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
		RunE: configured(func(cmd *cobra.Command, cfg *config) error {
			return askMemory(cmd, cfg, http.MethodGet, url.Values{}, nil)
		}),
	})
	return root
}

func importMemories(cmd *cobra.Command, cfg *config) error {
	channel, id := store.ID(cmd.Flag("scope").Value.String()).Split()
	if id != "" && channel != terminal.Name && !cfg.hasChannel(channel) {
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
	defer showWork(cmd, "Importing").Stop()
	return askMemory(cmd, cfg, http.MethodPost, url.Values{}, lines)
}

// askMemory relays a command to the route of its name, with its scope.
func askMemory(cmd *cobra.Command, cfg *config, method string, query url.Values, body io.Reader) error {
	scope := cmd.Flag("scope").Value.String()
	if channel, id := store.ID(scope).Split(); channel == "" || id == "" || strings.ContainsAny(scope, " /") {
		return fmt.Errorf("--scope must name a person or a group as /whoami shows it, such as telegram:1001, not %q", scope)
	}
	query.Set("scope", scope)
	return relay(cmd, cfg, method, "/memory/"+cmd.Name()+"?"+query.Encode(), body)
}

// inScope gives a handler the origin of the request's scope, and answers with its error.
func (w *wiring) inScope(serve func(io.Writer, *http.Request, store.Origin) error) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		// A linked account resolves to its person. A group's id is nobody's account, and stays as it is.
		id := store.ID(r.URL.Query().Get("scope"))
		origin, _, err := w.router.Allowed(r.Context(), store.Origin{Account: id, Address: store.PrivateChat(id)})
		if err == nil {
			err = serve(out, r, origin)
		}
		if err != nil {
			http.Error(out, err.Error(), http.StatusUnprocessableEntity)
		}
	}
}

func (w *wiring) serveImport(out io.Writer, r *http.Request, origin store.Origin) error {
	effects, count, err := w.memory.Import(r.Context(), origin.Scope(), r.Body)
	if err != nil {
		return err
	}
	if err := w.store.Apply(r.Context(), effects); err != nil {
		return err
	}
	fmt.Fprintf(out, "Records imported into %s: %d\n", origin.Scope(), count)
	return nil
}

func (w *wiring) serveSearch(out io.Writer, r *http.Request, origin store.Origin) error {
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	if limit < 1 || limit > maxSearchLimit {
		return fmt.Errorf("--limit must be from 1 to %d", maxSearchLimit)
	}
	hits, err := w.memory.Search(r.Context(), origin, r.FormValue("query"), limit)
	if err != nil {
		return err
	}
	if r.FormValue("json") == "true" {
		return printJSON(out, append([]memory.Hit{}, hits...)) // [] and not null
	}
	for _, hit := range hits {
		fmt.Fprintf(out, "%s\t%s\n", hit.ID, charset.VisibleLine(hit.Statement()))
	}
	return nil
}

func (w *wiring) serveExport(out io.Writer, r *http.Request, origin store.Origin) error {
	text, err := w.memory.Export(r.Context(), origin)
	if err != nil {
		return err
	}
	fmt.Fprint(out, terminal.Printable(text)) // members and models have written it
	return nil
}
