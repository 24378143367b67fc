package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"magpie/channels"
	"magpie/channels/web"
	"magpie/internal/access"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

const usualPage = 100

// call is a request to the API.
type call struct {
	*Console
	*feature.Request
	ctx      context.Context
	identify func(*Console, *http.Request) (access.Rights, error)
	off      []feature.Group // the groups that are switched off for the caller
}

func (c *Console) newCall(w http.ResponseWriter, r *http.Request) *call {
	request := &feature.Request{Call: &feature.Call{Admin: true, Secrets: c.Router.Channels.Secrets}, HTTP: r, Writer: w}
	return &call{Console: c, Request: request, ctx: r.Context()}
}

// run checks the caller's rights and the common parameters, serves, and commits the effects.
func (c *call) run(route route) (result any, err error) {
	if route.Need == feature.Anyone {
		return route.serve(c)
	}
	rights, err := c.identify(c.Console, c.HTTP)
	if err != nil {
		return nil, err
	}
	if c.Origin, c.Owner = rights.Origin, rights.Origin.Account == c.Router.Operator; !c.Owner {
		c.off = rights.Off
	}
	switch err := route.Permit(c.Call, c.off); {
	case errors.Is(err, feature.ErrNeedsOwner):
		return nil, feature.Fail(http.StatusForbidden, "only the operator can do that", "sign in with console.token")
	case err != nil:
		return nil, feature.Fail(http.StatusForbidden, c.Origin.Lang.F("%v", err), "")
	}
	if err := c.readScope(); err != nil {
		return nil, err
	}
	if c.Limit, err = c.Number("limit", usualPage); err != nil || c.Limit < 1 || c.Limit > feature.MaxPage {
		return nil, feature.BadRequest("limit is out of range", fmt.Sprintf("give a number from 1 to %d", feature.MaxPage))
	}
	if result, err = route.serve(c); err == nil && !c.Empty() {
		err = c.Store.Apply(c.ctx, c.Effects)
	}
	return result, err
}

func (c *call) readScope() (err error) {
	switch named := c.Query("scope"); {
	case named == "" || named == string(c.Origin.Person):
		c.Scope = c.Origin
	case !c.Owner:
		err = feature.Fail(http.StatusForbidden, "that is someone else's data", "leave scope out")
	case !channels.IsChat(named) || strings.Contains(named, "/"):
		err = feature.BadRequest("scope names no person or group", "write it as /whoami shows it, such as telegram:1001")
	default:
		// A linked account resolves to its person, and a group's id stays as it is.
		c.Scope, _, err = c.Router.InChat(c.ctx, named, "")
	}
	return err
}

// isASCII reports whether a text has only printable ASCII characters.
func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// sanitize prepares a caller's text for storing: valid UTF-8, trimmed, and with secrets hidden.
func (c *Console) sanitize(text string) string {
	return strings.TrimSpace(c.Router.Channels.Secrets.Hide(strings.ToValidUTF8(text, "\uFFFD")))
}

// serveOp serves a feature's route. Without Serve, it runs the chat command with the path's last wildcard as its argument.
func (c *call) serveOp(op feature.Op) (result any, err error) {
	err = c.Router.WithWorkspace(op, c.Call, c.Scope, func() (err error) {
		if op.Serve != nil {
			result, err = op.Serve(c.ctx, c.Request)
			return err
		}
		wildcard, _, _ := strings.Cut(op.Route[strings.LastIndex(op.Route, "{")+1:], "}")
		err = op.Run(c.ctx, c.Call, c.HTTP.PathValue(wildcard))
		result = c.TakeAnswer()
		return err
	})
	return result, err
}

// respond sends what a handler has returned.
func (c *call) respond(result any, err error) {
	status := http.StatusOK
	if err != nil {
		failed := c.explain(err)
		result, status = failed, failed.Status
	}
	switch result := result.(type) {
	case nil:
		c.Writer.WriteHeader(http.StatusNoContent)
	case http.Handler:
		result.ServeHTTP(c.Writer, c.HTTP)
	default:
		c.Writer.Header().Set("Content-Type", "application/json")
		c.Writer.WriteHeader(status)
		fmt.Fprint(c.Writer, c.encode(result))
	}
}

// encode returns a line of JSON that holds no secret.
func (c *call) encode(value any) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // otherwise a secret with & in it would be escaped, and so not be hidden
	if err := encoder.Encode(value); err != nil {
		c.Log.Error("an answer of the API cannot be encoded", "path", c.HTTP.URL.Path, "error", err)
	}
	return c.Secrets.Hide(line.String())
}

// explain converts an error to the Failure that the caller sees. An unexpected error is logged, and its text withheld.
func (c *call) explain(err error) *feature.Failure {
	if failed, ok := errors.AsType[*feature.Failure](err); ok {
		return failed
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return feature.Fail(http.StatusRequestEntityTooLarge, "the body is too large", "send at most "+workspace.FormatSize(large.Limit))
	}
	switch own, isRefusal := errors.AsType[*i18n.Error](err); {
	case errors.Is(err, store.ErrConflict):
		return feature.Fail(http.StatusConflict, err.Error(), "look at it again, and then repeat this")
	case errors.Is(err, workspace.ErrFull):
		return feature.Fail(http.StatusInsufficientStorage, err.Error(), "delete some files or chats")
	case errors.Is(err, web.ErrTooMany):
		return feature.Fail(http.StatusUnprocessableEntity, err.Error(), fmt.Sprintf("delete one, as %d is the most", web.MaxChats))
	case errors.Is(err, web.ErrStopped):
		return feature.Fail(http.StatusServiceUnavailable, err.Error(), "set console.listen and run the daemon; if it is starting, try again")
	case isRefusal && errors.Is(err, fs.ErrNotExist):
		return feature.Fail(http.StatusNotFound, "there is no such file", "take its name from the listing")
	case isRefusal:
		return feature.Fail(http.StatusUnprocessableEntity, c.Origin.Lang.F("%s", own.Phrase), "")
	case c.ctx.Err() == nil:
		c.Log.Error("a call of the API has failed", "path", c.HTTP.URL.Path, "error", err)
	}
	return feature.Fail(http.StatusInternalServerError, "something went wrong in the daemon", "try again; its log has the details")
}
