//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	. "magpie/e2e/rig"
	chromium "magpie/internal/browser"
)

// tab is a page in Chromium, used as a person uses it. Whatever it prints to its console fails the test.
type tab struct {
	t         *testing.T
	ctx       context.Context
	downloads string
	saved     chan string
}

func newTab(t *testing.T) *tab {
	path, err := chromium.Find()
	if err != nil {
		t.Skip("these pages are tested in Chromium, which is not on PATH")
	}
	p := &tab{t: t, downloads: t.TempDir(), saved: make(chan string, 8)}
	process, kill := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.NoSandbox, chromedp.Flag("accept-lang", "en-US"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	p.ctx, _ = chromedp.NewContext(process, chromedp.WithLogf(func(string, ...any) {}))
	messages, heard := chromedp.Console(p.ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			// A refused sign-in and a daemon that is down are part of the scenario.
			expected := message.Source == "network" && regexp.MustCompile(` 401 |net::ERR_`).MatchString(message.Text)
			if err == nil && !expected && message.Type != "debug" {
				t.Errorf("the page's console has %v (%s)", message, message.URL)
			}
		}
	}()
	t.Cleanup(func() {
		kill()
		<-heard
	})
	p.do(chromedp.EmulateViewport(1200, 760))
	_, err = chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: "allowAndName", DownloadPath: p.downloads, EventsEnabled: new(true)})
	p.must(err)
	p.must(chromedp.ListenBrowser(p.ctx, func(event any) {
		if download, ok := event.(*browser.EventDownloadProgress); ok && download.State == "completed" {
			p.saved <- download.GUID
		}
	}))
	return p
}

func (p *tab) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, Patience)
	defer cancel()
	p.must(chromedp.Do(ctx, steps...))
}

func (p *tab) run(script string) {
	p.t.Helper()
	p.do(chromedp.Evaluate[chromedp.Void]("{" + script + "}"))
}

// await waits until an expression is truthy. Until then it may throw.
func (p *tab) await(expression string) {
	p.t.Helper()
	if !Eventually(Patience, func() bool {
		holds, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("!!("+expression+")"))
		return holds
	}) {
		p.t.Fatalf("waited in vain for %s; the page shows:\n%s", expression, p.text("body"))
	}
}

func quoted(text string) string {
	literal, _ := json.Marshal(text)
	return string(literal)
}

func (p *tab) text(selector string) string {
	text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.querySelector("+quoted(selector)+").innerText"))
	return text
}

func (p *tab) shows(selector, text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && e.innerText.includes(%s))", quoted(selector), quoted(text)))
}

// open goes to a page, and waits until the last one has gone.
func (p *tab) open(page string) {
	p.t.Helper()
	p.run(fmt.Sprintf("window.moved = location.hash == %[1]s; addEventListener('hashchange', () => window.moved = true, {once: true}); location.hash = %[1]s", quoted("#/"+page)))
	p.await("moved")
}

// press focuses the control whose name begins with the label, and presses Enter: all must work by keyboard.
// A page that is drawn anew between the two takes the focus away, and then it is done again.
func (p *tab) press(within, label string) {
	p.t.Helper()
	pressed := Eventually(Patience, func() bool {
		p.await(fmt.Sprintf(`[...document.querySelectorAll(%s)].some(e =>
			!e.ariaDisabled && (e.ariaLabel ?? e.innerText).startsWith(%s) && (e.focus(), e == document.activeElement))`,
			quoted(within+" :is(a, button, summary)"), quoted(label)))
		p.run("window.missed = true; addEventListener('click', () => window.missed = false, {once: true, capture: true})")
		p.enter()
		missed, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("window.missed === true")) // it fails only if the press has loaded another page
		return !missed
	})
	if !pressed {
		p.t.Fatalf("Enter does not press %s", label)
	}
}

// confirm presses a control that asks first, and agrees.
func (p *tab) confirm(within, label string) {
	p.t.Helper()
	p.press(within, label)
	p.press("dialog", label)
}

// enter is one event, as from a real key: a page that prevents its default gets no new line.
func (p *tab) enter() {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", WindowsVirtualKeyCode: 13})
	p.must(err)
}

// write types into a field, once the last message has gone.
func (p *tab) write(selector, keys string) {
	p.t.Helper()
	p.await(fmt.Sprintf("(e => (e.focus(), e == document.activeElement))(document.querySelector(%s)) && !document.querySelector('.composer .primary[aria-disabled]')", quoted(selector)))
	text, enter := strings.CutSuffix(keys, "\r")
	p.run("document.execCommand('insertText', false, " + quoted(text) + ")")
	if enter {
		p.enter()
	}
}

func (p *tab) upload(path string) {
	p.t.Helper()
	p.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{path}))
}

// downloaded waits for the next file that the browser saves, and returns its content.
func (p *tab) downloaded() string {
	p.t.Helper()
	select {
	case name := <-p.saved:
		return read(p.t, filepath.Join(p.downloads, name))
	case <-time.After(Patience):
		p.t.Fatal("nothing was downloaded")
		return ""
	}
}

// choose picks the option that has a value.
func (p *tab) choose(value string) {
	p.t.Helper()
	p.await(fmt.Sprintf("(option => (option.selected = true, option.parentNode.dispatchEvent(new Event('change'))))(document.querySelector(%s))",
		quoted("option[value='"+value+"']")))
}

// flaws lists what scrolls sideways or sticks out, the controls that have no name, and whether hostile has run.
const flaws = `[
	...[...document.querySelectorAll('html, main, dialog, .scroll, .card, .side')].filter(e => e.scrollWidth > e.clientWidth + 1),
	...[...document.querySelectorAll('a, button, input, select, textarea')].filter(e =>
		e.checkVisibility() && !e.ariaLabel && !e.labels?.length && !(e.matches('a, button') && e.textContent.trim())),
].map(e => e.outerHTML.slice(0, 200)).concat(window.ran ? 'a hostile script ran' : []).join('\n')`

// look checks the page on a phone and on a desk. If MAGPIE_TEST_SCREENSHOTS names a folder, pictures go there.
func (p *tab) look(name string) {
	p.t.Helper()
	folder := os.Getenv("MAGPIE_TEST_SCREENSHOTS")
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 375}, {"dark", "dark", 1200}, {"light", "light", 1200}} {
		if folder == "" && view.scheme == "dark" {
			continue
		}
		p.do(chromedp.EmulateViewport(view.width, 760))
		found, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](flaws))
		if p.must(err); found != "" {
			p.t.Errorf("%s at %d px: %s", name, view.width, found)
		}
		if folder != "" {
			_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia,
				emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}})
			p.must(err)
			picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
			p.must(err)
			p.must(os.WriteFile(filepath.Join(folder, name+"."+view.name+".png"), picture, 0o600))
		}
	}
}
