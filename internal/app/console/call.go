package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/store"
)

const (
	maxJSON      = 1 << 20
	transferTime = 10 * time.Minute
	usualPage    = 100
	maxPage      = 500
)

// call is a request to the API.
type call struct {
	*Console
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	identify func(*Console, *http.Request) (viewer, error)

	viewer viewer
	// scope is whose data is wanted: the viewer's, or what the operator has named.
	scope store.Origin
	limit int
}

// run checks the viewer's rights and the common parameters, and then serves.
func (c *call) run(route route) (result any, err error) {
	if route.least == anyone {
		return route.serve(c)
	}
	if c.viewer, err = c.identify(c.Console, c.r); err != nil {
		return nil, err
	}
	if route.least == operator && c.viewer.role != operator {
		return nil, &failure{http.StatusForbidden, "only the operator can do that", "sign in with console.token"}
	}
	if err := c.readScope(); err != nil {
		return nil, err
	}
	if c.isOff(route.needs) {
		return nil, c.switchedOff()
	}
	if c.limit, err = c.number("limit", usualPage); err != nil || c.limit < 1 || c.limit > maxPage {
		return nil, badRequest("limit is out of range", fmt.Sprintf("give a number from 1 to %d", maxPage))
	}
	return route.serve(c)
}

func (c *call) readScope() (err error) {
	switch named := c.query("scope"); {
	case named == "" || named == string(c.viewer.Person):
		c.scope = c.viewer.Origin
	case c.viewer.role != operator:
		err = &failure{http.StatusForbidden, "that is someone else's data", "leave scope out"}
	case !channels.IsChat(named) || strings.Contains(named, "/"):
		err = badRequest("scope names no person or group", "write it as /whoami shows it, such as telegram:1001")
	default:
		// A linked account resolves to its person. A group's id is nobody's account, and stays as it is.
		c.scope, _, err = c.Router.InChat(c.ctx, named, "")
	}
	return err
}

// isASCII reports whether a text has only printable ASCII characters.
func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// typed makes what a caller has written fit to store.
func (c *Console) typed(text string) string {
	return strings.TrimSpace(c.Secrets.Hide(strings.ToValidUTF8(text, "\uFFFD")))
}

// isOff reports whether the configuration has switched a group of tools off for the viewer.
func (c *call) isOff(group feature.Group) bool {
	return group != "" && c.viewer.role != operator && c.Router.IsOff(c.ctx, c.viewer.Origin, group)
}

func (c *call) switchedOff() error {
	return &failure{http.StatusForbidden, c.viewer.Lang.F("The bot's owner has switched that off for you here."), ""}
}

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

// number reads a parameter that counts something.
func (c *call) number(name string, absent int) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(c.query(name), strconv.Itoa(absent)), 10, 31)
	if err != nil {
		return 0, badRequest(name+" is no whole number", "give one from 0, or leave it out")
	}
	return int(n), nil
}

// decode reads a JSON body.
func (c *call) decode(into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(c.w, c.r.Body, maxJSON))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, large := errors.AsType[*http.MaxBytesError](err); err != nil && !large {
		return badRequest("the body cannot be read: "+err.Error(), "send the JSON object that openapi.json describes")
	}
	return err
}

// upload returns a body that may take long to come.
func (c *call) upload(limit int64) io.ReadCloser {
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(transferTime)) // without deadlines none needs moving
	return http.MaxBytesReader(c.w, c.r.Body, limit)
}

// commit applies the effects of a change that has not failed.
func (c *call) commit(effects store.Effects, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return nil, c.Store.Apply(c.ctx, effects)
}

// page is a part of a listing. Next, if there is more, is the next request's after.
type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// pageWith gives no items as [], and not as null.
func pageWith[T any](items []T) page[T] { return page[T]{Items: append([]T{}, items...)} }

// pageOf cuts a page from a whole listing.
func pageOf[T any](c *call, all []T, err error) (any, error) {
	after, afterErr := c.number("after", 0)
	from := min(after, len(all))
	to := min(after+c.limit, len(all))
	p := pageWith(all[from:to])
	if to < len(all) {
		p.Next = strconv.Itoa(to)
	}
	return p, cmp.Or(err, afterErr)
}

// download sends a file so that no browser shows or runs it.
func download(name string, content io.ReadSeekCloser) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { _ = content.Close() }()
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
		http.ServeContent(w, r, "", time.Time{}, content)
	})
}

// respond sends what a handler has returned.
func (c *call) respond(result any, err error) {
	status := http.StatusOK
	if err != nil {
		failed := c.explain(err)
		result, status = failed, failed.status
	}
	switch result := result.(type) {
	case nil:
		c.w.WriteHeader(http.StatusNoContent)
	case http.Handler:
		result.ServeHTTP(c.w, c.r)
	default:
		c.w.Header().Set("Content-Type", "application/json")
		c.w.WriteHeader(status)
		fmt.Fprint(c.w, c.encode(result))
	}
}

// encode returns a line of JSON that holds no secret.
func (c *call) encode(value any) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // or a secret with & in it would pass
	if err := encoder.Encode(value); err != nil {
		c.Log.Error("an answer of the API cannot be encoded", "path", c.r.URL.Path, "error", err)
	}
	return c.Secrets.Hide(line.String())
}
