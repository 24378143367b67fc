package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"golang.org/x/net/html"
)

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

// results is a list as SearXNG and Tavily give it. It is nil if the answer has none, and empty if nothing matches.
type results []struct{ Title, URL, Content string }

func (r results) hits() (hits []hit) {
	for _, result := range r {
		hits = append(hits, hit{result.Title, result.URL, result.Content})
	}
	return hits
}

func askSearXNG(endpoint *url.URL, _ string, args searchArgs) (*http.Request, error) {
	return get(endpoint, url.Values{"q": {args.Query}, "format": {"json"}})
}

func parseSearXNG(body []byte) ([]hit, error) {
	var answer struct {
		Results      results
		Unresponsive []json.RawMessage `json:"unresponsive_engines"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Results == nil {
		return nil, errUnreadable
	}
	if len(answer.Results) == 0 && len(answer.Unresponsive) > 0 {
		return nil, fmt.Errorf("%d of its engines did not answer", len(answer.Unresponsive))
	}
	return answer.Results.hits(), nil
}

func askTavily(endpoint *url.URL, key string, args searchArgs) (*http.Request, error) {
	return post(endpoint, key, struct {
		Query string `json:"query"`
		Count int    `json:"max_results"`
	}{args.Query, args.Count})
}

func parseTavily(body []byte) ([]hit, error) {
	var answer struct{ Results results }
	if json.Unmarshal(body, &answer) != nil || answer.Results == nil {
		return nil, errUnreadable
	}
	return answer.Results.hits(), nil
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
