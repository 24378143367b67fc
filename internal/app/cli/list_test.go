package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

// handlerTransport answers requests without a socket.
type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, r)
	return recorder.Result(), nil
}

func TestListingFollowsPagesAndReportsRefusals(t *testing.T) {
	client := &http.Client{Transport: handlerTransport(func(out http.ResponseWriter, r *http.Request) {
		if r.FormValue("scope") != "a:1" {
			http.Error(out, `{"cause": "no such scope", "fix": "name another"}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(out, map[string]string{"": `{"items": [1], "next": "b&c"}`, "b&c": `{"items": [], "next": "d"}`, "d": `{"items": [2, 3]}`}[r.FormValue("after")])
	})}
	l := listing{tables: []table{{field: items}}}
	if all, err := l.fetch(t.Context(), client, url.Values{"scope": {"a:1"}}); err != nil || string(all[items]) != "[1,2,3]" {
		t.Errorf("got %s, %v", all[items], err)
	}
	if _, err := l.fetch(t.Context(), client, url.Values{}); fmt.Sprint(err) != "no such scope; name another" {
		t.Errorf("a refusal gave %v", err)
	}
}

func TestTablesAreAlignedAndInert(t *testing.T) {
	var answer object
	if err := json.Unmarshal([]byte(`{
		"items": [{"chat": "a:1", "parts": [{"at": "2031-07-01T02:00:00Z", "file": "报告.pdf", "text": "x\u001b\ny"}, {"at": "2031-07-01T03:00:00Z", "text": "z"}]}],
		"days": [{"name": "2031-06-30"}, {"name": "2031-07-01", "micros": 12500}, {"name": "2031-07-02", "unpriced": true}]}`), &answer); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := printTables(&out, []table{
		{field: items, unfold: "parts", columns: []string{"chat", "at", "cause", "file", "text"}},
		{field: "absent", columns: []string{"name"}},
		{field: "days", columns: []string{"name", "micros"}},
	}, answer, time.FixedZone("", 8*3600))
	const want = `CHAT  AT                FILE      TEXT
a:1   2031-07-01 10:00  报告.pdf  x y
a:1   2031-07-01 11:00  -         z

DAYS        COST
2031-07-01  $0.0125
2031-07-02  unknown
`
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
