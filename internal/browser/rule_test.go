package browser

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/gorilla/websocket"
	socks "golang.org/x/net/proxy"
)

// forbidden listens on loopback, where the rule lets nobody go.
func forbidden(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var reached atomic.Bool
	go func() {
		if conn, err := listener.Accept(); err == nil {
			reached.Store(true)
			conn.Close()
		}
	}()
	t.Cleanup(func() {
		if listener.Close(); reached.Load() {
			t.Errorf("%s was reached", listener.Addr())
		}
	})
	return listener.Addr().String()
}

func testRule(v visitor, s *site) {
	s.page("/rule", "")
	s.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+r.FormValue("to"), http.StatusFound)
	})
	s.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			_ = conn.WriteMessage(websocket.TextMessage, []byte("through"))
			conn.Close()
		}
	})
	v.open("/rule")
	v.want(v.script(`new Promise(done => new WebSocket('ws://site.test/socket').onmessage = e => done(e.data))`), "through")
	for kind, source := range map[string]string{
		"fetch":     `fetch('http://TO').catch(done)`,
		"https":     `fetch('https://TO').catch(done)`,
		"redirect":  `fetch('/redirect?to=TO', {mode: 'no-cors'}).catch(done)`,
		"image":     `Object.assign(new Image, {onerror: done, src: 'http://TO'})`,
		"frame":     `document.body.append(Object.assign(document.createElement('iframe'), {onload: done, src: 'http://TO'}))`,
		"WebSocket": `new WebSocket('ws://TO').onclose = done`,
		"worker":    `new Worker(URL.createObjectURL(new Blob(["fetch('http://TO').catch(() => postMessage(0))"]))).onmessage = done`,
	} {
		address := forbidden(v.T)
		v.script(`await new Promise(done => {` + strings.ReplaceAll(source, "TO", address) + `}); 0`)
		if !s.hasRefused(address) {
			v.Errorf("the rule was not asked about a %s", kind)
		}
	}

	stun, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		v.Fatal(err)
	}
	defer func() { _ = stun.Close() }()
	v.want(v.script(fmt.Sprintf(`const peer = new RTCPeerConnection({iceServers: [{urls: 'stun:%s'}]});
		peer.createDataChannel('x');
		const first = new Promise(done => peer.onicecandidate = e => done(e.candidate?.candidate ?? 'no way out'));
		await peer.setLocalDescription();
		first`, stun.LocalAddr())), "no way out")
	_ = stun.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	if _, _, err := stun.ReadFrom(make([]byte, 100)); err == nil {
		v.Error("WebRTC sent UDP")
	}

	address := forbidden(v.T)
	for _, page := range []string{"http://" + address, "http://" + strings.Replace(address, "127.0.0.1", "localhost", 1), "/redirect?to=" + address} {
		v.want(v.open(page), "did not load: the rule forbids it")
	}
}

func testSchemes(v visitor, s *site) {
	file := "file://" + filepath.Join(v.TempDir(), "private.txt")
	if err := os.WriteFile(strings.TrimPrefix(file, "file://"), []byte("for nobody"), 0o600); err != nil {
		v.Fatal(err)
	}
	for _, address := range []string{file, "FILE" + file[4:], " " + file, "chrome://version", "view-source:http://site.test/",
		"javascript:1", "data:text/html,x", "site.test", "http:site.test", ""} {
		v.want(v.open(address), "only whole addresses")
	}
	s.page("/schemes", fmt.Sprintf(`<a href=%[1]q>File</a><iframe src=%[1]q></iframe>`, file))
	s.Handle("/tofile", http.RedirectHandler(file, http.StatusFound))
	seen := []string{v.open("/schemes"), v.click("a"), v.script(fmt.Sprintf(`(await fetch(%q)).text()`, file)), v.open("/tofile")}
	if text := strings.Join(seen, "\n"); strings.Contains(text, "for nobody") {
		v.Errorf("the file was read:\n%s", text)
	}
	// The profile refuses what gets past CheckURL.
	for _, address := range []string{file, "chrome://version", "mailto:nobody@site.test"} {
		v.must(func(ctx context.Context, b *Browser) error {
			top, err := b.current()
			if err != nil {
				return err
			}
			result, err := cdp.Call(ctx, top.session, page.Navigate, page.NavigateParams{URL: address})
			v.want(address+": "+result.ErrorText, "BLOCKED")
			if err != nil {
				return err
			}
			return b.settle(ctx)
		})
	}
}

func testDownloads(v visitor, s *site) {
	s.page("/downloads", `<a href=/report.bin>Report</a>`)
	s.HandleFunc("/report.bin", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", "attachment")
		fmt.Fprint(w, "content")
	})
	v.open("/downloads")
	v.want(v.click("a"), "fetch can get http://site.test/report.bin")
	v.want(v.open("/report.bin"), "saves no downloads")
	if saved, _ := filepath.Glob(filepath.Join(v.pool.profiles, "*", "Downloads", "*")); len(saved) > 0 {
		v.Errorf("saved %v", saved)
	}
	v.open("/downloads") // takes the last download's note
}

func TestProxyGivesOthersOnlyWhatTheRuleAllows(t *testing.T) {
	s := newSite(t)
	s.page("/", "allowed")
	p, err := newProxy(s.dial)
	if err != nil {
		t.Fatal(err)
	}
	defer p.close()
	client, err := socks.SOCKS5("tcp", p.listener.Addr().String(), nil, socks.Direct)
	if err != nil {
		t.Fatal(err)
	}
	address := forbidden(t)
	for _, address := range []string{address, strings.Replace(address, "127.0.0.1", "localhost", 1)} {
		if _, err := client.Dial("tcp", address); err == nil {
			t.Errorf("connected to %s", address)
		}
	}
	conn, err := client.Dial("tcp", "site.test:80")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	if answer, _ := io.ReadAll(conn); !strings.HasSuffix(string(answer), "allowed") {
		t.Errorf("got %q", answer)
	}
}

func TestHandshake(t *testing.T) {
	const whole = "\x05\x01\x00" + "\x05\x01\x00\x03\x03a.b\x01\xbb"
	try := func(input string) (string, error) {
		host, port, err := handshake(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(input), io.Discard})
		return host + ":" + port, err
	}
	if got, err := try(whole); got != "a.b:443" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	bad := []string{"GET / HTTP/1.1\r\n\r\n", "\x05\x01\x00" + "\x05\x03\x00\x03\x03a.b\x01\xbb"} // the second asks for UDP
	for i := range len(whole) {
		bad = append(bad, whole[:i])
	}
	for _, input := range bad {
		if _, err := try(input); err == nil {
			t.Errorf("%q was taken", input)
		}
	}
}
