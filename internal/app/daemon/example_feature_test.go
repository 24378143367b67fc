package daemon_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"magpie/internal/app/daemon"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// items is the stored record: what a chat wants to buy, by its name.
const items = store.Kind[string]("shopping")

// shopping is a made-up feature. A real one is a package of its own, which has just this.
func shopping(db store.Store) feature.Feature {
	add := func(_ context.Context, call *feature.Call, item string) error {
		call.Records = append(call.Records, items.Put(call.Origin.Scope(), item, item))
		call.Say("%s is on the list.", item)
		return nil
	}
	list := func(ctx context.Context, call *feature.Call, _ string) error {
		all, err := items.List(ctx, db, call.Origin.Scope())
		call.Say("To buy: %s", strings.Join(all, ", "))
		return err
	}
	read := func(ctx context.Context, call *feature.Call, _ struct{}) (string, error) {
		all, err := items.List(ctx, db, call.Origin.Scope())
		return strings.Join(all, ", "), err
	}
	serve := func(ctx context.Context, r *feature.Request) (any, error) {
		all, err := items.List(ctx, db, r.Scope.Scope())
		return feature.Paginate(r, all, err)
	}
	return feature.Feature{
		Name:  "shopping",
		Tools: []feature.Tool{feature.NewTool("shopping_list", "Read this chat's shopping list.", feature.ReadOnly, read)},
		Ops: []feature.Op{
			{Command: "buy ITEM", Run: add},
			{Command: "buy", Run: list, Help: i18n.Text("Show or add to the shopping list")},
			{Route: "GET /shopping", Serve: serve},
		},
		Erase: feature.Purge(items),
	}
}

// shopper is a model that calls the tool, and then repeats its result.
func shopper(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		http.NotFound(w, r)
		return
	}
	reply := `{"tool_calls": [{"id": "1", "type": "function", "function": {"name": "shopping_list", "arguments": "{}"}}]}`
	if last := request.Messages[len(request.Messages)-1]; last.Role == "tool" {
		reply = fmt.Sprintf(`{"content": %q}`, "You need "+last.Content+".")
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices": [{"message": %s, "finish_reason": "stop"}]}`, reply)
}

// A feature with a tool, a chat command, a route of the API and a stored record is added by one line.
func Example_feature() {
	model := httptest.NewServer(http.HandlerFunc(shopper))
	defer model.Close()
	cfg, remove := configure(`models: [{name: shopper, model: shopper, context_window: 64000, base_url: "` + model.URL + `"}]`)
	defer remove()
	defer slog.SetDefault(slog.Default())

	d := must(daemon.OpenWith(cfg, shopping))
	defer serve(d)()
	get := func() {
		response := httptest.NewRecorder()
		d.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/api/v1/shopping?scope=pigeon:ann", nil))
		fmt.Print(response.Body)
	}
	fmt.Println(ask("/buy tea"))
	fmt.Println(ask("/buy"))
	fmt.Println(ask("What do I need?"))
	get()
	ask("/forget all")
	ask("/forget all yes")
	get()
	// Output:
	// From Ghent to ann: tea is on the list.
	// From Ghent to ann: To buy: tea
	// From Ghent to ann: You need tea.
	// {"items":["tea"]}
	// {"items":[]}
}
