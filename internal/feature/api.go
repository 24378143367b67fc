package feature

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/store"
)

// The limits of a request to the API.
const (
	MaxJSON      = 1 << 20
	MaxPage      = 500
	TransferTime = 10 * time.Minute
)

// Request is a call of the API. Its effects are committed if it succeeds.
type Request struct {
	// In Call, Origin is the caller, Owner is true only for the operator, and Workspace belongs to Scope.
	*Call
	// Scope is the person or group whose data is wanted. It is the caller, unless the operator has named another.
	Scope  store.Origin
	Limit  int // the most items that a page may have
	HTTP   *http.Request
	Writer http.ResponseWriter
}

// Failure is an error as the API sends it. An i18n.Error becomes one with the status 422.
type Failure struct {
	Status int    `json:"-"`
	Cause  string `json:"cause"`
	Fix    string `json:"fix,omitempty"`
}

func (f *Failure) Error() string { return strings.TrimSuffix(f.Cause+"; "+f.Fix, "; ") }

// Fail returns a Failure.
func Fail(status int, cause, fix string) *Failure { return &Failure{status, cause, fix} }

// BadRequest is a Failure with the status 400.
func BadRequest(cause, fix string) error { return Fail(http.StatusBadRequest, cause, fix) }

// NotFound is a Failure with the status 404.
func NotFound(what string) error {
	return Fail(http.StatusNotFound, "there is no such "+what, "take its name from the listing")
}

// Query reads a parameter of the URL.
func (r *Request) Query(name string) string { return r.HTTP.URL.Query().Get(name) }

// Number reads a parameter of the URL as a non-negative integer, or returns absent if it is missing.
func (r *Request) Number(name string, absent int) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(r.Query(name), strconv.Itoa(absent)), 10, 31)
	if err != nil {
		return 0, BadRequest(name+" is no whole number", "give one from 0, or leave it out")
	}
	return int(n), nil
}

// Decode reads a JSON body.
func (r *Request) Decode(into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(r.Writer, r.HTTP.Body, MaxJSON))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, large := errors.AsType[*http.MaxBytesError](err); err != nil && !large {
		return BadRequest("the body cannot be read: "+err.Error(), "send the JSON object that openapi.json describes")
	}
	return err
}

// Upload returns the body, limited in size, and extends the read deadline to TransferTime.
func (r *Request) Upload(limit int64) io.ReadCloser {
	_ = http.NewResponseController(r.Writer).SetReadDeadline(time.Now().Add(TransferTime)) // fails only if the connection has no deadlines
	return http.MaxBytesReader(r.Writer, r.HTTP.Body, limit)
}

// Answer is a response that holds what the bot would say in a chat.
type Answer struct {
	Text string `json:"text"`
}

// TakeAnswer removes the messages to the caller from the request's effects, and returns their text.
func (r *Request) TakeAnswer() Answer {
	var texts []string
	r.Outbox = slices.DeleteFunc(r.Outbox, func(message store.Outgoing) bool {
		if message.To == r.Origin.Address {
			texts = append(texts, message.Text)
		}
		return message.To == r.Origin.Address
	})
	return Answer{strings.Join(texts, "\n")}
}

// Listing is one page of a list. If there is more, pass Next as the parameter "after" to get it.
type Listing[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// NewListing returns a Listing whose items encode as [] rather than null when there are none.
func NewListing[T any](items []T) Listing[T] { return Listing[T]{Items: append([]T{}, items...)} }

// Paginate returns the requested page of a whole list. err is the error from reading the list, and is passed on.
func Paginate[T any](r *Request, all []T, err error) (any, error) {
	after, afterErr := r.Number("after", 0)
	to := min(after+r.Limit, len(all))
	page := NewListing(all[min(after, to):to])
	if to < len(all) {
		page.Next = strconv.Itoa(to)
	}
	return page, cmp.Or(err, afterErr)
}

// Download sends a file so that no browser shows or runs it.
func Download(name string, content io.ReadSeekCloser) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { _ = content.Close() }()
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
		http.ServeContent(w, r, "", time.Time{}, content)
	})
}
