package main

import (
	"encoding/json"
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
	root := &cobra.Command{Use: "memory", Short: "Import, search or export the memories of a person or a group", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	scope := root.PersistentFlags().String("scope", "", "the person or group, as `CHANNEL:ID`")
	ask := func(cmd *cobra.Command, cfg *config, method string, query url.Values, body io.Reader) error {
		if channel, id := store.ID(*scope).Split(); channel == "" || id == "" || strings.ContainsAny(*scope, " /") {
			return fmt.Errorf("--scope must name a person or a group as /whoami shows it, such as telegram:1001, not %q", *scope)
		}
		query.Set("scope", *scope)
		return relay(cmd, cfg, method, "/memory/"+cmd.Name()+"?"+query.Encode(), body)
	}

	importing := &cobra.Command{Use: "import FILE", Short: `Add JSON lines of {"id", "text", "when"}; - reads standard input`, Args: cobra.ExactArgs(1),
		RunE: configured(func(cmd *cobra.Command, cfg *config) error {
			if channel, id := store.ID(*scope).Split(); id != "" && channel != terminal.Name {
				if _, listed := cfg.Channels[channel]; !listed {
					cmd.PrintErrf("warning: the configuration has no channel %q, so no chat will recall these\n", channel)
				}
			}
			defer showWork(cmd, "Importing").Stop()
			if cmd.Flags().Arg(0) == "-" {
				return ask(cmd, cfg, http.MethodPost, url.Values{}, cmd.InOrStdin())
			}
			file, err := os.Open(cmd.Flags().Arg(0))
			if err != nil {
				return err
			}
			defer file.Close()
			if info, err := file.Stat(); err == nil && (info.IsDir() || info.Size() > memory.MaxImport) {
				return fmt.Errorf("%s must be a file of at most %d MB", file.Name(), memory.MaxImport>>20)
			}
			return ask(cmd, cfg, http.MethodPost, url.Values{}, file)
		})}

	search := &cobra.Command{Use: "search QUERY", Short: "Search as the agent does, best first", Args: cobra.MinimumNArgs(1)}
	limit, asJSON := search.Flags().Int("limit", 10, "how many to show"), search.Flags().Bool("json", false, "print a JSON array")
	search.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		query := url.Values{"query": {strings.Join(cmd.Flags().Args(), " ")}, "limit": {strconv.Itoa(*limit)}, "json": {strconv.FormatBool(*asJSON)}}
		return ask(cmd, cfg, http.MethodGet, query, nil)
	})

	export := &cobra.Command{Use: "export", Short: "Print everything as Markdown", Args: cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config) error { return ask(cmd, cfg, http.MethodGet, url.Values{}, nil) })}
	root.AddCommand(importing, search, export)
	return root
}

// serveMemory answers the commands above on the control mux.
func (w *wiring) serveMemory(mem *memory.Memory) {
	handle := func(route string, serve func(http.ResponseWriter, *http.Request, store.Origin) error) {
		w.control.HandleFunc(route, func(out http.ResponseWriter, r *http.Request) {
			// A linked account resolves to its person. A group's id is nobody's account, and stays as it is.
			id := store.ID(r.URL.Query().Get("scope"))
			origin, _, err := w.router.Allowed(r.Context(), store.Origin{Account: id, Address: store.PrivateChat(id)})
			if err == nil {
				err = serve(out, r, origin)
			}
			if err != nil {
				http.Error(out, err.Error(), http.StatusUnprocessableEntity)
			}
		})
	}
	handle("POST /memory/import", func(out http.ResponseWriter, r *http.Request, origin store.Origin) error {
		effects, count, err := mem.Import(r.Context(), origin.Scope(), r.Body)
		if err == nil {
			err = w.store.Apply(r.Context(), effects)
		}
		if err == nil {
			fmt.Fprintf(out, "Records imported into %s: %d\n", origin.Scope(), count)
		}
		return err
	})
	handle("GET /memory/search", func(out http.ResponseWriter, r *http.Request, origin store.Origin) error {
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		if limit < 1 || limit > maxSearchLimit {
			return fmt.Errorf("--limit must be from 1 to %d", maxSearchLimit)
		}
		hits, err := mem.Search(r.Context(), origin, r.FormValue("query"), limit)
		if err == nil && r.FormValue("json") == "true" {
			out := json.NewEncoder(out)
			out.SetEscapeHTML(false)
			return out.Encode(append([]memory.Hit{}, hits...))
		}
		for _, hit := range hits {
			fmt.Fprintf(out, "%s\t%s\n", hit.ID, charset.VisibleLine(hit.Statement()))
		}
		return err
	})
	handle("GET /memory/export", func(out http.ResponseWriter, r *http.Request, origin store.Origin) error {
		text, err := mem.Export(r.Context(), origin)
		if err == nil {
			fmt.Fprint(out, text)
		}
		return err
	})
}
