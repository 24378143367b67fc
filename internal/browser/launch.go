package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"magpie/internal/charset"
	"magpie/internal/web"
)

const (
	startTime = time.Minute
	closeTime = 10 * time.Second
)

// Find returns the path of Chromium, or an error that says how to get it.
func Find() (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no Chromium on PATH; the owner can install it (on Debian: apt install chromium), and until then fetch reads pages")
}

// flags are Chromium's switches, apart from the profile and the proxy. chromedp adds the pipe, and
// --no-sandbox for root alone. It also has Linux kill Chromium with the daemon; elsewhere the
// pipe's end does that.
const flags = `
	headless disable-gpu mute-audio hide-scrollbars window-size=1280,900 disable-dev-shm-usage
	no-first-run no-default-browser-check password-store=basic use-mock-keychain disk-cache-size=33554432
	disable-extensions disable-default-apps disable-component-extensions-with-background-pages
	disable-background-networking disable-component-update disable-sync disable-breakpad
	disable-domain-reliability disable-client-side-phishing-detection
	disable-background-timer-throttling disable-renderer-backgrounding disable-backgrounding-occluded-windows
	disable-hang-monitor disable-auto-reload disable-prompt-on-repost deny-permission-prompts
	disable-features=Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,HttpsUpgrades,BackForwardCache,Prerender2,WebRtcHideLocalIpsWithMdns,WebUIOmniboxPopup,WebUIOmniboxAimPopup
	restore-last-session
	proxy-bypass-list=<-loopback> disable-quic
	webrtc-ip-handling-policy=disable_non_proxied_udp force-webrtc-ip-handling-policy=disable_non_proxied_udp`

// preferences start a profile. The list closes what no proxy sees: local files, Chromium's own pages,
// and the schemes for which it starts another program without asking.
const preferences = `{"policy": {"url_blocklist":
	["file:*", "chrome:*", "devtools:*", "view-source:*", "mailto:*", "news:*", "snews:*"]}}`

func options(path, profile, proxy string) []chromedp.ExecAllocatorOption {
	opts := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.UserDataDir(profile), chromedp.ProxyServer("socks5://" + proxy),
		// Chromium itself looks up no name, not even to prefetch it.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.NoInheritEnv, chromedp.Env("HOME=" + profile),
	}
	for _, name := range []string{"PATH", "LANG", "TZ", "SystemRoot"} {
		if value, ok := os.LookupEnv(name); ok {
			opts = append(opts, chromedp.Env(name+"="+value))
		}
	}
	for flag := range strings.FieldsSeq(flags) {
		if name, value, ok := strings.Cut(flag, "="); ok {
			opts = append(opts, chromedp.Flag(name, value))
		} else {
			opts = append(opts, chromedp.Flag(name, true))
		}
	}
	return opts
}

// prepare makes a profile ready. Without its Sessions, restore-last-session keeps the cookies that
// have no expiry and reopens no tab. A lock left by a kill would bar a container with a new host name.
func prepare(profile string) error {
	user := filepath.Join(profile, "Default")
	err := errors.Join(os.MkdirAll(user, 0o700),
		os.RemoveAll(filepath.Join(user, "Sessions")),
		os.RemoveAll(filepath.Join(user, "Sessions_Encrypted")),
		os.RemoveAll(filepath.Join(profile, "SingletonLock")))
	file := filepath.Join(user, "Preferences")
	if saved, _ := os.ReadFile(file); err == nil && !strings.Contains(string(saved), "url_blocklist") {
		err = os.WriteFile(file, []byte(preferences), 0o600)
	}
	return err
}

// launch starts a browser, which outlives ctx.
func launch(ctx context.Context, profile string, dial web.Dial) (*Browser, error) {
	path, err := Find()
	if err != nil {
		return nil, err
	}
	if profile, err = filepath.Abs(profile); err == nil {
		err = prepare(profile)
	}
	if err != nil {
		return nil, fmt.Errorf("preparing the browser's profile: %w", err)
	}
	proxy, err := newProxy(dial)
	if err != nil {
		return nil, fmt.Errorf("starting the browser's proxy: %w", err)
	}
	b := &Browser{proxy: proxy}
	first := newTab(b)
	process, kill := chromedp.NewExecAllocator(context.Background(), options(path, profile, proxy.listener.Addr().String())...)
	// chromedp logs only events and sessions that it does not know, and they may hold a page's content.
	b.root, _ = chromedp.NewContext(process, chromedp.WithRuntimeDisabled(), chromedp.WithListener(first.hear),
		chromedp.WithLogf(func(string, ...any) {}))
	b.kill = kill
	b.usable, b.abandon = context.WithCancel(b.root)

	ctx, cancel := context.WithTimeoutCause(ctx, startTime, fmt.Errorf("the browser did not start within %v; try again", startTime))
	defer cancel()
	spare := context.AfterFunc(ctx, kill)
	err = b.begin(ctx, first)
	if spare() && err == nil {
		return b, nil
	}
	kill()
	proxy.close()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case strings.Contains(err.Error(), "sandbox"):
		return nil, errors.New("the browser cannot set up its own sandbox here; the owner must allow unprivileged user namespaces (in Docker, by a seccomp profile)")
	}
	return nil, fmt.Errorf("the browser did not start: %s", charset.Head(err.Error(), 1000))
}

func (b *Browser) begin(ctx context.Context, first *tab) error {
	if err := chromedp.Do(b.root); err != nil {
		return err
	}
	first.connect(b.root)
	if err := first.refuseUploads(ctx); err != nil {
		return err
	}
	b.session = chromedp.FromContext(b.root).Browser
	b.tabs = []*tab{first}
	_, err := cdp.Call(ctx, b.session, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorDeny, EventsEnabled: new(true)})
	if err != nil {
		return err
	}
	if err := chromedp.ListenBrowser(b.root, b.hear); err != nil {
		return err
	}
	return b.holdNewTabs(ctx, true)
}

// close asks Chromium to leave, so that it writes its cookies down, and kills it if it does not.
func (b *Browser) close() {
	b.abandon()
	ctx, cancel := context.WithTimeout(b.root, closeTime)
	defer cancel()
	if chromedp.Cancel(ctx) != nil {
		// The pipe may close before the answer comes, while Chromium is still writing.
		_ = chromedp.WaitClosed(ctx)
	}
	b.kill()
	b.proxy.close()
}
