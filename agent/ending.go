package agent

import (
	"errors"
	"slices"
	"strings"

	"magpie/agent/budget"
	"magpie/agent/control"
	"magpie/agent/history"
	"magpie/agent/model"
	"magpie/agent/script"
	"magpie/internal/i18n"
	"magpie/store"
)

var (
	errNoModel  = errors.New("no model is configured")
	errDeadline = errors.New("the deadline passed")
	errNoAnswer = errors.New("the model's answer was empty")
)

// plainError ends a turn with words that are fit to show.
type plainError struct{ error }

// answer is the letter for a reply that calls no tool. A model that said it all
// beside its last calls often adds nothing, and then those words are the answer.
func (t *turn) answer(reply model.Reply) (store.Letter, error) {
	if t.Turn.Run.Mode == store.Check {
		return t.Turn.Origin.Reply(reply.Text), nil // it is not sent, so it may be empty
	}
	for _, entry := range slices.Backward(t.history) {
		if entry.Role == store.Assistant && strings.TrimSpace(entry.Text) != "" {
			letter := t.Turn.Origin.Reply(entry.Text)
			if t.Turn.Run.Shape != "" {
				letter.Text = unfenced(letter.Text)
			}
			if letter.Markdown = true; reply.Truncated && t.Turn.Run.Parent == "" {
				t.Turn.After = append(t.Turn.After, t.Turn.Origin.Say("The answer was cut off at the model's length limit. Ask me to go on."))
			}
			return letter, nil
		}
		if entry.Role == store.User || entry.Role == store.Tool && strings.HasPrefix(entry.Text, failed) {
			break // words from before this may no longer be true
		}
	}
	return store.Letter{}, errNoAnswer
}

// explain records why the turn has no answer, and returns the letter that says so, and the reason.
func (t *turn) explain(err error) (store.Letter, i18n.Phrase) {
	reason, poisoned := t.reason(err)
	entry := store.Entry{Role: store.Assistant, Text: "[" + reason.String() + "]", Withdraws: poisoned}
	if t.Turn.Plan != nil {
		entry.Notes, _ = script.Report(t.Turn.Plan)
	}
	if t.Turn.Run.Mode != store.Compact { // that turn has no entries
		t.record(entry)
	}
	letter := t.Turn.Explain(reason)
	letter.Text = t.Secrets.Hide(letter.Text)
	return letter, reason
}

// reason gives a plain cause and a next step. poisoned is true if
// the turn's own content is the cause, and would make every later request fail too.
func (t *turn) reason(err error) (text i18n.Phrase, poisoned bool) {
	switch {
	case errors.Is(err, errNoModel):
		return i18n.Words("No model is configured, so only commands work (see /help). The bot's owner can set one in the configuration."), false
	case errors.Is(err, errDeadline):
		return i18n.Words("I stopped at the time limit of %v without finishing. What I did is kept: ask me to go on, or give me a smaller task.\n%s", t.Deadline, control.Account(history.Last(t.history))), false
	case errors.Is(err, errExpired):
		return i18n.Words("Nobody approved that in time, so it was not run. Ask again when an owner is here."), false
	case errors.Is(err, errNoAnswer):
		return i18n.Words("The model ended without an answer. Please ask again."), false
	}
	if stopped, ok := errors.AsType[stuck](err); ok {
		return stopped.why, false
	}
	if unfit, ok := errors.AsType[plainError](err); ok {
		return i18n.Words("That did not work: %v.", unfit.error), false
	}
	if spent, ok := errors.AsType[*budget.Exceeded](err); ok {
		if spent.Daemon {
			return i18n.Words("The bot's budget for today does not cover that. It resets at %s; reminders and commands still work.", t.local(spent.Resets)), false
		}
		return i18n.Words("Your budget for today does not cover that (see /usage). It resets at %s; reminders and commands still work, and /new makes requests smaller.", t.local(spent.Resets)), false
	}
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		return i18n.Words("Something went wrong on my side, and the log has the details. Please ask again."), false
	}
	switch failure.Kind {
	case model.BadKey:
		return i18n.Words("The model's provider refused the API key. The bot's owner needs to put a valid one in the configuration."), false
	case model.NoCredit:
		return i18n.Words("The credit at the model's provider is spent. The bot's owner needs to top it up."), false
	case model.NotFound:
		return i18n.Words("The provider does not know the configured model. The bot's owner needs to check its name and base URL."), false
	case model.Overflow:
		return i18n.Words("That is more than the model can read at once, so I have set it aside. Send a shorter part."), true
	case model.Filtered:
		return i18n.Words("The provider's content filter refused that, so I have set it aside. Try other words; if it goes on, send /new."), true
	case model.Invalid:
		return i18n.Words("The provider refused the request: %s\nI have set it aside. If it goes on, send /new.", failure.Detail), true
	}
	return i18n.Words("The model cannot be reached or is overloaded, and retrying did not help. Please ask again in a few minutes."), false
}
