package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/safefs"
	"magpie/internal/web"
)

const (
	searchTimeout = 15 * time.Second // for each provider
	maxAnswer     = 2 << 20
	defaultCount  = 5
	maxCount      = 20
	maxSnippet    = 600
)

type searchArgs struct {
	Query string `json:"query"`
	Count int    `json:"count,omitempty"`
}

// hit is one result. Its fields have the names that SearXNG and Tavily use.
type hit struct{ Title, URL, Content string }

type searcher struct {
	providers []Provider
	meters    map[Provider]Meter
	dial      web.Dial
	proxy     string
}

func searchTool(config Config) feature.Tool {
	dialer := &net.Dialer{Timeout: searchTimeout}
	s := searcher{providers: withDefault(config.Search), meters: config.Meters, dial: dialer.DialContext, proxy: config.Guard.Proxy}
	return feature.NewTool("search", "Search the web.", feature.ReadOnly, s.run).In(feature.Web)
}

func withDefault(providers []Provider) []Provider {
	if slices.ContainsFunc(providers, func(p Provider) bool { return p.Provider == keyless }) {
		return providers
	}
	return append(slices.Clone(providers), Provider{Provider: keyless})
}

// run gives the answer of the first provider that works. It names those that failed, or an expired key would go unnoticed.
func (s searcher) run(ctx context.Context, call *feature.Call, args searchArgs) (string, error) {
	args.Query = strings.TrimSpace(args.Query)
	if args.Query == "" {
		return "", errors.New("the query is empty")
	}
	args.Count = min(args.Count, maxCount)
	if args.Count <= 0 {
		args.Count = defaultCount
	}
	var failures []string
	for _, provider := range s.providers {
		hits, err := s.askMetered(ctx, provider, args)
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		if err != nil {
			failures = append(failures, call.Secrets.Hide(provider.failure(err)))
			continue
		}
		text := list(call, hits)
		if len(hits) == 0 {
			text = provider.Provider + " found nothing; try other words."
		}
		if len(failures) > 0 {
			text += "\n[" + strings.Join(failures, "; ") + "]"
		}
		return text, nil
	}
	return "", fmt.Errorf("the search could not be made, which says nothing of what the web holds: %s. Fetch a likely page instead; the owner can set providers in web.search", strings.Join(failures, "; "))
}

func (s searcher) askMetered(ctx context.Context, provider Provider, args searchArgs) (hits []hit, err error) {
	search := func() (billed bool) {
		hits, err = s.ask(ctx, provider, args, &billed)
		return billed
	}
	if meter := s.meters[provider]; meter == nil {
		search()
	} else if refusal := meter(ctx, search); refusal != nil {
		return nil, refusal
	}
	return hits, err
}

// ask queries a provider. It sets billed if that answered, or if the request timed out or was cancelled, and so may be charged.
func (s searcher) ask(ctx context.Context, provider Provider, args searchArgs, billed *bool) ([]hit, error) {
	if err := provider.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, searchTimeout, fmt.Errorf("no answer in %v", searchTimeout))
	defer cancel()
	api := apis[provider.Provider]
	request, err := api.request(provider.endpoint(api), provider.APIKey, args)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", userAgent)
	transport := web.NewTransport(s.dial)
	transport.Proxy = s.proxyFor
	// A redirect would take the key along, to an address that the operator did not choose.
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := web.Send(&http.Client{Transport: transport, CheckRedirect: noRedirect}, request.WithContext(ctx))
	*billed = ctx.Err() != nil || err == nil && response.StatusCode == http.StatusOK
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		// The body stays out of the error, as it may quote a part of the key.
		if slices.Contains(api.refusals, response.StatusCode) {
			return nil, fmt.Errorf("%s (%s)", web.Status(response), api.advice)
		}
		return nil, errors.New(web.Status(response))
	}
	body, err := io.ReadAll(safefs.Limit(response.Body, maxAnswer, tooLarge(maxAnswer)))
	if err != nil {
		return nil, err
	}
	hits, err := api.parse(body)
	if err != nil || len(hits) == 0 {
		return nil, err
	}
	hits = slices.DeleteFunc(hits, func(h hit) bool { return h.URL == "" })
	if len(hits) == 0 {
		return nil, errUnreadable
	}
	return hits[:min(len(hits), args.Count)], nil
}

func (s searcher) proxyFor(request *http.Request) (*url.URL, error) {
	switch {
	case isLocal(request.URL.Hostname()):
		return nil, nil
	case s.proxy == "":
		return http.ProxyFromEnvironment(request)
	}
	proxy, err := url.Parse(s.proxy)
	if err != nil {
		return nil, errors.New("web.proxy is not a valid URL")
	}
	return proxy, nil
}

// isLocal reports whether a host is plainly on the operator's own network, where a proxy would not find it.
func isLocal(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback() || addr.IsPrivate()
	}
	return slices.Contains([]string{"", ".local", ".lan", ".internal"}, path.Ext(host))
}

func list(call *feature.Call, hits []hit) string {
	line := func(text string) string {
		return charset.Brief(call.Secrets.Hide(text), maxSnippet)
	}
	entries := make([]string, len(hits))
	for i, h := range hits {
		entries[i] = strings.TrimSpace(fmt.Sprintf("%d. %s\n%s\n%s", i+1, line(h.Title), call.Secrets.Hide(h.URL), line(h.Content)))
	}
	return strings.Join(entries, "\n\n")
}
