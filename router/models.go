package router

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/store"
)

// modelOf is the name of the model that a chat has chosen, or "".
func (r *Router) modelOf(ctx context.Context, chat store.Address) (string, error) {
	chosen, _, err := settings.Get(ctx, r.Store, "", string(chat.ID()))
	return chosen.Model, err
}

func (r *request) model(ctx context.Context) error {
	current, err := r.modelOf(ctx, r.origin.Address)
	i := slices.IndexFunc(r.Models, func(name string) bool { return strings.EqualFold(name, r.args) })
	if number, _ := strconv.Atoi(r.args); i < 0 && number <= len(r.Models) {
		i = number - 1
	}
	switch {
	case err != nil:
	case len(r.Models) == 0:
		r.say("Model: none")
	case i < 0:
		var lines []string
		for j, name := range r.Models {
			line := strconv.Itoa(j+1) + " · " + name
			if j == max(0, slices.Index(r.Models, current)) {
				line = r.origin.Lang.F("%s (current)", line)
			}
			lines = append(lines, line)
		}
		r.showList(lines, 0, r.origin.Lang.F("Send /model with one of these names or numbers."))
	case r.needsAdmin():
		r.say("This chat now uses %s.", r.Models[i])
		return r.changeChat(ctx, func(chat *chatSettings) { chat.Model = r.Models[i] })
	}
	return err
}

func (r *request) compact(context.Context) error {
	if r.needsAdmin() {
		r.Inbox = append(r.Inbox, store.Input{Session: r.session(), Kind: store.Message, Origin: r.origin, At: time.Now(),
			Text: "/compact", Key: "compact", Run: store.Run{Mode: store.Compact}})
	}
	return nil
}
