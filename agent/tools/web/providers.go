package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"

	"magpie/internal/web"
)

// keyless is the provider that needs no setting.
const keyless = "duckduckgo"

var errUnreadable = errors.New("its answer is not a list of results")

// Provider is a search service as the operator sets it.
type Provider struct {
	Provider string // searxng, brave, tavily, bocha or duckduckgo
	APIKey   string
	// URL replaces the service's own endpoint, and may be private. One with no path gets the usual path.
	URL string
}

// Meter calls search and records its cost, or returns an error if the search is not allowed.
type Meter func(ctx context.Context, search func() (billed bool)) error

// api is how to talk to one service.
type api struct {
	origin, path string // no origin: the operator runs the service
	needsKey     bool
	request      func(endpoint *url.URL, key string, args searchArgs) (*http.Request, error)
	// parse gives no hits and no error only if the service says that nothing matches.
	parse func(body []byte) ([]hit, error)
	// advice explains the HTTP statuses in refusals.
	refusals []int
	advice   string
}

const checkKey = "check its api_key and the account's credit"

var apis = map[string]api{
	"searxng": {path: "/search", request: askSearXNG, parse: parseSearXNG,
		refusals: []int{403, 429}, advice: "its settings.yml must list json in search.formats, and its limiter must let Magpie in"},
	"brave": {origin: "https://api.search.brave.com", path: "/res/v1/web/search", needsKey: true, request: askBrave, parse: parseBrave,
		refusals: []int{401, 402, 403, 422}, advice: checkKey},
	"tavily": {origin: "https://api.tavily.com", path: "/search", needsKey: true, request: askTavily, parse: parseTavily,
		refusals: []int{401, 403, 432, 433}, advice: checkKey},
	"bocha": {origin: "https://api.bochaai.com", path: "/v1/web-search", needsKey: true, request: askBocha, parse: parseBocha,
		refusals: []int{401, 403}, advice: checkKey},
	keyless: {origin: "https://html.duckduckgo.com", path: "/html/", request: askDuckDuckGo, parse: parseDuckDuckGo,
		refusals: []int{202, 403, 429}, advice: "it is turning this machine away as a robot"},
}

// Validate reports what is missing or wrong. It quotes neither the key nor the URL.
func (p Provider) Validate() error {
	api, known := apis[p.Provider]
	switch {
	case !known:
		return fmt.Errorf("there is no search provider %q; there are searxng, brave, tavily, bocha and %s", p.Provider, keyless)
	case api.needsKey && p.APIKey == "":
		return fmt.Errorf("%s needs an api_key", p.Provider)
	case !api.needsKey && p.APIKey != "":
		return fmt.Errorf("%s takes no api_key", p.Provider)
	case strings.ContainsFunc(p.APIKey, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("the api_key of %s has a space or another stray character; copy it again", p.Provider)
	}
	if link, err := url.Parse(cmp.Or(p.URL, api.origin)); err != nil || !web.IsHTTP(link) {
		return fmt.Errorf("%s needs a url that starts with http:// or https://", p.Provider)
	}
	return nil
}

// endpoint is the URL that takes the queries of a valid provider.
func (p Provider) endpoint(api api) *url.URL {
	link, _ := url.Parse(cmp.Or(p.URL, api.origin))
	if link.Path == "" || link.Path == "/" {
		link.Path = api.path
	}
	return link
}

// failure describes an error without the key, which net/http may quote from a malformed answer.
func (p Provider) failure(err error) string {
	text := err.Error()
	if p.APIKey != "" {
		text = strings.ReplaceAll(text, p.APIKey, "[redacted]")
	}
	return p.Provider + " failed: " + text
}

func get(endpoint *url.URL, params url.Values) (*http.Request, error) {
	link, query := *endpoint, endpoint.Query()
	maps.Copy(query, params)
	link.RawQuery = query.Encode()
	return http.NewRequest(http.MethodGet, link.String(), nil)
}

func post(endpoint *url.URL, key string, body any) (*http.Request, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, endpoint.String(), bytes.NewReader(data))
	if err == nil {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+key)
	}
	return request, err
}

func askSearXNG(endpoint *url.URL, _ string, args searchArgs) (*http.Request, error) {
	return get(endpoint, url.Values{"q": {args.Query}, "format": {"json"}})
}

func parseSearXNG(body []byte) ([]hit, error) {
	var answer struct {
		Results      []hit             // nil if the answer has no list, and empty if nothing matches
		Unresponsive []json.RawMessage `json:"unresponsive_engines"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Results == nil {
		return nil, errUnreadable
	}
	if len(answer.Results) == 0 && len(answer.Unresponsive) > 0 {
		return nil, fmt.Errorf("%d of its engines did not answer", len(answer.Unresponsive))
	}
	return answer.Results, nil
}

func askTavily(endpoint *url.URL, key string, args searchArgs) (*http.Request, error) {
	return post(endpoint, key, struct {
		Query string `json:"query"`
		Count int    `json:"max_results"`
	}{args.Query, args.Count})
}

func parseTavily(body []byte) ([]hit, error) {
	var answer struct{ Results []hit }
	if json.Unmarshal(body, &answer) != nil || answer.Results == nil {
		return nil, errUnreadable
	}
	return answer.Results, nil
}

func askBrave(endpoint *url.URL, key string, args searchArgs) (*http.Request, error) {
	request, err := get(endpoint, url.Values{"q": {args.Query}, "count": {strconv.Itoa(args.Count)}, "text_decorations": {"false"}})
	if err == nil {
		request.Header.Set("Accept", "application/json")
		request.Header.Set("X-Subscription-Token", key)
	}
	return request, err
}

func parseBrave(body []byte) (hits []hit, err error) {
	var answer struct {
		Type string
		Web  struct { // absent if nothing matches
			Results []struct{ Title, URL, Description string }
		}
	}
	if json.Unmarshal(body, &answer) != nil || answer.Type != "search" {
		return nil, errUnreadable
	}
	for _, result := range answer.Web.Results {
		hits = append(hits, hit{html.UnescapeString(result.Title), result.URL, html.UnescapeString(result.Description)})
	}
	return hits, nil
}

func askBocha(endpoint *url.URL, key string, args searchArgs) (*http.Request, error) {
	return post(endpoint, key, struct {
		Query   string `json:"query"`
		Count   int    `json:"count"`
		Summary bool   `json:"summary"`
	}{args.Query, args.Count, true})
}

func parseBocha(body []byte) (hits []hit, err error) {
	var answer struct {
		Code json.Number // which reads "403" as well as 403
		Data struct {
			WebPages *struct {
				Value []struct{ Name, URL, Snippet, Summary string }
			}
		}
	}
	if json.Unmarshal(body, &answer) != nil {
		return nil, errUnreadable
	}
	if code, err := answer.Code.Int64(); err == nil && code != http.StatusOK {
		return nil, fmt.Errorf("it answered with the code %d", code)
	}
	if answer.Data.WebPages == nil {
		return nil, errUnreadable
	}
	for _, result := range answer.Data.WebPages.Value {
		hits = append(hits, hit{result.Name, result.URL, cmp.Or(result.Summary, result.Snippet)})
	}
	return hits, nil
}

// askDuckDuckGo asks for the page that is meant for browsers without scripts. There is no API for web results.
func askDuckDuckGo(endpoint *url.URL, _ string, args searchArgs) (*http.Request, error) {
	return get(endpoint, url.Values{"q": {args.Query}})
}

// parseDuckDuckGo returns an empty list only if the page says that nothing matches, since a captcha or a new layout has no results either.
func parseDuckDuckGo(body []byte) (hits []hit, err error) {
	root, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return nil, errUnreadable
	}
	for node := range root.Descendants() {
		if !dom.HasClass(node, "result") || dom.HasClass(node, "result--ad") {
			continue
		}
		if link := firstOfClass(node, "result__a"); link != nil && !dom.HasClass(node, "result--no-result") {
			hits = append(hits, hit{textOf(link), destination(dom.GetAttributeOr(link, "href", "")), textOf(firstOfClass(node, "result__snippet"))})
		}
	}
	if len(hits) == 0 && firstOfClass(root, "no-results") == nil {
		return nil, errors.New("its page has no list of results, and may be a test for robots")
	}
	return hits, nil
}

// destination takes a link out of DuckDuckGo's redirect.
func destination(href string) string {
	if link, err := url.Parse(href); err == nil && link.Query().Has("uddg") {
		return link.Query().Get("uddg")
	}
	return href
}

func firstOfClass(root *html.Node, class string) *html.Node {
	return dom.FindFirstNode(root, func(node *html.Node) bool { return dom.HasClass(node, class) })
}

func textOf(node *html.Node) string {
	if node == nil {
		return ""
	}
	return dom.CollectText(node)
}
