package doctor

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/browser"
	"magpie/internal/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

func TestChecksRunSideBySideAndNoneHoldsUpTheReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := func(wait time.Duration) func(context.Context) Findings {
			return func(context.Context) Findings {
				select {
				case <-time.After(wait):
				case <-t.Context().Done():
				}
				return Found(OK, "the\x1b[2J secret\nword", "")
			}
		}
		var progress []string
		began := time.Now()
		found := runAll(t.Context(), []Check{{"hung", after(time.Hour)}, {"slow", after(40 * time.Second)}, {"broken", func(context.Context) Findings { panic("bad page") }}},
			strings.NewReplacer("secret", "***").Replace, func(running []string) { progress = append(progress, strings.Join(running, "+")) })
		if got := fmt.Sprint(progress, time.Since(began)); got != "[hung+slow+broken hung+slow hung] 50s" {
			t.Errorf("progress and time = %s", got)
		}
		if found[0].Status != Fail || found[1] != (Finding{"slow", OK, "the [2J *** word", ""}) || found[2].Status != Fail {
			t.Errorf("found %+v", found)
		}
	})
}

// slowServer takes two minutes to answer, and its clock is as far ahead as its host's name says.
type slowServer struct{}

func (slowServer) RoundTrip(r *http.Request) (*http.Response, error) {
	ahead, _ := time.ParseDuration(r.URL.Host)
	time.Sleep(2 * time.Minute)
	return &http.Response{Body: http.NoBody, Header: http.Header{"Date": {time.Now().Add(ahead).UTC().Format(http.TimeFormat)}}}, nil
}

func TestClock(t *testing.T) {
	for servers, want := range map[string]string{"": "warn no service", "0s -90s": "ok agrees", "5m": "fail is 5m0s behind", "-1h": "fail is 58m0s ahead of", "0s 1h": "warn is 1h0m0s behind"} {
		synctest.Test(t, func(t *testing.T) {
			var clock clock
			for host := range strings.FieldsSeq(servers) {
				response, err := clock.watch(&http.Client{Transport: slowServer{}}).Get("http://" + host)
				if err != nil {
					t.Fatal(err)
				}
				response.Body.Close()
			}
			if found := clock.finding(); !strings.HasPrefix(string(found.Status)+" "+found.Detail, want) {
				t.Errorf("with %q: %+v, want %s", servers, found, want)
			}
		})
	}
}

func TestRoom(t *testing.T) {
	for free, want := range map[int64]Status{0: Fail, 99e6: Fail, 100e6: Warn, 1e9: OK} {
		if got := checkRoom(free, "data")[0].Status; got != want {
			t.Errorf("%d bytes: %s, want %s", free, got, want)
		}
	}
}

func TestThisMachine(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		t.Skip(err)
	}
	if found := checkSandbox(t.Context())[0]; found.Status != OK {
		t.Errorf("the sandbox: %+v", found)
	}
	if found := checkPython(t.Context())[0]; found.Status != OK && !strings.Contains(found.Fix, "apt install python3-") {
		t.Errorf("Python: %+v", found)
	}
	if _, err := browser.Find(); err != nil {
		t.Skip(err)
	}
	if found := checkChromium(t.Context())[0]; found.Status != OK {
		t.Errorf("Chromium: %+v", found)
	}
}
