package channels

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"magpie/channels/channeltest"
	"magpie/store"
)

func TestFetch(t *testing.T) {
	type opener = func() (io.ReadCloser, error)
	gives := func(parts ...io.Reader) opener {
		return func() (io.ReadCloser, error) { return io.NopCloser(io.MultiReader(parts...)), nil }
	}
	bytes := func(n int) io.Reader { return strings.NewReader(strings.Repeat("x", n)) }
	fails := func(kind FailureKind, after time.Duration) opener {
		return func() (io.ReadCloser, error) { return nil, &Failure{Kind: kind, After: after, Err: errors.New("no")} }
	}
	for name, c := range map[string]struct {
		stated int64
		opens  []opener
		err    string
		wait   time.Duration
	}{
		"at the limit":    {stated: 100, opens: []opener{gives(bytes(100))}},
		"stated over it":  {stated: 101, err: "the file is too large"},
		"secretly over":   {stated: 1, opens: []opener{gives(bytes(101))}, err: "the file is too large"},
		"broken midway":   {opens: []opener{gives(bytes(60), iotest.ErrReader(io.ErrUnexpectedEOF)), gives(bytes(100))}},
		"throttled":       {opens: []opener{fails(Throttled, 20*time.Second), gives(bytes(100))}, wait: 20 * time.Second},
		"throttled, long": {opens: []opener{fails(Throttled, time.Hour)}, err: "no"},
		"a panic":         {opens: []opener{func() (io.ReadCloser, error) { panic("nil map") }, gives(bytes(100))}},
		"refused":         {opens: []opener{fails(Refused, 0)}, err: "no"},
		"always down":     {opens: []opener{fails(Transient, 0), fails(Transient, 0), fails(Transient, 0)}, err: "no"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				opened, began := 0, time.Now()
				r.open = func() (io.ReadCloser, error) { opened++; return c.opens[opened-1]() }
				r.start()
				var saved []byte
				err := r.hub.Fetch(t.Context(), "chat", store.Attachment{Size: c.stated}, func(content io.Reader) (err error) {
					saved, err = io.ReadAll(content)
					return err
				})
				equal(t, "downloads", opened, len(c.opens))
				equal(t, "waited", time.Since(began) >= c.wait, true)
				if c.err == "" {
					r.must(err)
					equal(t, "saved", len(saved), 100)
				} else if err == nil || err.Error() != c.err {
					t.Errorf("got %v, want %q", err, c.err)
				}
			})
		})
	}
}

func TestChannelThatIsOff(t *testing.T) {
	var hub Hub
	equal(t, "fetch", Classify(hub.Fetch(t.Context(), "qq", store.Attachment{}, nil)).Kind, Refused)
	equal(t, "limit", hub.Limits("qq").MaxUpload, MaxFile)
}

// status is a transport that answers with itself, or fails if it is zero.
type status int

func (s status) RoundTrip(*http.Request) (*http.Response, error) {
	if s == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: int(s), Body: io.NopCloser(strings.NewReader("body"))}, nil
}

func TestDownload(t *testing.T) {
	download := func(s status, link string) (io.ReadCloser, error) {
		return Env{HTTP: &http.Client{Transport: s}}.Download(t.Context(), link)
	}
	for _, c := range []struct {
		status status
		link   string
		want   FailureKind
	}{{0, "", Transient}, {429, "", Transient}, {502, "", Transient}, {404, "", Refused}, {200, "\n", Refused}} {
		_, err := download(c.status, "https://files.test/SECRET"+c.link)
		if err == nil || Classify(err).Kind != c.want || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	body, err := download(200, "https://files.test/a")
	equal(t, "error", err, nil)
	defer body.Close()
	equal(t, "content", iotest.TestReader(body, []byte("body")), nil)
}

func TestCallRefusesAnAnswerOverItsLimit(t *testing.T) {
	network := channeltest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "12345") }))
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://api.test/secret", nil)
	if got, err := Call(network.Client(), request, 5); err != nil || string(got.Body) != "12345" {
		t.Errorf("at the limit: %q, %v", got.Body, err)
	}
	if _, err := Call(network.Client(), request, 4); err == nil || !strings.Contains(err.Error(), "over 4 bytes") {
		t.Errorf("over the limit: %v", err)
	}
}

func TestDownloadThatHangsEnds(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.adapter = hanging{r.platform}
		r.start()
		err := r.hub.Fetch(t.Context(), "chat", store.Attachment{}, nil)
		equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
	})
}

// hanging is a platform whose downloads never begin.
type hanging struct{ *platform }

func (hanging) Open(ctx context.Context, _ store.Attachment) (io.ReadCloser, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
