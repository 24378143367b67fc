package model

import (
	_ "embed"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// catalogue has a model on each line. It is searched as text, so that it takes no memory at rest.
//
//go:embed catalogue.txt
var catalogue string

// Facts is what the catalogue says of a model.
type Facts struct {
	Window, OutputLimit int
	Vision              bool
	Price               Price // its maker's
}

// Lookup finds a model by its name, with or without a vendor before it and a date after it.
// It knows nothing of a model on one's own server, whose window is whatever that was started with.
func Lookup(baseURL, name string) (Facts, bool) {
	if SelfHosted(baseURL) {
		return Facts{}, false
	}
	name = plainName(name)
	for line := range strings.Lines(catalogue) {
		if listed, figures, _ := strings.Cut(line, " "); plainName(listed) == name {
			var f Facts
			_, err := fmt.Sscan(figures, &f.Window, &f.OutputLimit, &f.Vision, &f.Price.Input, &f.Price.Cached, &f.Price.Stored, &f.Price.Output)
			return f, err == nil
		}
	}
	return Facts{}, false
}

// plainName reduces the spellings of a model to one: Anthropic/Claude-Haiku-4.5-20251001 is claude-haiku-4-5.
func plainName(name string) string {
	name = strings.ToLower(name[strings.LastIndex(name, "/")+1:])
	name = strings.TrimSuffix(strings.ReplaceAll(name, ".", "-"), "-latest")
	shape := strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return '0'
		}
		return r
	}, name)
	for _, date := range []string{"-0000-00-00", "-00000000", "-000000", "-0000"} {
		if strings.HasSuffix(shape, date) {
			return name[:len(name)-len(date)]
		}
	}
	return name
}

// SelfHosted tells Ollama and private addresses by the URL alone, so that a configuration is checked offline.
func SelfHosted(baseURL string) bool {
	base, err := url.Parse(baseURL)
	if err != nil {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(base.Hostname()), ".")
	if base.Port() == "11434" {
		return true
	}
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		return address.IsPrivate() || !address.IsGlobalUnicast() || netip.MustParsePrefix("100.64.0.0/10").Contains(address)
	}
	under := func(domain string) bool { return strings.HasSuffix("."+host, "."+domain) }
	return !strings.Contains(host, ".") ||
		slices.ContainsFunc([]string{"localhost", "local", "lan", "internal", "home.arpa", "ts.net", "ollama.com"}, under)
}
