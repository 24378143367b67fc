package browser

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
)

var (
	//go:embed outline.js
	outlineJS string
	//go:embed element.js
	elementJS string
)

// frame is a document: a tab's own, or one within it.
type frame struct {
	tab     *tab
	session *chromedp.Target // a frame from another site has its own
	id      cdp.FrameID
	owner   *element // the iframe, or nil at the top
}

// element is a reference's number or a CSS selector, and the frame to look it up in.
type element struct {
	frame *frame
	name  string
}

// find resolves a reference from the last outline, such as e12, or a CSS selector for the top frame.
func (b *Browser) find(ref string) (*element, error) {
	top, err := b.current()
	if err != nil {
		return nil, err
	}
	number, err := strconv.Atoi(strings.TrimPrefix(strings.Trim(ref, "[] "), "e"))
	if err != nil {
		return &element{top, ref}, nil
	}
	if f := b.refs[number]; f != nil && f.tab == top.tab {
		return &element{f, strconv.Itoa(number)}, nil
	}
	return nil, fmt.Errorf("the page has no element %s now; read it again", ref)
}

// evaluate calls a function of the embedded scripts, in an isolated world that the page's scripts cannot change.
func (f *frame) evaluate(ctx context.Context, byValue bool, function string, args ...any) (*runtime.RemoteObject, error) {
	world, err := cdp.Call(ctx, f.session, page.CreateIsolatedWorld, page.CreateIsolatedWorldParams{FrameID: f.id, WorldName: "magpie"})
	if err != nil {
		return nil, fmt.Errorf("the page has changed; read it again (%w)", err)
	}
	list, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		return nil, err
	}
	result, err := cdp.Call(ctx, f.session, runtime.Evaluate, runtime.EvaluateParams{
		Expression: fmt.Sprintf("(() => {%s\n%s\nreturn %s(...%s)})()", outlineJS, elementJS, function, list),
		ContextID:  world.ExecutionContextID, ReturnByValue: &byValue, AwaitPromise: new(true),
	})
	if err != nil {
		return nil, fmt.Errorf("the page has changed; read it again (%w)", err)
	}
	return result.Result, exceptionError(result.ExceptionDetails)
}

func call[T any](ctx context.Context, f *frame, function string, args ...any) (result T, err error) {
	object, err := f.evaluate(ctx, true, function, args...)
	if err == nil {
		err = json.Unmarshal(object.Value, &result)
	}
	return result, err
}

// exceptionError turns an exception, if there is one, into an error.
func exceptionError(details *runtime.ExceptionDetails) error {
	if details == nil {
		return nil
	}
	if details.Exception == nil {
		return errors.New(details.Text)
	}
	return errors.New(cmp.Or(details.Exception.Description, primitive(details.Exception)))
}

// primitive formats a value that is not an object.
func primitive(object *runtime.RemoteObject) string {
	var text string
	if object.Type == "string" && json.Unmarshal(object.Value, &text) == nil {
		return text
	}
	return cmp.Or(string(object.Value), object.Description, string(object.Type))
}

// frameOf returns the frame that an iframe holds.
func (b *Browser) frameOf(ctx context.Context, iframe *element) (*frame, error) {
	parent := iframe.frame
	object, err := parent.evaluate(ctx, false, "find", iframe.name)
	if err != nil {
		return nil, err
	}
	described, err := cdp.Call(ctx, parent.session, dom.DescribeNode, dom.DescribeNodeParams{ObjectID: object.ObjectID})
	if err != nil {
		return nil, err
	}
	f := &frame{tab: parent.tab, session: parent.session, id: described.Node.FrameID, owner: iframe}
	if described.Node.ContentDocument == nil {
		f.session, err = b.attachFrame(ctx, target.ID(f.id))
	}
	return f, err
}

// attachFrame connects to a frame in another process, for as long as the frame lasts.
func (b *Browser) attachFrame(ctx context.Context, id target.ID) (*chromedp.Target, error) {
	if session, ok := b.remoteFrames.Load(id); ok {
		return session.(*chromedp.Target), nil
	}
	attached, detach := chromedp.NewContext(b.root, chromedp.WithTargetID(id), chromedp.WithRuntimeDisabled(), chromedp.WithDetachOnCancel())
	stopCancel := context.AfterFunc(ctx, detach)
	if err := chromedp.Do(attached); !stopCancel() || err != nil {
		go detach()
		return nil, errors.New("the frame does not answer")
	}
	session := chromedp.FromContext(attached).Target
	b.remoteFrames.Store(id, session)
	gone, _ := chromedp.Detached(attached)
	go func() {
		select {
		case <-gone:
		case <-attached.Done():
		}
		b.remoteFrames.Delete(id)
		detach()
	}()
	return session, nil
}

// box is a rectangle in CSS pixels.
type box struct{ X, Y, Width, Height float64 }

// translate converts a box from a frame's coordinates to those of the outermost frame that belongs to a session.
func (f *frame) translate(ctx context.Context, area box, session *chromedp.Target) (box, error) {
	for ; f.owner != nil && (f.session != session || f.owner.frame.session == session); f = f.owner.frame {
		inside, err := call[box](ctx, f.owner.frame, "inside", f.owner.name)
		if err != nil {
			return box{}, err
		}
		area.X += inside.X
		area.Y += inside.Y
	}
	return area, nil
}

const (
	// maxText bounds an outline and a script's result, in characters.
	maxText   = 500_000
	maxFrames = 20
	// frameTimeout lets the rest of a page be read when a frame, such as an advertisement, hangs.
	frameTimeout = 10 * time.Second
)

// snapshot is what outline.js finds in one document.
type snapshot struct {
	Title, URL string
	Status     int
	Lines      []string
	Frames     map[int]int // by line, the reference of the iframe there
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
		// A page may navigate by itself while it is being read.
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
	found, err := call[snapshot](ctx, f, "outline", b.lastRef, maxText-o.text.Len())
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
	ctx, cancel := context.WithTimeout(ctx, frameTimeout)
	defer cancel()
	f, err := o.browser.frameOf(ctx, iframe)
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
		if cause, ok := b.proxy.failures.Get(parsed.Hostname()); ok {
			failure = cause.Error()
		}
	}
	return fmt.Errorf("%s did not load: %s", address, failure)
}
