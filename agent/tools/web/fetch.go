// Package web holds the tools fetch and search. Start at fetch.go or search.go; package internal/web has the address rule.
package web

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/htmlindex"

	"magpie/internal/charset"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/lazyregexp"
	"magpie/internal/recent"
	"magpie/internal/safefs"
	"magpie/internal/schema"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

const userAgent = "Mozilla/5.0 (compatible; Magpie)"

// Config is what the tools need.
type Config struct {
	// Guard limits where fetch may connect. Search uses only its Proxy, since the operator chooses the providers.
	Guard     web.Guard
	Documents document.Reader
	// Search is tried in order. DuckDuckGo follows it, unless it is listed.
	Search []Provider
	Meters map[Provider]Meter // for the paid providers
}

// Feature provides the fetch and search tools.
func Feature(config Config) feature.Feature {
	return feature.Feature{Name: "web", Tools: []feature.Tool{fetchTool(config), searchTool(config)}}
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the content is over the limit of %s", workspace.FormatSize(limit))
}

const (
	fetchTimeout = 3 * time.Minute
	// The limits count bytes after decompression. A page over maxPage is saved like a download.
	maxPage     = 5 << 20
	maxDownload = 100 << 20

	cacheTTL  = 15 * time.Minute
	cacheSize = 16 << 20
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
	// cache holds long responses, so that all their pages come from one request.
	cache recent.Cache[[sha256.Size]byte, string]
}

func fetchTool(config Config) feature.Tool {
	size := func(text string) int { return len(text) }
	f := &fetcher{dial: config.Guard.DialContext, documents: config.Documents, maxDownload: maxDownload,
		cache: recent.Cache[[sha256.Size]byte, string]{TTL: cacheTTL, Capacity: cacheSize, Size: size}}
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
		if text, ok := f.cache.Get(key); ok {
			return feature.Page(text, args.Offset, call.MaxResult, "repeat the call")
		}
		if !onlyReads(request) {
			return "", fmt.Errorf("the answer to this %s is not kept, and nothing was sent; if it is safe to send again, do so without offset", request.Method)
		}
		note = "\n[fetched anew, so it may have changed]"
	}
	text, err := f.fetch(call, request, args.Save)
	if err != nil {
		return "", hideSecrets(call, err)
	}
	text = call.Secrets.Hide(text)
	if len(text) > call.MaxResult {
		f.cache.Put(key, text)
	} else {
		f.cache.Drop(key)
	}
	shown, err := feature.Page(text, args.Offset, call.MaxResult, "repeat the call")
	return shown + note, err
}

// fetch makes a request and returns the whole result for the model, before it is split into pages.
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
		return "", errors.New(summary + f.errorBody(ctx, call, response))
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

// hideSecrets masks the secrets in an error, which may quote a server.
func hideSecrets(call *feature.Call, err error) error {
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
		args.Body = "" // a placeholder such as "null" must not turn the request into a POST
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
			// The transport sets these. It decompresses a response only if it set Accept-Encoding itself.
		default:
			header.Add(name, value)
		}
	}
	return header, nil
}

// followRedirect keeps the body and the headers from reaching another site. Any header may hold a credential,
// so only a few harmless ones are forwarded. The guard checks each new address when it is dialled.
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

// sameSite reports whether two URLs have the same host, and the same scheme or an upgrade to https.
func sameSite(from, to *url.URL) bool {
	return strings.EqualFold(from.Host, to.Host) && (from.Scheme == to.Scheme || to.Scheme == "https")
}

const (
	sniffLen     = 512
	maxErrorPage = 256 << 10
	maxErrorText = 1000
)

// content returns a successful response as text, or saves it and says where.
func (f *fetcher) content(ctx context.Context, call *feature.Call, response *http.Response, save string) (string, error) {
	if response.Request.Method == http.MethodHead {
		var headers strings.Builder
		err := response.Header.Write(&headers)
		return strings.ReplaceAll(headers.String(), "\r", ""), err
	}
	if response.ContentLength > f.maxDownload {
		return "", tooLarge(f.maxDownload)
	}
	body := safefs.Limit(response.Body, f.maxDownload, tooLarge(f.maxDownload))
	buffered := bufio.NewReader(body)
	head, err := buffered.Peek(sniffLen)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("the content broke off: %w", err)
	}
	kind := kindOf(response.Header, head)
	var start []byte
	if save == "" && strings.HasPrefix(kind, "text/") {
		if start, err = io.ReadAll(io.LimitReader(buffered, maxPage+1)); err != nil {
			return "", fmt.Errorf("the content broke off: %w", err)
		}
		if len(start) <= maxPage {
			if text, ok, err := f.text(ctx, call, response, kind, start); ok || err != nil {
				return text, err
			}
		}
	}
	whole := io.MultiReader(bytes.NewReader(start), buffered)
	if save == "" {
		save, err = call.Workspace.SaveFetched(fileName(response), whole)
	} else {
		err = call.Workspace.Write(save, whole)
	}
	if err != nil {
		return "", fmt.Errorf("nothing was saved: %w", err)
	}
	return fmt.Sprintf("Saved %s (%s) to %s. Use read_file to read it.", workspace.FormatSize(body.Count), cmp.Or(declaredType(response.Header), kind), save), nil
}

// errorBody returns the start of a failed response's body, to be appended to its status.
func (f *fetcher) errorBody(ctx context.Context, call *feature.Call, response *http.Response) string {
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorPage)) // a partial body is still useful
	text, _, err := f.text(ctx, call, response, kindOf(response.Header, data), data)
	if err != nil {
		text, _ = charset.Decode(data)
	}
	text = strings.TrimSpace(call.Secrets.Hide(text))
	if text == "" {
		return ""
	}
	return ": " + charset.Head(text, maxErrorText)
}

// text turns a body into UTF-8, and HTML into Markdown. ok is false if the body is not text after all.
func (f *fetcher) text(ctx context.Context, call *feature.Call, response *http.Response, kind string, data []byte) (text string, ok bool, err error) {
	contentType := response.Header.Get("Content-Type")
	if kind == "text/html" && len(data) > 0 {
		// Markdown's escapes would disguise a secret that has an underscore.
		data = []byte(call.Secrets.Hide(string(data)))
		base := *response.Request.URL
		base.User = nil // or every link would repeat the password
		if text, err = f.documents.HTML(ctx, data, contentType, base.String()); err != nil {
			return "", false, fmt.Errorf("the page cannot be read (%w); with save, it is stored as it is", err)
		}
		return text, true, nil
	}
	if encoding, err := htmlindex.Get(declaredCharset(contentType, data)); err == nil {
		if name, _ := htmlindex.Name(encoding); name != "utf-8" { // charset.Decode copes with a false claim of UTF-8
			data, _ = encoding.NewDecoder().Bytes(data) // it replaces what it cannot read
		}
	}
	text, ok = charset.Decode(data)
	return text, ok, nil
}

// kindOf returns the media type to treat a body as. It starts with text/ for anything that can be shown as text.
func kindOf(header http.Header, head []byte) string {
	declared := declaredType(header)
	sniffed, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch {
	case sniffed == "application/pdf": // often served as anything
		return sniffed
	case declared == "" || declared == "application/octet-stream":
		return sniffed
	case declared == "application/xhtml+xml":
		return "text/html"
	case strings.HasPrefix(declared, "text/"), strings.HasPrefix(declared, "image/"):
		return declared
	case strings.HasSuffix(declared, "json"), strings.HasSuffix(declared, "xml"), strings.HasPrefix(sniffed, "text/"):
		return "text/plain"
	}
	return declared
}

func declaredType(header http.Header) string {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

var xmlEncoding = lazyregexp.New(`^<\?xml[^>]*encoding=["']?([\w.:-]+)`)

// declaredCharset returns the charset that the header names, or else an XML declaration, or "".
func declaredCharset(contentType string, data []byte) string {
	if _, params, _ := mime.ParseMediaType(contentType); params["charset"] != "" {
		return params["charset"]
	}
	match := xmlEncoding().FindSubmatch(data[:min(len(data), sniffLen)])
	if match == nil || bytes.HasPrefix(bytes.ToLower(match[1]), []byte("utf-16")) { // text that reads as ASCII is not UTF-16
		return ""
	}
	return string(match[1])
}

// fileName is the name that the server suggests, or else the URL's. The workspace makes it safe.
func fileName(response *http.Response) string {
	_, params, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	return cmp.Or(params["filename"], strings.Trim(path.Base(response.Request.URL.Path), "/."), "download")
}
