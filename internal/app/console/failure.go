package console

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"magpie/channels/web"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/skills/components"
	"magpie/store"
)

// failure is an error as the API sends it.
type failure struct {
	status int
	Cause  string `json:"cause"`
	Fix    string `json:"fix,omitempty"`
}

func (f *failure) Error() string { return strings.TrimSuffix(f.Cause+"; "+f.Fix, "; ") }

func badRequest(cause, fix string) error { return &failure{http.StatusBadRequest, cause, fix} }

func notFound(what string) error {
	return &failure{http.StatusNotFound, "there is no such " + what, "take its name from the listing"}
}

// refusal marks an error that a chat command would give as its answer.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refused(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err}
}

// explain words an error for the caller. One that is not known is logged, and its text withheld.
func (c *call) explain(err error) *failure {
	if failed, ok := errors.AsType[*failure](err); ok {
		return failed
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &failure{http.StatusRequestEntityTooLarge, "the body is too large", "send at most " + workspace.Size(large.Limit)}
	}
	if own, ok := errors.AsType[feature.Refusal](err); ok {
		return &failure{http.StatusUnprocessableEntity, c.viewer.Lang.F("%s", own.Phrase), ""}
	}
	switch own, isRefusal := errors.AsType[refusal](err); {
	case errors.Is(err, store.ErrConflict), errors.Is(err, components.ErrOtherHash):
		return &failure{http.StatusConflict, err.Error(), "look at it again, and then repeat this"}
	case errors.Is(err, workspace.ErrFull):
		return &failure{http.StatusInsufficientStorage, err.Error(), "delete some files or chats"}
	case errors.Is(err, web.ErrTooMany):
		return &failure{http.StatusUnprocessableEntity, err.Error(), fmt.Sprintf("delete one, as %d is the most", web.MaxChats)}
	case errors.Is(err, web.ErrStopped):
		return &failure{http.StatusServiceUnavailable, err.Error(), "set console.listen and run the daemon; if it is starting, try again"}
	case isRefusal && errors.Is(err, fs.ErrNotExist):
		return &failure{http.StatusNotFound, "there is no such file", "take its name from the listing"}
	case isRefusal:
		return &failure{http.StatusUnprocessableEntity, c.viewer.Lang.F("%v", own.error), ""}
	case c.ctx.Err() == nil:
		c.Log.Error("a call of the API has failed", "path", c.r.URL.Path, "error", err)
	}
	return &failure{http.StatusInternalServerError, "something went wrong in the daemon", "try again; its log has the details"}
}
