// Package web holds the tools fetch and search. Start at fetch.go or search.go; package internal/web has the address rule.
package web

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/recent"
	"magpie/internal/schema"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

const userAgent = "Mozilla/5.0 (compatible; Magpie)"

// Config is what the tools need.
type Config struct {
	// Guard rules fetch. Search goes only where the operator sends it, and uses just the Proxy.
	Guard     web.Guard
	Documents document.Reader
	// Search is tried in order. DuckDuckGo follows it, unless it is listed.
	Search []Provider
	Meters map[Provider]Meter // of those that are paid
}

// Feature brings the tools fetch and search.
func Feature(config Config) feature.Feature {
	return feature.Feature{Name: "web", Tools: []feature.Tool{fetchTool(config), searchTool(config)}}
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the content is over the limit of %s", workspace.Size(limit))
}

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

const maxRedirects = 5

func newRequest(ctx context.Context, args fetchArgs) (*http.Request, error) {
	link, err := parseLink(args.URL)
	if err != nil {
		return nil, err
	}
	method := strings.ToUpper(strings.TrimSpace(args.Method))
	if (method == "" || method == http.MethodGet) && schema.Blank(args.Body) {
		args.Body = "" // a filler must not make a POST
	}
	if method == "" {
		method = http.MethodGet
		if args.Body != "" {
			method = http.MethodPost
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, link.String(), strings.NewReader(args.Body))
	if err != nil || method == http.MethodConnect {
		return nil, fmt.Errorf("%q is not a method that can be used; give one such as GET, HEAD, POST, PUT, PATCH or DELETE", args.Method)
	}
	if request.Header, err = parseHeaders(args.Headers); err != nil {
		return nil, err
	}
	fill := func(name, value string) {
		if request.Header.Get(name) == "" {
			request.Header.Set(name, value)
		}
	}
	fill("User-Agent", userAgent)
	fill("Accept", "*/*")
	if json.Valid([]byte(args.Body)) {
		fill("Content-Type", "application/json")
	} else if args.Body != "" {
		fill("Content-Type", "application/x-www-form-urlencoded")
	}
	return request, nil
}

// parseLink reads a URL as people write it: perhaps with no scheme, and with spaces or any script in its query.
func parseLink(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if start, _, _ := strings.Cut(text, "/"); !strings.HasSuffix(start, ":") && !strings.Contains(start, "@") {
		text = "https://" + text
	}
	link, err := url.Parse(text)
	if err != nil || !web.IsHTTP(link) {
		return nil, errors.New("the url is not valid; give an http:// or https:// one, such as https://example.com/page")
	}
	link.RawQuery, link.Fragment = escapeQuery(link.RawQuery), ""
	return link, nil
}

// escapeQuery escapes what a request line cannot hold, which net/http would send as it is.
func escapeQuery(query string) string {
	var escaped strings.Builder
	for _, b := range []byte(query) {
		if b <= ' ' || b >= unicode.MaxASCII || strings.IndexByte(`"<>`, b) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		name = http.CanonicalHeaderKey(strings.TrimSpace(name))
		value = strings.TrimSpace(value)
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf(`header %d is not valid; write each on one line, as "Name: value"`, i+1)
		}
		switch name {
		case "Host":
			return nil, errors.New("the header Host cannot be set; it comes from the url")
		case "Accept-Encoding", "Connection", "Content-Length", "Transfer-Encoding", "Upgrade":
			// These are the transport's. It decompresses only what it asked for itself.
		default:
			header.Add(name, value)
		}
	}
	return header, nil
}

// followRedirect keeps from other sites what was meant for the first. Any header may be a
// credential, so only the few that cannot be go along. The guard judges each step as it is dialled.
func followRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("gave up after %d redirects; the page may need cookies or a browser", maxRedirects)
	}
	if !web.IsHTTP(next.URL) {
		return errors.New("the server redirects to something other than an http:// or https:// URL")
	}
	next.URL.RawQuery = escapeQuery(next.URL.RawQuery)
	elsewhere := func(step *http.Request) bool { return !sameSite(via[0].URL, step.URL) }
	if !elsewhere(next) && !slices.ContainsFunc(via, elsewhere) {
		return nil
	}
	if next.ContentLength > 0 {
		return fmt.Errorf("the server redirects to another site, %s; fetch that if the body may go there", next.URL.Redacted())
	}
	maps.DeleteFunc(next.Header, func(name string, _ []string) bool {
		return !slices.Contains([]string{"Accept", "Accept-Language", "Range", "User-Agent"}, name)
	})
	return nil
}

// sameSite reports whether to is the server of from, or its https:// twin.
func sameSite(from, to *url.URL) bool {
	return strings.EqualFold(from.Host, to.Host) && (from.Scheme == to.Scheme || to.Scheme == "https")
}
