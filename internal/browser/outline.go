package browser

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

const (
	// maxText bounds an outline and a script's result, in characters.
	maxText   = 500_000
	maxFrames = 20
	// frameTime keeps a stuck advertisement from hiding the page around it.
	frameTime = 10 * time.Second
)

// reading is what outline.js finds in one document.
type reading struct {
	Title, URL string
	Status     int
	Lines      []string
	Frames     map[int]int // the reference of the iframe that a line stands for
	Refs       []int
	LastRef    int
	Cut        bool
}

// outliner writes the outline of a page and its frames.
type outliner struct {
	browser *Browser
	text    strings.Builder
	frames  int
}

// Outline returns the page's visible text, with a reference on each element that can be acted on.
// An element keeps its reference for as long as it is on the page.
func (b *Browser) Outline(ctx context.Context) (string, error) {
	text, err := b.outline(ctx)
	if err != nil && b.settle(ctx) == nil {
		// A page may move on by itself while it is being read.
		return b.outline(ctx)
	}
	return text, err
}

func (b *Browser) outline(ctx context.Context) (string, error) {
	top, err := b.current()
	if err != nil {
		return "", err
	}
	if err := b.unreachable(ctx, top); err != nil {
		return "", err
	}
	b.refs = map[int]*frame{}
	o := outliner{browser: b}
	err = o.write(ctx, top, "")
	return strings.TrimSpace(o.text.String()), err
}

func (o *outliner) write(ctx context.Context, f *frame, indent string) error {
	b := o.browser
	found, err := call[reading](ctx, f, "outline", b.lastRef, maxText-o.text.Len())
	if err != nil {
		return err
	}
	b.lastRef = found.LastRef
	for _, ref := range found.Refs {
		b.refs[ref] = f
	}
	if f.owner == nil {
		fmt.Fprintf(&o.text, "Title: %s\nURL: %s\n", found.Title, found.URL)
		if found.Status >= 400 {
			fmt.Fprintf(&o.text, "HTTP status: %d\n", found.Status)
		}
		o.text.WriteByte('\n')
	}
	for i, line := range found.Lines {
		o.text.WriteString(indent + line + "\n")
		if ref, ok := found.Frames[i]; ok && !o.writeFrame(ctx, &element{f, strconv.Itoa(ref)}, indent+"  ") {
			o.text.WriteString(indent + "  (this frame was not read)\n")
		}
	}
	if found.Cut {
		o.text.WriteString(indent + "(the rest is too long for an outline; a script can get it)\n")
	}
	return ctx.Err()
}

func (o *outliner) writeFrame(ctx context.Context, iframe *element, indent string) bool {
	o.frames++
	if o.frames > maxFrames {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, frameTime)
	defer cancel()
	f, err := o.browser.enter(ctx, iframe)
	return err == nil && o.write(ctx, f, indent) == nil
}

// unreachable says why the tab shows Chromium's error page, if it does.
func (b *Browser) unreachable(ctx context.Context, top *frame) error {
	tree, err := cdp.Call(ctx, top.session, page.GetFrameTree, cdp.Empty{})
	if err != nil {
		return err
	}
	address := tree.FrameTree.Frame.UnreachableURL
	if address == "" {
		return nil
	}
	b.mu.Lock()
	failure := top.tab.failure
	b.mu.Unlock()
	if parsed, err := url.Parse(address); err == nil && strings.Contains(failure, "SOCKS") {
		if cause := b.proxy.failure(parsed.Hostname()); cause != nil {
			failure = cause.Error()
		}
	}
	return fmt.Errorf("%s did not load: %s", address, failure)
}
