package feature

import (
	"errors"
	"testing"

	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/store"
)

func TestTheFirstFormThatFitsIsTaken(t *testing.T) {
	var ops []Op
	for _, form := range []string{"x all yes", "x on|off", "x edit ID TEXT", "x pause|run ID", "x list [PAGE]", "x", "y TEXT", ""} {
		ops = append(ops, Op{Command: form})
	}
	for text, want := range map[string][2]string{
		"ALL  Yes":         {"x all yes", ""},
		"all yes please":   {"x", "all yes please"},
		"Off":              {"x on|off", "Off"},
		"on holiday":       {"x", "on holiday"},
		"on|off":           {"x", "on|off"},
		"edit\nM1 Two  As": {"x edit ID TEXT", "M1 Two  As"},
		"edit m1":          {"x", "edit m1"},
		"run a1":           {"x pause|run ID", "run a1"},
		"list":             {"x list [PAGE]", ""},
		"list 2":           {"x list [PAGE]", "2"},
		"":                 {"x", ""},
	} {
		if op, args, _ := FindCommand(ops, "x", text); [2]string{op.Command, args} != want {
			t.Errorf("/x %s took %q with %q, want %q", text, op.Command, args, want)
		}
	}
	for _, name := range []string{"y", "z", ""} {
		if op, _, found := FindCommand(ops, name, ""); found {
			t.Errorf("/%s took %q", name, op.Command)
		}
	}
}

func TestARefusalReplacesAllEffects(t *testing.T) {
	for refusal, want := range map[error]string{
		i18n.Errorf("there is no gene %q", "a"):    `That did not work: there is no gene "a".`,
		i18n.Show(errors.New("disk full")):         "That did not work: disk full.",
		i18n.Errorf("there is no memory %s", "a."): "That did not work: there is no memory a..",
		ErrNeedsOwner: "Only an owner of the bot can do that.",
	} {
		call := &Call{Secrets: new(redact.Secrets), Effects: store.Effects{Records: make([]store.Record, 1)}}
		call.Say("Stopped.")
		if err := call.ReplyIfRefused(refusal); err != nil || call.Records != nil || len(call.Outbox) != 1 || call.Outbox[0].Text != want {
			t.Errorf("%v gave %v and %+v", refusal, err, call.Effects)
		}
	}
	if err := new(Call).ReplyIfRefused(store.ErrConflict); !errors.Is(err, store.ErrConflict) {
		t.Errorf("the store's error became %v", err)
	}
}
