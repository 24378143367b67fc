package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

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

// Meter calls search and charges it, or else refuses.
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

func apiOf(name string) (api, bool) {
	const checkKey = "check its api_key and the account's credit"
	switch name {
	case "searxng":
		return api{path: "/search", request: askSearXNG, parse: parseSearXNG,
			refusals: []int{403, 429}, advice: "its settings.yml must list json in search.formats, and its limiter must let Magpie in"}, true
	case "brave":
		return api{origin: "https://api.search.brave.com", path: "/res/v1/web/search", needsKey: true, request: askBrave, parse: parseBrave,
			refusals: []int{401, 402, 403, 422}, advice: checkKey}, true
	case "tavily":
		return api{origin: "https://api.tavily.com", path: "/search", needsKey: true, request: askTavily, parse: parseTavily,
			refusals: []int{401, 403, 432, 433}, advice: checkKey}, true
	case "bocha":
		return api{origin: "https://api.bochaai.com", path: "/v1/web-search", needsKey: true, request: askBocha, parse: parseBocha,
			refusals: []int{401, 403}, advice: checkKey}, true
	case keyless:
		return api{origin: "https://html.duckduckgo.com", path: "/html/", request: askDuckDuckGo, parse: parseDuckDuckGo,
			refusals: []int{202, 403, 429}, advice: "it is turning this machine away as a robot"}, true
	}
	return api{}, false
}

// Validate reports what is missing or wrong. It quotes neither the key nor the URL.
func (p Provider) Validate() error {
	api, known := apiOf(p.Provider)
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

// failure tells of an error without the key, which net/http may quote from a malformed answer.
func (p Provider) failure(err error) string {
	text := err.Error()
	if p.APIKey != "" {
		text = strings.ReplaceAll(text, p.APIKey, "[redacted]")
	}
	return p.Provider + " failed: " + text
}
