package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"magpie/internal/charset"
	"magpie/internal/web"
)

const (
	startTimeout = time.Minute
	closeTimeout = 10 * time.Second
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

// preferences are those of a new profile. The list blocks what bypasses the proxy: local files, Chromium's
// own pages, and the schemes for which it starts another program without asking.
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

// prepare gets a profile ready. It deletes the saved sessions, so that restore-last-session keeps session cookies but
// reopens no tab. It also deletes a killed browser's lock, which Chromium would respect if the host name has changed.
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
	b.root, _ = chromedp.NewContext(process, chromedp.WithRuntimeDisabled(), chromedp.WithListener(first.handleEvent),
		chromedp.WithLogf(func(string, ...any) {}))
	b.kill = kill
	b.alive, b.markBroken = context.WithCancel(b.root)

	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the browser did not start within %v; try again", startTimeout))
	defer cancel()
	stopCancel := context.AfterFunc(ctx, kill)
	err = b.setUp(ctx, first)
	if stopCancel() && err == nil {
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

func (b *Browser) setUp(ctx context.Context, first *tab) error {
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
	if err := chromedp.ListenBrowser(b.root, b.handleEvent); err != nil {
		return err
	}
	return b.pauseNewTabs(ctx, true)
}

// close asks Chromium to exit, so that it saves its cookies, and kills it if it does not.
func (b *Browser) close() {
	b.markBroken()
	ctx, cancel := context.WithTimeout(b.root, closeTimeout)
	defer cancel()
	if chromedp.Cancel(ctx) != nil {
		// The pipe may close before the answer comes, while Chromium is still writing.
		_ = chromedp.WaitClosed(ctx)
	}
	b.kill()
	b.proxy.close()
}

const (
	maxTabs       = 5
	maxNotes      = 10
	maxNote       = 2000
	attachTimeout = 20 * time.Second
)

// Browser is one Chromium. Its actions work on the newest of its tabs.
type Browser struct {
	root       context.Context // chromedp's, which ends with the process
	kill       func()
	alive      context.Context // ends when the browser has to be replaced
	markBroken func()
	session    *chromedp.Browser
	proxy      *proxy

	// Only the running action uses these.
	refs    map[int]*frame // where each element of the last outline is
	lastRef int            // no number is used twice, so an old reference never means another element

	remoteFrames sync.Map // the sessions of frames in other processes, by target.ID

	mu      sync.Mutex
	tabs    []*tab
	opening int // tabs that are not yet attached
	notes   []string
}

// tab follows what a page is doing. Browser.mu guards the fields after session.
type tab struct {
	browser *Browser

	session  *chromedp.Target
	loading  bool
	requests map[network.RequestID]time.Time // those in flight, with their start times
	active   time.Time                       // when one last began or ended
	failure  string                          // why the last page did not load
}

func newTab(b *Browser) *tab {
	return &tab{browser: b, requests: map[network.RequestID]time.Time{}}
}

// connect stores the session of a chromedp context, which must be attached already.
func (t *tab) connect(ctx context.Context) {
	t.browser.mu.Lock()
	defer t.browser.mu.Unlock()
	t.session = chromedp.FromContext(ctx).Target
}

func (t *tab) refuseUploads(ctx context.Context) error {
	_, err := cdp.Call(ctx, t.session, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true, Cancel: new(true)})
	return err
}

// pauseNewTabs pauses new tabs before they load. Turning it off resumes those that are paused.
func (b *Browser) pauseNewTabs(ctx context.Context, on bool) error {
	params := target.SetAutoAttachParams{AutoAttach: on, WaitForDebuggerOnStart: on, Flatten: new(true)}
	if on {
		params.Filter = target.Filter{{Type: "page"}}
	}
	_, err := cdp.Call(ctx, b.session, target.SetAutoAttach, params)
	return err
}

// attach connects to a new tab, and then lets it load.
//
// A dialog can be answered only if the Page domain was on when it opened. chromedp turns that on
// after commands that need the page to run, so it is done here, as soon as there is a session.
func (t *tab) attach(ctx context.Context) error {
	attached := make(chan error, 1)
	go func() { attached <- chromedp.Do(ctx) }()
	for _, err := chromedp.Detached(ctx); err != nil; _, err = chromedp.Detached(ctx) {
		select {
		case err := <-attached:
			attached <- err
			if err != nil {
				return err
			}
		case <-time.After(time.Millisecond):
		}
	}
	t.connect(ctx)
	short, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	// The command takes effect at once, but its answer may wait for the page. chromedp.Do reports any real failure.
	_, _ = cdp.Call(short, t.session, page.Enable, page.EnableParams{})
	b := t.browser
	resumed := errors.Join(b.pauseNewTabs(b.root, false), b.pauseNewTabs(b.root, true))
	// A tab that shares its opener's process is paused there too.
	_, err := cdp.Call(ctx, t.session, runtime.RunIfWaitingForDebugger, cdp.Empty{})
	if err := errors.Join(resumed, err, <-attached); err != nil {
		return err
	}
	return t.refuseUploads(ctx)
}

func (t *tab) acceptDialog(text string) {
	ctx, cancel := context.WithTimeout(t.browser.root, attachTimeout)
	defer cancel()
	// It fails only if the dialog is already gone.
	_, _ = cdp.Call(ctx, t.session, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true, PromptText: text})
}

// handleEvent receives a tab's events. It must not block.
func (t *tab) handleEvent(event any) {
	b := t.browser
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.session == nil {
		return
	}
	top := cdp.FrameID(t.session.TargetID)
	switch event := event.(type) {
	case *page.EventJavascriptDialogOpening:
		b.note(fmt.Sprintf("A dialog (%s) was accepted: %q", event.Type, event.Message))
		go t.acceptDialog(event.DefaultPrompt)
	case *page.EventFileChooserOpened:
		b.note("The page asked for a file, and the browser cannot upload one.")
	case *page.EventFrameStartedLoading:
		t.loading = t.loading || event.FrameID == top
	case *page.EventFrameStoppedLoading:
		t.loading = t.loading && event.FrameID != top
	case *page.EventFrameNavigated:
		if event.Frame.ID == top {
			clear(t.requests)
		}
	case *network.EventRequestWillBeSent:
		t.active = time.Now()
		t.requests[event.RequestID] = t.active
	case *network.EventLoadingFinished:
		t.active = time.Now()
		delete(t.requests, event.RequestID)
	case *network.EventLoadingFailed:
		t.active = time.Now()
		delete(t.requests, event.RequestID)
		if event.Type == network.ResourceTypeDocument && !event.Canceled {
			t.failure = event.ErrorText
		}
	case *inspector.EventTargetCrashed:
		b.markBroken()
	}
}

// handleEvent receives the browser's events. It must not block.
func (b *Browser) handleEvent(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch event := event.(type) {
	case *target.EventTargetCreated:
		// Parts of Chromium's own window are pages too, but they have no opener.
		if info := event.TargetInfo; info.Type == "page" && info.OpenerID != "" {
			b.opening++
			go b.trackTab(info.TargetID)
		}
	case *target.EventTargetDestroyed:
		b.tabs = slices.DeleteFunc(b.tabs, func(t *tab) bool { return t.session.TargetID == event.TargetID })
		if len(b.tabs)+b.opening == 0 {
			b.markBroken()
		}
	case *browser.EventDownloadWillBegin:
		b.note(fmt.Sprintf("The browser saves no downloads; fetch can get %s", event.URL))
	}
}

// trackTab makes a tab that a page has opened the current one, or closes it if it does not answer.
func (b *Browser) trackTab(id target.ID) {
	t := newTab(b)
	ctx, closeTab := chromedp.NewContext(b.root, chromedp.WithTargetID(id), chromedp.WithRuntimeDisabled(), chromedp.WithListener(t.handleEvent))
	timer := time.AfterFunc(attachTimeout, closeTab)
	err := t.attach(ctx)
	inTime := timer.Stop()
	gone, _ := chromedp.Detached(ctx)

	b.mu.Lock()
	b.opening--
	if !inTime {
		b.note("The page opened a tab that did not answer, and it was closed.")
	}
	if err == nil && inTime {
		b.tabs = append(b.tabs, t)
		b.note("A new tab opened and is now the current one; the script window.close() goes back.")
	}
	if len(b.tabs) > maxTabs {
		go b.closeTab(b.tabs[0])
	}
	b.mu.Unlock()

	if err == nil {
		select {
		case <-gone:
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	b.tabs = slices.DeleteFunc(b.tabs, func(other *tab) bool { return other == t })
	b.mu.Unlock()
	closeTab()
}

func (b *Browser) closeTab(t *tab) {
	// It fails only if the tab is already gone.
	_, _ = cdp.Call(b.root, b.session, target.CloseTarget, target.CloseTargetParams{TargetID: t.session.TargetID})
}

// current returns the top frame of the newest tab.
func (b *Browser) current() (*frame, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.tabs) == 0 {
		return nil, errNoPage
	}
	t := b.tabs[len(b.tabs)-1]
	return &frame{tab: t, session: t.session, id: cdp.FrameID(t.session.TargetID)}, nil
}

// note records something for Notes. The caller holds b.mu.
// A long note is replaced rather than cut, since half of a secret could not be masked.
func (b *Browser) note(text string) {
	if len(text) > maxNote {
		text = "The page showed a dialog or began a download, too long to quote."
	}
	if len(b.notes) < maxNotes && !slices.Contains(b.notes, text) {
		b.notes = append(b.notes, text)
	}
}

// Notes returns what has happened beside the page since it was last called: dialogs, tabs and downloads.
func (b *Browser) Notes() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	notes := b.notes
	b.notes = nil
	return notes
}
