package channels

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// FailureKind says what to do about a failure.
type FailureKind int

// The kinds of failure.
const (
	Transient    FailureKind = iota // try again, with backoff and not before After
	Throttled                       // as Transient, but the whole account waits
	Unauthorized                    // the operator must mend the account; its letters wait
	Held                            // keep the part until the chat next writes, or for After if set
	BadMarkup                       // send the part as plain text
	TooLong                         // split the text smaller
	TooLarge                        // tell the chat that the file is too large
	Moved                           // send to the group's new id
	Rejected                        // the content is refused for good: give up, and tell the chat
	Refused                         // the chat is closed to the bot: give up
)

// Failure is a platform's refusal, in terms that hold for every platform.
type Failure struct {
	Kind    FailureKind
	After   time.Duration
	MovedTo string
	Gone    bool  // with Refused: the thread or channel is deleted or closed, so the part may go elsewhere
	Err     error // names the cause and, where the operator can act, the fix
}

// Fail builds a Failure as fmt.Errorf builds an error.
func Fail(kind FailureKind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// RetryAfter returns the failure with a wait.
func (f *Failure) RetryAfter(wait time.Duration) *Failure {
	waiting := *f
	waiting.After = wait
	return &waiting
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Classify returns the Failure in err's chain. An error that has none is Transient.
func Classify(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Err: err}
}

// FailedAs reports whether err is a failure of one of the kinds.
func FailedAs(err error, kinds ...FailureKind) bool {
	return err != nil && slices.Contains(kinds, Classify(err).Kind)
}

// Final reports whether a call has failed for good, so that its caller must do without.
func Final(err error) bool { return FailedAs(err, Rejected, Refused) }

// guard turns an adapter's panic into an error, so that one platform's surprise leaves the others running.
func guard(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a fault in Magpie, please report it: %v", cause)
		}
	}()
	return do()
}
