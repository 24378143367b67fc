package web

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/web"
)

// fetching is the tool, with leave to reach some sites.
type fetching struct {
	t     *testing.T
	guard web.Guard
	tool  feature.Tool
	call  *feature.Call
}

func allow(t *testing.T, sites ...*site) fetching {
	var guard web.Guard
	for _, s := range sites {
		guard.AllowPrivate = append(guard.AllowPrivate, s.Listener.Addr().String())
	}
	return fetching{t, guard, fetchTool(Config{Guard: guard}), newCall(t)}
}

func (f fetching) fetch(args fetchArgs) string {
	raw, _ := json.Marshal(args)
	return tooltest.Told(f.tool.Run(f.t.Context(), f.call, string(raw)))
}

func (f fetching) file(path string) string {
	data, err := os.ReadFile(filepath.Join(f.call.Workspace.Dir(), path))
	return tooltest.Told(string(data), err)
}

// mirror answers with the request that it got.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %v body=%s", r.Method, r.RequestURI, r.Header, body)
}

func TestFetchShowsWhatTheServerSent(t *testing.T) {
	for _, c := range []struct {
		code             int
		kind, body, want string
	}{
		{200, "application/json", `{"a": "<b>北京</b>"}`, `{"a": "<b>北京</b>"}`},
		{200, "application/x-yaml", "a: 1", "a: 1"},
		{200, "", "plain", "plain"},
		{200, "text/csv", "BMW,1", "BMW,1"},
		{200, "text/plain", "\xb1\xb1\xbe\xa9", "北京"},
		{200, "text/plain; charset=utf-8", "\xb1\xb1\xbe\xa9", "北京"},
		{200, "text/plain; charset=Shift_JIS", "\x93\x8c\x8b\x9e", "東京"},
		{200, "text/plain; charset=iso-8859-1", "caf\xe9", "café"},
		{200, "application/rss+xml", "<?xml version='1.0' encoding='big5'?>\xa5\x78", "<?xml version='1.0' encoding='big5'?>台"},
		{200, "text/plain", "key " + secret, "key [redacted]"},
		{201, "application/json", `{}`, "[HTTP 201 Created]\n{}"},
		{204, "", "", "[HTTP 204 No Content; no content]"},
		{404, "application/json", `{"error": "no such city"}`, `error: HTTP 404 Not Found: {"error": "no such city"}`},
		{500, "text/plain", strings.Repeat("x", 990) + secret + "tail", "error: HTTP 500 Internal Server Error: " + strings.Repeat("x", 990) + "[redacted]"},
		{502, "image/png", "\x89PNG\x00", "error: HTTP 502 Bad Gateway"},
	} {
		s := serve(t, answer(c.code, c.kind, c.body))
		if got := allow(t, s).fetch(fetchArgs{URL: s.URL}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.kind, got, c.want)
		}
	}
}

func TestFetchReadsHTMLAsMarkdown(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		t.Skip(err)
	}
	const page = "<html><head><meta charset=gbk><script>var unseen</script></head><body><p>\xb1\xb1\xbe\xa9 is <a href=/sun>sunny</a>: " + secret
	s := serve(t, answer(200, "text/html", page))
	got := allow(t, s).fetch(fetchArgs{URL: strings.Replace(s.URL, "//", "//ann:hunter2@", 1)})
	tooltest.Has(t, got, "北京 is [sunny]("+s.URL+"/sun)", "redacted")
	tooltest.Lacks(t, got, "unseen", "<p>", "0123456789")

	s = serve(t, answer(403, "text/html", page))
	tooltest.Has(t, allow(t, s).fetch(fetchArgs{URL: s.URL}), "error: HTTP 403 Forbidden: ", "北京 is [sunny]")
}

func TestFetchSendsTheRequestAsGiven(t *testing.T) {
	s := serve(t, mirror)
	f := allow(t, s)
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL + "/城 市?q=北 京&r=a%26b#top"}), "GET /%E5%9F%8E%20%E5%B8%82?q=%E5%8C%97%20%E4%BA%AC&r=a%26b ", "Magpie")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Body: `{"a":1}`}), "POST /", "[application/json]", `body={"a":1}`)
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Body: "null"}), "GET /")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Body: `{"on":false}`}), "POST /")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Body: "a=1"}), "x-www-form-urlencoded")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Method: "put", Body: "1", Headers: []string{"content-type:text/csv", "X-At: 10:30", "Accept-Encoding: br"}}),
		"PUT /", "Content-Type:[text/csv]", "X-At:[10:30]", "Accept-Encoding:[gzip]")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Method: "HEAD"}), "Content-Type: text/plain")
}

func TestFetchRefusesBadArgumentsBeforeSending(t *testing.T) {
	s := serve(t, mirror)
	for want, args := range map[string]fetchArgs{
		"header 2 is not valid": {URL: s.URL, Headers: []string{"A: b", "no colon"}},
		"on one line":           {URL: s.URL, Headers: []string{"A: b\r\nC: d"}},
		"Host cannot be set":    {URL: s.URL, Headers: []string{"host: other"}},
		"not a method":          {URL: s.URL, Method: "GET /"},
		"offset must be":        {URL: s.URL, Offset: -1},
		"does not go with save": {URL: s.URL, Offset: 1, Save: "a"},
		"nothing was sent":      {URL: s.URL, Offset: 1, Method: "POST"},
	} {
		tooltest.Has(t, allow(t, s).fetch(args), "error: ", want)
	}
	tooltest.Has(t, allow(t).fetch(fetchArgs{URL: s.URL}), "error: ", "web.allow_private")
	if s.visits.Load() > 0 {
		t.Error("the server was reached")
	}
}

func TestParseLink(t *testing.T) {
	for text, want := range map[string]string{
		"a.test/b?c=http://d.test": "https://a.test/b?c=http://d.test",
		"a.test:8443":              "https://a.test:8443",
		"HTTP://a.test/#b":         "http://a.test/",
		"":                         "error", "http://": "error", "file:///notes.txt": "error", "ftp://a.test": "error",
		"mailto:ann@a.test": "error", "data:text/plain,a": "error", "/notes.txt": "error",
	} {
		got := "error"
		if link, err := parseLink(text); err == nil {
			got = link.String()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestFetchFollowsFiveRedirects(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.URL.Path[1:]); left > 0 {
			http.Redirect(w, r, strconv.Itoa(left-1), http.StatusFound)
			return
		}
		mirror(w, r)
	})
	f := allow(t, s)
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL + "/5", Headers: []string{"X-Key: mine"}}), "[HTTP 200 OK from "+s.URL+"/0]", "X-Key:[mine]")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL + "/6"}), "error: gave up after 5 redirects")
}

func TestFetchRedirectedElsewhere(t *testing.T) {
	other := serve(t, mirror)
	first := serve(t, http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP)
	tooltest.Has(t, allow(t, first).fetch(fetchArgs{URL: first.URL}), "error: ", "web.allow_private")
	f := allow(t, first, other)
	tooltest.Has(t, f.fetch(fetchArgs{URL: first.URL, Body: "password=mine"}), "error: ", "another site, "+other.URL)
	if other.visits.Load() > 0 {
		t.Error("the other server was reached")
	}
	got := f.fetch(fetchArgs{URL: first.URL + "?token=mine", Headers: []string{"Authorization: mine", "Cookie: a=mine", "X-Key: mine", "Accept-Language: zh"}})
	tooltest.Has(t, got, "GET /", "Accept-Language:[zh]")
	tooltest.Lacks(t, got, "mine")
}

func TestSameSite(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"http://a.test/x", "https://A.test/y"}:   true,
		{"https://a.test", "http://a.test"}:       false,
		{"https://a.test", "https://b.a.test"}:    false,
		{"https://a.test", "https://a.test:8443"}: false,
	} {
		from, _ := parseLink(pair[0])
		to, _ := parseLink(pair[1])
		if sameSite(from, to) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}

func TestFetchSaves(t *testing.T) {
	for _, c := range []struct{ link, kind, disposition, body, save, path string }{
		{"/a/报告.pdf?x=1", "text/html", "", "%PDF-1.7", "", "downloads/报告.pdf"},
		{"/", "application/octet-stream", "", "\x00\x01", "", "downloads/download"},
		{"/get", "image/png", `attachment; filename="../a.png"`, "\x89PNG", "", "downloads/.._a.png"},
		{"/a.bin", "text/plain", "", "a\x00b", "", "downloads/a.bin"},
		{"/big.txt", "text/plain", "", strings.Repeat("x", maxPage+9), "", "downloads/big.txt"},
		{"/", "text/html", "", "<p>\xb1\xb1\r\n", "pages/raw.html", "pages/raw.html"},
	} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Disposition", c.disposition)
			answer(200, c.kind, c.body)(w, r)
		})
		f := allow(t, s)
		tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL + c.link, Save: c.save}), "Saved", c.path+". Use read_file")
		if got := f.file(c.path); got != c.body {
			t.Errorf("%s holds %.100q", c.path, got)
		}
	}
}

func TestFailedDownloadLeavesTheOldFile(t *testing.T) {
	large := strings.Repeat("x", 2<<20)
	for _, c := range []struct {
		want   string
		handle http.HandlerFunc
	}{
		{"HTTP 404", answer(404, "text/plain", "gone")},
		{"over the limit of 1 MB", answer(200, "text/plain", large)},
		{"over the limit of 1 MB", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "2000000") }},
		{"over the limit of 1 MB", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, large)
			_ = packed.Close()
		}},
		{"unexpected EOF", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9000")
			fmt.Fprint(w, large[:1000])
		}},
	} {
		s := serve(t, c.handle)
		f := allow(t, s)
		if err := f.call.Workspace.Write("a.txt", strings.NewReader("old")); err != nil {
			t.Fatal(err)
		}
		small := &fetcher{dial: f.guard.DialContext, maxDownload: 1 << 20}
		for _, save := range []string{"", "a.txt"} {
			tooltest.Has(t, tooltest.Told(small.run(t.Context(), f.call, fetchArgs{URL: s.URL, Save: save})), "error: ", c.want)
		}
		if files, _ := f.call.Workspace.Files(); len(files) != 1 || f.file("a.txt") != "old" {
			t.Errorf("%s: left %v", c.want, files)
		}
	}
}

func TestFetchGivesUpOnAServerThatStalls(t *testing.T) {
	for start, want := range map[string]string{
		"":                            "timeout awaiting response headers; if the DELETE reached the server, it may have taken effect",
		"HTTP/1.1 200 OK\r\n\r\nsome": "HTTP 200 OK, but the content broke off: it took more than 3 minutes",
		"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n": "another protocol",
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &fetcher{dial: stalling(start), maxDownload: maxDownload}
			tooltest.Has(t, tooltest.Told(f.run(t.Context(), newCall(t), fetchArgs{URL: "http://127.0.0.1", Method: "DELETE"})), "error: ", want)
		})
	}
}

func TestPagesFitTogetherAndCostOneRequest(t *testing.T) {
	var s *site
	s = serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat(fmt.Sprint("第", s.visits.Load(), "版", secret), 40))
	})
	f := allow(t, s)
	f.call.MaxResult = 50
	var whole strings.Builder
	for args, more := (fetchArgs{URL: s.URL, Body: "query"}), true; more; {
		var shown, footer string
		if shown, footer, more = strings.Cut(f.fetch(args), "\n"); len(shown) > 50 || !utf8.ValidString(shown) {
			t.Fatalf("a page is %q", shown)
		}
		whole.WriteString(shown)
		_, offset, _ := strings.Cut(footer, "offset ")
		args.Offset, _ = strconv.ParseInt(strings.TrimSuffix(offset, "]"), 10, 64)
	}
	if whole.String() != strings.Repeat("第1版[redacted]", 40) || s.visits.Load() != 1 {
		t.Errorf("%d requests gave %q", s.visits.Load(), whole.String())
	}
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Body: "query", Offset: 9999}), "error: the offset must be below 680")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL}), "第2版")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL}), "第3版")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Offset: 1}), "第3版")
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Offset: 1, Headers: []string{"Cookie: a"}}), "第4版", "fetched anew")
	f.call = newCall(t)
	tooltest.Has(t, f.fetch(fetchArgs{URL: s.URL, Offset: 1}), "第5版", "fetched anew")
}
