package agent

import (
	"context"
	"errors"
	"slices"

	"magpie/agent/budget"
	"magpie/agent/history"
	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// turnError ends a turn, and has the words in which the person is told why.
type turnError struct {
	cause  string // for the log
	reason i18n.Phrase
	stuck  bool // a Verdict has stopped the turn
}

func (e *turnError) Error() string { return e.cause }

var (
	errDeadline = errors.New("the deadline passed")
	errNoModel  = &turnError{cause: "no model is configured",
		reason: i18n.Words("No model is configured, so only commands work (see /help). The bot's owner can set one in the configuration.")}
	errNoAnswer = &turnError{cause: "the model's answer was empty",
		reason: i18n.Words("The model ended without an answer. Please ask again.")}
	errTooLong = &turnError{cause: "the reply reached max_tokens before any answer or whole call",
		reason: i18n.Words("The model reached its length limit while it was still thinking or writing a tool call. Ask for less at once, or have the owner raise max_tokens.")}
)

// showError ends a turn with an error whose text is fit to show.
func showError(err error) error {
	return &turnError{cause: err.Error(), reason: i18n.Words("That did not work: %v.", err)}
}

// fail records why the turn has no answer, and ends it.
func (t *turn) fail(ctx context.Context, err error) error {
	t.log.Warn("a turn ended without an answer", "error", err)
	reason := t.reason(err)
	if !t.isCompaction() { // that turn has no entries
		entry := store.Entry{Role: store.Assistant, Text: "[" + reason.String() + "]", Failed: true, Withdraws: causedByContent(err)}
		entry.Notes, entry.Citations = t.Features.Progress(t.Turn)
		t.record(entry)
	}
	known, ok := errors.AsType[*turnError](err)
	stuck := ok && known.stuck || errors.Is(err, errDeadline)
	return t.finish(ctx, feature.Ending{Failure: reason, Stuck: stuck, Unapproved: errors.Is(err, feature.ErrExpired)})
}

// causedByContent reports whether the turn's own content has caused an error, and would make every later request fail too.
func causedByContent(err error) bool {
	failure, ok := errors.AsType[*model.Error](err)
	return ok && slices.Contains([]model.Kind{model.Overflow, model.OverRate, model.Filtered, model.Invalid}, failure.Kind)
}

// reason tells the person the cause of an error, and what to do next.
func (t *turn) reason(err error) i18n.Phrase {
	if known, ok := errors.AsType[*turnError](err); ok {
		return known.reason
	}
	spent, overBudget := errors.AsType[*budget.Exceeded](err)
	failure, fromModel := errors.AsType[*model.Error](err)
	switch {
	case errors.Is(err, errDeadline):
		return i18n.Words("I stopped at the time limit of %v without finishing. What I did is kept: ask me to go on, or give me a smaller task.\n%s", t.Deadline, history.CallSummary(history.Last(t.history)))
	case errors.Is(err, feature.ErrExpired):
		return i18n.Words("Nobody approved that in time, so it was not run. Ask again when an owner is here.")
	case overBudget && spent.Daemon && t.Owner:
		return i18n.Words("The bot's budget for today does not cover that. It resets at %s, and /budget raises it.", t.local(spent.Resets))
	case overBudget && spent.Daemon:
		return i18n.Words("The bot's budget for today does not cover that. It resets at %s; reminders and commands still work.", t.local(spent.Resets))
	case overBudget:
		return i18n.Words("Your budget for today does not cover that (see /usage). It resets at %s; reminders and commands still work, and /new makes requests smaller.", t.local(spent.Resets))
	case fromModel && failure.Kind == model.Invalid:
		return i18n.Words("The provider refused the request: %s\nI have set it aside. If it goes on, send /new.", failure.Detail)
	case fromModel:
		if reason, ok := modelReasons[failure.Kind]; ok {
			return reason
		}
		return i18n.Words("The model's server reported an error or is overloaded, and retrying did not help. Please ask again in a few minutes.")
	}
	return i18n.Words("Something went wrong on my side, and the log has the details. Please ask again.")
}

// modelReasons has the words for the kinds of a model's failure that need no details.
var modelReasons = map[model.Kind]i18n.Phrase{
	model.BadKey:      i18n.Words("The model's provider refused the API key. The bot's owner needs to put a valid one in the configuration."),
	model.NoCredit:    i18n.Words("The credit at the model's provider is spent. The bot's owner needs to top it up."),
	model.NotFound:    i18n.Words("The provider does not know the configured model. The bot's owner needs to check its name and base URL."),
	model.Overflow:    i18n.Words("That is more than the model can read at once, so I have set it aside. Send a shorter part."),
	model.Filtered:    i18n.Words("The provider's content filter refused that, so I have set it aside. Try other words; if it goes on, send /new."),
	model.BadCall:     i18n.Words("The model kept writing a tool call in a form that cannot be read, so that step was not done. Please ask again. If it goes on, the bot's owner needs to turn on tool calling at the model's server, or choose another model."),
	model.SmallWindow: i18n.Words("The model's context window is too small for my instructions and a conversation. The bot's owner needs to enlarge it; magpie doctor shows how."),
	model.OverRate:    i18n.Words("That request is larger than the provider lets this account send in a minute, so I have set it aside. Send a shorter part. If it goes on, the bot's owner needs a higher rate limit."),
	model.RateLimited: i18n.Words("The provider's rate limit for this account is reached, and waiting did not help. Please ask again in a few minutes."),
	model.Unreachable: i18n.Words("The model's server cannot be reached: it is down, or the network is. Please ask again in a few minutes."),
	model.NoHost:      i18n.Words("The host name of the model's server was not found in DNS. If it goes on, the bot's owner needs to check the base URL and the network."),
	model.BadTLS:      i18n.Words("No secure (TLS) connection to the model's server could be made. The bot's owner needs to check its certificate and the base URL."),
	model.Silent:      i18n.Words("The model took the request but stayed silent for too long, so it timed out. Please ask again."),
	model.Cut:         i18n.Words("The model's reply was cut off before its end, and retrying did not help. Please ask again."),
	model.Garbled:     i18n.Words("The model's server answered in a format that I cannot read. If it goes on, the bot's owner needs to check the model's api and base URL."),
	model.Runaway:     i18n.Words("The model's reply was too large, over the limit of 2 MB or 256 tool calls, so none of it was used. Ask for less at once."),
}
