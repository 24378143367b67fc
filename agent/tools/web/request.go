package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"magpie/internal/schema"
	"magpie/internal/web"
)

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
