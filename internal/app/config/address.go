package config

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// checkURL parses a URL of one of these schemes. It returns nil for one that is empty or wrong.
func (f *configFile) checkURL(key, link string, schemes ...string) *url.URL {
	if link == "" {
		return nil
	}
	parsed, err := url.Parse(link)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Hostname() == "" || strings.ContainsAny(link, "?# ") {
		f.reject(key, "must be a URL that starts with %s:// and a host, with no space, ? or #", strings.Join(schemes, ":// or "))
		return nil
	}
	if _, err := strconv.ParseUint(cmp.Or(parsed.Port(), "0"), 10, 16); err != nil {
		f.reject(key, "must have a port below 65536")
		return nil
	}
	return parsed
}

// checkBaseURL returns a URL without its last slash, ready to have a path added.
func (f *configFile) checkBaseURL(key, link string) string {
	f.checkURL(key, link, "https", "http")
	return strings.TrimRight(link, "/")
}

// checkService covers how a model's server is reached. The client adds one of the paths to the URL that is returned.
func (f *configFile) checkService(key, baseURL, proxy string, paths ...string) string {
	f.checkProxy(key+".proxy", proxy)
	baseURL = f.checkBaseURL(key+".base_url", baseURL)
	for _, path := range paths {
		if strings.HasSuffix(baseURL, path) {
			f.reject(key+".base_url", "must end before %s", path)
		}
	}
	return baseURL
}

func (f *configFile) checkProxy(key, link string) {
	switch proxy := f.checkURL(key, link, "http", "socks5", "socks5h"); {
	case proxy == nil:
	case proxy.Path != "" && proxy.Path != "/":
		f.reject(key, "must have no path; in a password, write / as %%2F")
	case proxy.Scheme != "http" && proxy.Port() == "":
		f.reject(key, "must have a port, as in socks5://127.0.0.1:1080")
	}
}

func (f *configFile) checkListen(key, address string) {
	if _, port := splitListen(address); address != "" && port == 0 {
		f.reject(key, "must be host:port, such as 127.0.0.1:8080, with a port from 1 to 65535")
	}
}

// splitListen gives "" for every interface, and port 0 for an address that is empty or wrong.
func splitListen(address string) (host string, port uint64) {
	host, number, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(number, 10, 16)
	switch {
	case err != nil || strings.ContainsAny(host, "/@ "):
		return "", 0
	case net.ParseIP(host).IsUnspecified():
		return "", port
	case host == "localhost":
		return "127.0.0.1", port
	}
	return host, port
}

func listenersClash(a, b string) bool {
	hostA, portA := splitListen(a)
	hostB, portB := splitListen(b)
	return portA != 0 && portA == portB && (hostA == hostB || hostA == "" || hostB == "")
}

// urlSecrets returns the passwords of a URL: its user's, and the one that PostgreSQL takes as a parameter. Either may be empty.
func urlSecrets(link string) []string {
	parsed, err := url.Parse(link)
	if err != nil {
		return nil
	}
	password, _ := parsed.User.Password()
	return []string{password, parsed.Query().Get("password")}
}

func isDatabaseURL(link string) bool {
	parsed, err := url.Parse(link)
	return err == nil && (parsed.Scheme == "postgres" || parsed.Scheme == "postgresql")
}

// HTTPClient has no timeout, as each call sets its own, and keeps enough connections for chats that run side by side.
func HTTPClient(proxy string) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = ProxyFunc(proxy)
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	// Without pings, every call would wait on an HTTP/2 connection that has silently died.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	return &http.Client{Transport: transport}
}

func ProxyFunc(proxy string) func(*http.Request) (*url.URL, error) {
	if proxy == "" {
		return http.ProxyFromEnvironment
	}
	return func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
}
