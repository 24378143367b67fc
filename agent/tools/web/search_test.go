package web

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"magpie/agent/tools/tooltest"
)

const (
	key      = "k3y-42" // too short for package redact
	duckPage = `<div id="links" class="results">
<div class="result result--ad"><a class="result__a" href="https://ad.test">Buy</a></div>
<div class="result web-result"><h2><a class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.test%2F%3Fx%3D1&amp;rut=9">A &amp; B</a></h2>
<a class="result__snippet">It is
 <b>sunny</b>.</a></div>
<div class="result"><a class="result__a" href="https://b.test">Second</a></div></div>`
)

func provider(name string, s *site) Provider {
	p := Provider{Provider: name, URL: s.URL}
	if apis[name].needsKey {
		p.APIKey = key
	}
	return p
}

// search always puts a fake in the place of the default provider.
func search(t *testing.T, args searchArgs, last *site, first ...Provider) string {
	raw, _ := json.Marshal(args)
	return tooltest.Told(searchTool(Config{Search: append(first, provider(keyless, last))}).Run(t.Context(), newCall(t), string(raw)))
}

func TestProviders(t *testing.T) {
	const (
		query   = "q=%E5%8C%97%E4%BA%AC+%26+%22x%22"
		results = `{"results": [{"title": "A & B", "url": "https://a.test/?x=1", "content": "It is\nsunny."}, {"url": "https://b.test"}], "unresponsive_engines": [["a", "timeout"]]}`
	)
	for name, c := range map[string]struct{ request, full, empty string }{
		"searxng": {"GET /search?format=json&" + query + " ", results, `{"results": [], "unresponsive_engines": []}`},
		"tavily":  {`POST /search Bearer k3y-42{"query":"北京 \u0026 \"x\"","max_results":1}`, results, `{"results": []}`},
		"brave": {"GET /res/v1/web/search?count=1&" + query + "&text_decorations=false k3y-42",
			`{"type": "search", "web": {"results": [{"title": "A &amp; B", "url": "https://a.test/?x=1", "description": "It is sunny."}]}}`, `{"type": "search"}`},
		"bocha": {`POST /v1/web-search Bearer k3y-42{"query":"北京 \u0026 \"x\"","count":1,"summary":true}`,
			`{"code": 200, "msg": null, "data": {"webPages": {"value": [{"name": "A & B", "url": "https://a.test/?x=1", "snippet": "It…", "summary": "It is sunny."}]}}}`,
			`{"code": 200, "data": {"webPages": {"value": []}}}`},
		keyless: {"GET /html/?" + query + " ", duckPage, `<div class="result result--no-result"><span class="no-results">No results.</span></div>`},
	} {
		for body, want := range map[string]string{c.full: "1. A & B\nhttps://a.test/?x=1\nIt is sunny.", c.empty: name + " found nothing; try other words."} {
			s := serve(t, func(w http.ResponseWriter, r *http.Request) {
				sent, _ := io.ReadAll(r.Body)
				if got := r.Method + " " + r.RequestURI + " " + r.Header.Get("Authorization") + r.Header.Get("X-Subscription-Token") + string(sent); got != c.request {
					t.Errorf("%s was asked %s", name, got)
				}
				fmt.Fprint(w, body)
			})
			if got := search(t, searchArgs{`北京 & "x"`, 1}, serve(t, http.NotFound), provider(name, s)); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}

func TestFailingProviderFallsToTheNext(t *testing.T) {
	elsewhere, working, broken := serve(t, mirror), serve(t, answer(200, "", duckPage)), serve(t, answer(202, "", "Are you a robot?"))
	all := []string{"searxng", "brave", "tavily", "bocha", keyless}
	for _, c := range []struct {
		names  []string
		handle http.HandlerFunc
		want   string
	}{
		{all, answer(429, "", "slow down, "+key), "HTTP 429"},
		{all, answer(200, "", "<h1>Are you a robot?</h1>"), "list of results"},
		{all, answer(200, "", `{"error": "`+key+`"}`), "list of results"},
		{all, answer(200, "", ""), "list of results"},
		{all, answer(200, "", strings.Repeat(" ", maxAnswer+1)), "over the limit"},
		{all, http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP, "HTTP 302"},
		{[]string{"brave", "tavily", "bocha"}, answer(401, "", key+" is wrong"), "check its api_key"},
		{[]string{"searxng"}, answer(403, "", ""), "search.formats"},
		{[]string{"searxng"}, answer(200, "", `{"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]}`), "1 of its engines"},
		{[]string{"tavily"}, answer(200, "", `{"results": [{"link": "https://a.test"}]}`), "list of results"},
		{[]string{"bocha"}, answer(200, "", `{"code": "403", "message": "no money"}`), "code 403"},
		{[]string{"brave"}, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, key+"\r\n\r\n")
			conn.Close()
		}, "malformed"},
	} {
		s := serve(t, c.handle)
		for _, name := range c.names {
			rescued := search(t, searchArgs{Query: "q"}, working, provider(name, s))
			tooltest.Has(t, rescued, "1. A & B", "2. Second", "["+name+" failed: ", c.want)
			lost := search(t, searchArgs{Query: "q"}, broken, provider(name, s))
			tooltest.Has(t, lost, "error: the search could not be made", c.want, "duckduckgo failed: HTTP 202")
			tooltest.Lacks(t, rescued+lost, key, "found nothing", "Buy")
		}
	}
	if elsewhere.visits.Load() > 0 {
		t.Error("a redirect was followed")
	}
}

func TestSilentProviderFallsToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := searcher{dial: stalling(""), providers: []Provider{{"searxng", "", "http://127.0.0.1"}, {keyless, "", "http://127.0.0.1"}}}
		tooltest.Has(t, tooltest.Told(s.run(t.Context(), newCall(t), searchArgs{Query: "q"})), "searxng failed: no answer in 15s", "duckduckgo failed: no answer in 15s")
	})
}

func TestSearchBoundsItsResults(t *testing.T) {
	s := serve(t, answer(200, "", strings.Repeat(`<p class=result><a class=result__a href=https://a.test>A</a><a class=result__snippet>`+strings.Repeat("x", maxSnippet-10)+secret+"tail</a>", 30)))
	for count, want := range map[int]int{0: defaultCount, -1: defaultCount, 7: 7, 99: maxCount} {
		got := search(t, searchArgs{"q", count}, s)
		if n := strings.Count(got, "x[redacted]"); n != want || strings.Contains(got, "tail") {
			t.Errorf("count %d gave %d results", count, n)
		}
	}
	tooltest.Has(t, search(t, searchArgs{Query: " "}, s), "error: the query is empty")
}

func TestDefaultComesLastUnlessListed(t *testing.T) {
	brave, own := Provider{Provider: "brave"}, Provider{Provider: keyless, URL: "http://mirror.test"}
	if got := withDefault([]Provider{brave}); len(got) != 2 || got[1] != (Provider{Provider: keyless}) {
		t.Errorf("not listed: %v", got)
	}
	if got := withDefault([]Provider{brave, own}); len(got) != 2 || got[1] != own {
		t.Errorf("listed: %v", got)
	}
}

func TestProxyServesOnlyDistantProviders(t *testing.T) {
	s := searcher{proxy: "socks5://proxy.test:1080"}
	for host, want := range map[string]bool{"search.test": true, "1.1.1.1": true, "searxng:8080": false, "nas.lan": false, "10.0.0.5": false, "[::1]": false} {
		link, _ := parseLink(host)
		if proxy, err := s.proxyFor(&http.Request{URL: link}); err != nil || (proxy != nil) != want {
			t.Errorf("%s: %v, %v", host, proxy, err)
		}
	}
}

func TestValidateProvider(t *testing.T) {
	for p, want := range map[Provider]string{
		{"brave", key, ""}:                     "<nil>",
		{"searxng", "", "http://searxng:8080"}: "<nil>",
		{keyless, "", ""}:                      "<nil>",
		{"bing", key, ""}:                      "there are searxng, brave",
		{"tavily", "", ""}:                     "needs an api_key",
		{"bocha", key + "\n", ""}:              "stray character",
		{"searxng", key, "http://searxng"}:     "takes no api_key",
		{"searxng", "", ""}:                    "needs a url",
		{"searxng", "", "ann:" + key + "@nas"}: "needs a url",
	} {
		got := fmt.Sprint(p.Validate())
		tooltest.Has(t, got, want)
		tooltest.Lacks(t, got, key)
	}
}
