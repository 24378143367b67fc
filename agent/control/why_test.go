package control

import (
	"context"
	"strings"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

type journal struct {
	store.Store
	entries []store.Entry
}

func (j journal) Journal(context.Context, store.SessionID) ([]store.Entry, error) {
	return j.entries, nil
}

func sendWhy(t *testing.T, entries []store.Entry, c feature.Call) string {
	t.Helper()
	guard := &Guard{Store: journal{entries: entries}}
	return tooltest.Command(t, guard.Feature(), &c, "/why")
}

func TestWhyShowsTheLastTurn(t *testing.T) {
	has(t, sendWhy(t, nil, feature.Call{}), "no turn")
	g := guardWith(1, favouring(3, redirect))
	earlier, last := begin(g).play(t, upTo(1, missing)), begin(g).play(t, same)
	text := sendWhy(t, append(earlier.entries, last.entries...), feature.Call{})
	has(t, text, `1. shell {"command":"echo same"} ✓`, `5. shell {"command":"echo same"} ✗`, "patience: 3",
		"same result: asked for another approach", "stopped the turn", "$0.0030", "6000 tokens", "requests: 6")
	if t.Log(text, "\n", last.stop); strings.Contains(text, "read_file") {
		t.Errorf("an earlier turn is shown:\n%s", text)
	}
	has(t, sendWhy(t, last.entries, feature.Call{Origin: store.Origin{Lang: i18n.Chinese}}), "上一轮", "终止了本轮")

	long := begin(g).play(t, upTo(50, func(i int) []move { return shell(word(i)+strings.Repeat("x", 300), word(i)) }))
	if text = sendWhy(t, long.entries, feature.Call{}); len(text) > 3500 {
		t.Errorf("%d bytes", len(text))
	}
	has(t, text, "21 earlier lines", "51. answered")
}

func TestWhyShowsArgumentsInAGroupOnlyToThePrincipalOrAnOwner(t *testing.T) {
	entries := begin(guardWith(1, counts{})).play(t, missing).entries
	for _, c := range []struct {
		account      store.ID
		owner, shown bool
	}{{"telegram:ann", false, true}, {"telegram:ben", true, true}, {"telegram:ben", false, false}} {
		text := sendWhy(t, entries, feature.Call{Owner: c.owner, Origin: store.Origin{Account: c.account, Address: store.Address{Group: true}}})
		if has(t, text, "1. read_file"); strings.Contains(text, "missing") != c.shown {
			t.Errorf("%+v sees:\n%s", c, text)
		}
	}
}
