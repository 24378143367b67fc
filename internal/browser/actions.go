package browser

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"magpie/internal/backoff"
	"magpie/internal/web"
)

// CheckURL refuses anything but an absolute http or https URL.
func CheckURL(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || !web.IsHTTP(parsed) {
		return errors.New("the browser opens only whole addresses that begin with http:// or https://")
	}
	return nil
}

// Open loads a page in the current tab, and closes the others. Outline says if it could not be reached.
func (b *Browser) Open(ctx context.Context, address string) error {
	if err := CheckURL(address); err != nil {
		return err
	}
	top, err := b.current()
	if err != nil {
		return err
	}
	b.mu.Lock()
	for _, t := range b.tabs {
		if t != top.tab {
			go b.closeTab(t)
		}
	}
	b.mu.Unlock()
	result, err := cdp.Call(ctx, top.session, page.Navigate, page.NavigateParams{URL: address})
	switch {
	case err != nil:
		return err
	case result.IsDownload:
		return errors.New("that is a file, and the browser saves no downloads; fetch can get it")
	case result.ErrorText == "net::ERR_ABORTED": // the old page is still there
		return errors.New("the address gave no page to show")
	}
	return b.settle(ctx)
}

// Click clicks an element with the mouse. Like the other actions it takes a reference of the
// last outline or a CSS selector, and waits for the page to settle.
func (b *Browser) Click(ctx context.Context, ref string) error {
	el, err := b.find(ref)
	if err != nil {
		return err
	}
	point, err := call[box](ctx, el.frame, "aim", el.name)
	if err == nil {
		point, err = el.frame.translate(ctx, point, el.frame.session)
	}
	if err != nil {
		return err
	}
	move := input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMouseMoved, X: point.X, Y: point.Y}
	press := move
	press.Type = input.DispatchMouseEventTypeMousePressed
	press.Button = input.MouseButtonLeft
	press.ClickCount = 1
	release := press
	release.Type = input.DispatchMouseEventTypeMouseReleased
	if err := send(ctx, el.frame, input.DispatchMouseEvent, move, press, release); err != nil {
		return err
	}
	return b.settle(ctx)
}

// Type replaces a field's content or chooses a select's option. With submit it then presses Enter.
func (b *Browser) Type(ctx context.Context, ref, text string, submit bool) error {
	el, err := b.find(ref)
	if err != nil {
		return err
	}
	wantsKeys, err := call[bool](ctx, el.frame, "fill", el.name, text)
	switch {
	case err != nil:
		return err
	case wantsKeys && text == "":
		err = press(ctx, el.frame, "Delete", 46, "")
	case wantsKeys:
		err = send(ctx, el.frame, input.InsertText, input.InsertTextParams{Text: text})
	}
	if err == nil && submit {
		err = press(ctx, el.frame, "Enter", 13, "\r")
	}
	if err != nil {
		return err
	}
	return b.settle(ctx)
}

func press(ctx context.Context, f *frame, key string, code int64, text string) error {
	down := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key, Code: key, WindowsVirtualKeyCode: code, Text: text}
	up := down
	up.Type, up.Text = input.DispatchKeyEventTypeKeyUp, ""
	return send(ctx, f, input.DispatchKeyEvent, down, up)
}

// send dispatches input events to a frame. It is no error if they close the frame.
func send[P any](ctx context.Context, f *frame, command cdp.Command[P, cdp.Empty], events ...P) error {
	for _, event := range events {
		if _, err := cdp.Call(ctx, f.session, command, event); errors.Is(err, chromedp.ErrTargetDetached) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Scroll moves the page, or the pane that holds ref, and says what is in view. With no direction it brings ref into view.
func (b *Browser) Scroll(ctx context.Context, ref, direction string) (string, error) {
	if ref == "" && direction == "" {
		direction = "down"
	}
	if !slices.Contains([]string{"", "up", "down", "top", "bottom"}, direction) {
		return "", errors.New("the direction must be up, down, top or bottom")
	}
	el, err := b.find(ref)
	if err != nil {
		return "", err
	}
	position, err := call[string](ctx, el.frame, "scroll", el.name, direction)
	if err != nil {
		return "", err
	}
	return position, b.settle(ctx)
}

// stringifyJS awaits a value and returns it as JSON, with nodes as markup. It cuts the text just past limit.
const stringifyJS = `async function (limit) {
	const value = await this;
	const flat = v => v instanceof Node ? v.outerHTML ?? v.textContent : typeof v === 'bigint' || v instanceof Error ? String(v) :
		v instanceof NodeList || v instanceof HTMLCollection || v instanceof Set || v instanceof Map ? [...v] : v;
	const text = typeof flat(value) === 'string' ? flat(value) : JSON.stringify(value, (_, v) => flat(v)) ?? String(value);
	return text.slice(0, limit + 1);
}`

// Script runs JavaScript in the page as its console would, and returns the value of the last statement.
func (b *Browser) Script(ctx context.Context, source string) (string, error) {
	top, err := b.current()
	if err != nil {
		return "", err
	}
	value, err := run(ctx, top, source)
	if err != nil && strings.HasPrefix(err.Error(), "SyntaxError: Illegal return") { // a top-level return; nothing has run yet
		value, err = run(ctx, top, "(async () => {"+source+"\n})()")
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "navigated or closed"):
		value = "The page was left before the script ended."
	case err != nil:
		return "", fmt.Errorf("the script failed: %w", err)
	case len([]rune(value)) > maxText/2: // a character may count twice in JavaScript
		return "", fmt.Errorf("the script ran, but its result has over %d characters; return less", maxText/2)
	}
	return value, b.settle(ctx)
}

func run(ctx context.Context, f *frame, source string) (string, error) {
	result, err := cdp.Call(ctx, f.session, runtime.Evaluate, runtime.EvaluateParams{
		Expression: source, ReplMode: new(true), AwaitPromise: new(true), UserGesture: new(true)})
	if err == nil {
		err = exceptionError(result.ExceptionDetails)
	}
	if err != nil {
		return "", err
	}
	if result.Result.ObjectID == "" {
		return primitive(result.Result), nil
	}
	described, err := cdp.Call(ctx, f.session, runtime.CallFunctionOn, runtime.CallFunctionOnParams{
		FunctionDeclaration: stringifyJS, ObjectID: result.Result.ObjectID, AwaitPromise: new(true),
		Arguments: []*runtime.CallArgument{{Value: fmt.Append(nil, maxText)}}})
	switch {
	case err != nil:
		return "", err
	case described.ExceptionDetails != nil && result.Result.Subtype != "promise": // it has no JSON
		return result.Result.Description, nil
	}
	return primitive(described.Result), exceptionError(described.ExceptionDetails)
}

const (
	// A page has settled when it has loaded and has made no request for quietTime.
	quietTime = 200 * time.Millisecond
	// Many pages never go quiet or never finish loading. After these times they are read as they are.
	busyTimeout = 3 * time.Second
	loadTimeout = 15 * time.Second
	pollEvery   = 40 * time.Millisecond
)

// settle waits until the page is quiet after an action, even if that led to another page or tab.
func (b *Browser) settle(ctx context.Context) error {
	start := time.Now()
	loaded := start
	for {
		if !backoff.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
		top, err := b.current()
		if err != nil {
			return err
		}
		// This call fails while the page navigates. By the time it returns, the events that the action caused have arrived.
		complete, _ := call[bool](ctx, top, "complete")
		loading, replaced, active := top.tab.state()
		switch {
		case replaced:
			start, loaded = time.Now(), time.Now()
		case loading || !complete:
			loaded = time.Now()
			if time.Since(start) > loadTimeout {
				b.mu.Lock()
				defer b.mu.Unlock()
				b.note("The page is still loading.")
				return nil
			}
		case time.Since(loaded) > busyTimeout, time.Since(loaded) > quietTime && time.Since(active) > quietTime:
			return ctx.Err()
		}
	}
}

// state says whether the tab is loading, whether another is taking its place, and when it last used the network.
func (t *tab) state() (loading, replaced bool, active time.Time) {
	b := t.browser
	b.mu.Lock()
	defer b.mu.Unlock()
	// Ignore old requests: they are streams, or have ended in another process.
	maps.DeleteFunc(t.requests, func(_ network.RequestID, start time.Time) bool { return time.Since(start) > busyTimeout })
	active = t.active
	if len(t.requests) > 0 {
		active = time.Now()
	}
	return t.loading, b.opening > 0 || len(b.tabs) == 0 || b.tabs[len(b.tabs)-1] != t, active
}
