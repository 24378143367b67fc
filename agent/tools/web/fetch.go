package web

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/recent"
	"magpie/internal/web"
)

const (
	fetchTimeout = 3 * time.Minute
	// The limits count bytes after decompression. A page over maxPage is saved like a download.
	maxPage     = 5 << 20
	maxDownload = 100 << 20

	keepFor = 15 * time.Minute
	maxKept = 16 << 20
)

type fetchArgs struct {
	URL     string   `json:"url"`
	Offset  int64    `json:"offset,omitempty"`
	Method  string   `json:"method,omitempty"`
	Headers []string `json:"headers,omitempty" description:"Each as Name: value."`
	Body    string   `json:"body,omitempty" meant:"*"`
	Save    string   `json:"save,omitempty" description:"Download to this path."`
}

type fetcher struct {
	dial        web.Dial
	documents   document.Reader
	maxDownload int64
	// kept holds long answers, so that their pages fit together and cost one request.
	kept recent.Cache[[sha256.Size]byte, string]
}

func fetchTool(config Config) feature.Tool {
	size := func(text string) int { return len(text) }
	f := &fetcher{dial: config.Guard.DialContext, documents: config.Documents, maxDownload: maxDownload,
		kept: recent.Cache[[sha256.Size]byte, string]{Life: keepFor, Room: maxKept, Size: size}}
	return feature.NewTool("fetch", "Read a web page as Markdown, call an HTTP API or download a file.", feature.Unsafe, f.run).In(feature.Web)
}

func (f *fetcher) run(ctx context.Context, call *feature.Call, args fetchArgs) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("it took more than %.0f minutes", fetchTimeout.Minutes()))
	defer cancel()
	request, err := newRequest(ctx, args)
	if err != nil {
		return "", err
	}
	if args.Offset < 0 || args.Offset > 0 && args.Save != "" {
		return "", errors.New("offset must be one that an earlier result gave, and does not go with save")
	}
	// The workspace is in the key, so that nobody reads what another has fetched.
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", call.Workspace.Dir(), request.Method, request.URL, request.Header, args.Body))
	var note string
	if args.Offset > 0 {
		if text, ok := f.kept.Get(key); ok {
			return feature.Page(text, args.Offset, call.MaxResult, "repeat the call")
		}
		if !onlyReads(request) {
			return "", fmt.Errorf("the answer to this %s is not kept, and nothing was sent; if it is safe to send again, do so without offset", request.Method)
		}
		note = "\n[fetched anew, so it may have changed]"
	}
	text, err := f.fetch(call, request, args.Save)
	if err != nil {
		return "", hidden(call, err)
	}
	text = call.Secrets.Hide(text)
	if len(text) > call.MaxResult {
		f.kept.Put(key, text)
	} else {
		f.kept.Drop(key)
	}
	shown, err := feature.Page(text, args.Offset, call.MaxResult, "repeat the call")
	return shown + note, err
}

// fetch makes a request and returns the whole of what there is to tell of its answer.
func (f *fetcher) fetch(call *feature.Call, request *http.Request, save string) (string, error) {
	response, err := web.Send(&http.Client{Transport: web.NewTransport(f.dial), CheckRedirect: followRedirect}, request)
	if err != nil {
		if onlyReads(request) {
			return "", err
		}
		return "", fmt.Errorf("%w; if the %s reached the server, it may have taken effect", err, request.Method)
	}
	defer response.Body.Close()
	ctx := request.Context()
	summary := web.Status(response)
	if response.Request != request {
		summary += " from " + response.Request.URL.Redacted()
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", errors.New(summary + f.complaint(ctx, call, response))
	}
	text, err := f.content(ctx, call, response, save)
	switch {
	case err != nil:
		return "", fmt.Errorf("the server answered %s, but %w", summary, err)
	case text == "":
		return "[" + summary + "; no content]", nil
	case response.StatusCode != http.StatusOK || response.Request != request:
		return "[" + summary + "]\n" + text, nil
	}
	return text, nil
}

func onlyReads(request *http.Request) bool {
	return request.Method == http.MethodGet || request.Method == http.MethodHead
}

// hidden masks the secrets in an error, which may quote a server.
func hidden(call *feature.Call, err error) error {
	if text := call.Secrets.Hide(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
