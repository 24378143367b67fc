package telegram

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/internal/i18n"
)

func (f *fake) adapterWithMenu(t *testing.T, commands ...channels.Command) *Adapter {
	env := f.env()
	env.Commands = commands
	return newAdapter(t, Config{Token: f.token()}, env)
}

func TestMenuIsSetOnceInEachLanguage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		a := f.adapterWithMenu(t, channels.Command{Name: "new", Help: "100% new"}, channels.Command{Name: "stop", Help: "Halt"})
		f.next("getMe", page(502))
		failed(t, a.Receive(t.Context(), &sink{}), channels.Transient, "502")
		for range 2 {
			_ = receive(t, a, &sink{})()
		}
		menu := []object{{"command": "new", "description": "100% new"}, {"command": "stop", "description": "Halt"}}
		want := map[string][]object{"": menu}
		for _, lang := range i18n.Translated() {
			want[string(lang)] = menu
		}
		same(t, f.menus, want)
		same(t, f.count("setMyCommands"), len(want))
	})
}

func TestMenuNeverHoldsUpMessages(t *testing.T) {
	for _, answer := range []http.HandlerFunc{hang, unknownMethod, bad("BOT_COMMAND_INVALID")} {
		synctest.Test(t, func(t *testing.T) {
			f, s := newFake(), &sink{}
			f.next("setMyCommands", answer)
			f.push(1, says("hello"))
			stop := receive(t, f.adapterWithMenu(t, channels.Command{Name: "new", Help: "Begin"}), s)
			same(t, s.texts(), []string{"hello"})
			time.Sleep(2 * channels.CallTimeout(0))
			synctest.Wait()
			failed(t, stop(), channels.Transient, "canceled")
			same(t, strings.Count(f.log.String(), "menu is not set"), 1)
		})
	}
}
