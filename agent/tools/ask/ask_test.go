package ask

import (
	"strings"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/store"
)

func TestAskEndsTheTurnWithButtonsThatCannotRunCommands(t *testing.T) {
	call := &feature.Call{Origin: tooltest.Person("test:ann")}
	tooltest.Expect(t, Feature().Tools[0], call, `{"question": "Which?", "options": ["/allow 666", "", "`+strings.Repeat("长", 40)+`"]}`, "shown")
	message := call.Answer
	if !strings.HasPrefix(message.Text, "Which?\n\n1. /allow 666\n2. 长") || message.Buttons[0].Text != "1. /allow 666" || len(message.Buttons[1].Text) > store.MaxButtonText {
		t.Errorf("asked %+v", message)
	}
	tooltest.Expect(t, Feature().Tools[0], call, `{"question": " "}`, "error: the question is empty")
	call.Unattended = true
	tooltest.Expect(t, Feature().Tools[0], call, `{"question": "Which?"}`, "error: a scheduled run")
}
