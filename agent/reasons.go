package agent

import (
	"errors"

	"magpie/agent/budget"
	"magpie/agent/history"
	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/internal/i18n"
)

var (
	errNoModel  = errors.New("no model is configured")
	errDeadline = errors.New("the deadline passed")
	errNoAnswer = errors.New("the model's answer was empty")
	errTooLong  = errors.New("the reply reached max_tokens before any answer or whole call")
)

// plainError ends a turn with words that are fit to show.
type plainError struct{ error }

// stuck ends a turn that a Verdict has stopped.
type stuck struct{ why i18n.Phrase }

func (s stuck) Error() string { return "the guard stopped the turn" }

// reason gives a plain cause and a next step. poisoned is true if
// the turn's own content is the cause, and would make every later request fail too.
func (t *turn) reason(err error) (text i18n.Phrase, poisoned bool) {
	switch {
	case errors.Is(err, errNoModel):
		return i18n.Words("No model is configured, so only commands work (see /help). The bot's owner can set one in the configuration."), false
	case errors.Is(err, errDeadline):
		return i18n.Words("I stopped at the time limit of %v without finishing. What I did is kept: ask me to go on, or give me a smaller task.\n%s", t.Deadline, history.Done(history.Last(t.history))), false
	case errors.Is(err, feature.ErrExpired):
		return i18n.Words("Nobody approved that in time, so it was not run. Ask again when an owner is here."), false
	case errors.Is(err, errTooLong):
		return i18n.Words("The model reached its length limit while it was still thinking or writing a tool call. Ask for less at once, or have the owner raise max_tokens."), false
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
		if spent.Daemon && t.Owner {
			return i18n.Words("The bot's budget for today does not cover that. It resets at %s, and /budget raises it.", t.local(spent.Resets)), false
		}
		if spent.Daemon {
			return i18n.Words("The bot's budget for today does not cover that. It resets at %s; reminders and commands still work.", t.local(spent.Resets)), false
		}
		return i18n.Words("Your budget for today does not cover that (see /usage). It resets at %s; reminders and commands still work, and /new makes requests smaller.", t.local(spent.Resets)), false
	}
	if failure, ok := errors.AsType[*model.Error](err); ok {
		return modelReason(failure)
	}
	return i18n.Words("Something went wrong on my side, and the log has the details. Please ask again."), false
}

func modelReason(failure *model.Error) (text i18n.Phrase, poisoned bool) {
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
	case model.BadCall:
		return i18n.Words("The model kept writing a tool call in a form that cannot be read, so that step was not done. Please ask again. If it goes on, the bot's owner needs to turn on tool calling at the model's server, or choose another model."), false
	case model.Invalid:
		return i18n.Words("The provider refused the request: %s\nI have set it aside. If it goes on, send /new.", failure.Detail), true
	case model.SmallWindow:
		return i18n.Words("The model's context window is too small for my instructions and a conversation. The bot's owner needs to enlarge it; magpie doctor shows how."), false
	case model.OverRate:
		return i18n.Words("That request is larger than the provider lets this account send in a minute, so I have set it aside. Send a shorter part. If it goes on, the bot's owner needs a higher rate limit."), true
	case model.RateLimited:
		return i18n.Words("The provider's rate limit for this account is reached, and waiting did not help. Please ask again in a few minutes."), false
	case model.Unreachable:
		return i18n.Words("The model's server cannot be reached: it is down, or the network is. Please ask again in a few minutes."), false
	case model.NoHost:
		return i18n.Words("The host name of the model's server was not found in DNS. If it goes on, the bot's owner needs to check the base URL and the network."), false
	case model.BadTLS:
		return i18n.Words("No secure (TLS) connection to the model's server could be made. The bot's owner needs to check its certificate and the base URL."), false
	case model.Silent:
		return i18n.Words("The model took the request but stayed silent for too long, so it timed out. Please ask again."), false
	case model.Cut:
		return i18n.Words("The model's reply was cut off before its end, and retrying did not help. Please ask again."), false
	case model.Garbled:
		return i18n.Words("The model's server answered in a format that I cannot read. If it goes on, the bot's owner needs to check the model's api and base URL."), false
	case model.Runaway:
		return i18n.Words("The model's reply was too large, over the limit of 2 MB or 256 tool calls, so none of it was used. Ask for less at once."), false
	}
	return i18n.Words("The model's server reported an error or is overloaded, and retrying did not help. Please ask again in a few minutes."), false
}
