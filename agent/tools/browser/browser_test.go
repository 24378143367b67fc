package browser

import (
	"context"
	"errors"
	"fmt"
	"image/png"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/makiuchi-d/gozxing"
	"github.com/makiuchi-d/gozxing/qrcode"

	"magpie/agent/tools/tooltest"
	"magpie/internal/browser"
	"magpie/internal/feature"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

const secret = "sk-0123456789abcdefghij"

func TestBadCallsStartNoBrowser(t *testing.T) {
	t.Setenv("PATH", "")
	browsers := New(Config{Profiles: t.TempDir()})
	defer browsers.Close()
	for args, want := range map[string]string{
		`{"action":"fly"}`:                                 "there are open, read",
		`{"action":"open"}`:                                "http://",
		`{"action":"open","url":"file:///notes.txt"}`:      "http://",
		`{"action":"screenshot","url":"http://site.test"}`: "url goes with",
		`{"action":"click","ref":"e1","offset":5}`:         "offset goes with",
		`{"action":"click"}`:                               "needs ref",
		`{"action":"script"}`:                              "script is missing",
		`{"action":"read"}`:                                "use the action open",
	} {
		if _, err := browsers.Feature().Tools[0].Run(t.Context(), &feature.Call{}, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func serveShop(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/code":
		code, _ := qrcode.NewQRCodeWriter().Encode("https://site.test/login", gozxing.BarcodeFormat_QR_CODE, 200, 200, nil)
		_ = png.Encode(w, code)
	case "/search":
		fmt.Fprint(w, "<!doctype html>", strings.Repeat("<p>"+r.FormValue("q")+" "+secret, 100), "<p>The end")
	default:
		fmt.Fprint(w, `<!doctype html><h1>茶 shop</h1><form action=/search><input name=q></form>
			<button onclick="alert('`+secret+`'); document.body.append(Object.assign(new Image, {src: '/code'}))">Log in</button>`)
	}
}

func TestVisit(t *testing.T) {
	if _, err := browser.Find(); err != nil {
		t.Skip(err)
	}
	shop, private := httptest.NewServer(http.HandlerFunc(serveShop)), httptest.NewServer(http.HandlerFunc(serveShop))
	defer shop.Close()
	defer private.Close()
	guard := web.Guard{AllowPrivate: []string{shop.Listener.Addr().String()}}
	spool := workspace.Spool(t.TempDir())
	browsers := New(Config{Profiles: t.TempDir(), Spool: spool, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if url := "http://" + address; url != shop.URL && url != private.URL {
			return nil, errors.New("not a server of this test")
		}
		return guard.DialContext(ctx, network, address)
	}})
	defer browsers.Close()
	call := tooltest.NewCall(t, workspace.Folders(t.TempDir()), tooltest.Person("qq:1"), secret)
	call.MaxResult, call.MaxUpload = 1000, 1<<20
	do := func(want, args string, values ...any) string {
		t.Helper()
		result := tooltest.Told(browsers.Feature().Tools[0].Run(t.Context(), call, fmt.Sprintf(args, values...)))
		if !strings.Contains(result, want) || strings.Contains(result, secret[:5]) || len(result) > call.MaxResult+60 {
			t.Fatalf("%s: want %q, got:\n%s", args, want, result)
		}
		return result
	}

	do("allow_private", `{"action":"open","url":%q}`, private.URL)
	do("[e2 button Log in]", `{"action":"open","url":%q}`, shop.URL)
	do("(alert) was accepted", `{"action":"click","ref":"e2"}`)
	do("Saved as screenshots/page-", `{"action":"screenshot"}`)
	if len(call.Pictures)+len(call.Outbox) != 0 {
		t.Errorf("shown or sent unasked: %v, %v", call.Pictures, call.Outbox)
	}
	call.Vision = true
	do("on its way", `{"action":"screenshot","send":true}`)
	do("on its way", `{"action":"qr","text":"Scan this"}`)
	if len(call.Pictures) != 1 || len(call.Outbox) != 2 || call.Outbox[1].Text != "Scan this" {
		t.Fatalf("shown %v, sent %v", call.Pictures, call.Outbox)
	}
	sent, err := spool.Open(call.Outbox[1].File.Copy)
	if err != nil {
		t.Fatal(err)
	}
	defer sent.Close()
	if size, err := png.DecodeConfig(sent); err != nil || size.Width > 800 {
		t.Errorf("the code is %v, %v", size, err)
	}
	call.MaxUpload = 10
	do("saved but not sent", `{"action":"screenshot","send":true}`)

	pages := do("read on with offset", `{"action":"type","ref":"e1","text":"绿茶","submit":true}`)
	for last := pages; !strings.HasSuffix(last, "The end"); pages += last {
		last = do("", `{"action":"read","offset":%s}`, regexp.MustCompile(`offset (\d+)`).FindStringSubmatch(last)[1])
	}
	if count := strings.Count(pages, "绿茶"); count != 100 {
		t.Errorf("the pages hold %d of 100 lines", count)
	}
	do("must be below", `{"action":"read","offset":99999}`)
	do("in view", `{"action":"scroll"}`)
	do("绿茶", `{"action":"script","script":"document.querySelector('p').innerText"}`)
}
