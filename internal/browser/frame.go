package browser

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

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

// element is a reference's number or a CSS selector, and the frame in which it holds.
type element struct {
	frame *frame
	name  string
}

// find takes a reference of the last outline, such as e12, or a CSS selector for the top frame.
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

// evaluate calls a function of the embedded scripts, in a world where the page's scripts cannot change it.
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
	return result.Result, thrown(result.ExceptionDetails)
}

func call[T any](ctx context.Context, f *frame, function string, args ...any) (result T, err error) {
	object, err := f.evaluate(ctx, true, function, args...)
	if err == nil {
		err = json.Unmarshal(object.Value, &result)
	}
	return result, err
}

// thrown turns an exception, if there is one, into an error.
func thrown(details *runtime.ExceptionDetails) error {
	if details == nil {
		return nil
	}
	if details.Exception == nil {
		return errors.New(details.Text)
	}
	return errors.New(cmp.Or(details.Exception.Description, plain(details.Exception)))
}

// plain writes a value that is not an object.
func plain(object *runtime.RemoteObject) string {
	var text string
	if object.Type == "string" && json.Unmarshal(object.Value, &text) == nil {
		return text
	}
	return cmp.Or(string(object.Value), object.Description, string(object.Type))
}

// enter returns the frame that an iframe holds.
func (b *Browser) enter(ctx context.Context, iframe *element) (*frame, error) {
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
	if session, ok := b.remote.Load(id); ok {
		return session.(*chromedp.Target), nil
	}
	attached, detach := chromedp.NewContext(b.root, chromedp.WithTargetID(id), chromedp.WithRuntimeDisabled(), chromedp.WithDetachOnCancel())
	spare := context.AfterFunc(ctx, detach)
	if err := chromedp.Do(attached); !spare() || err != nil {
		go detach()
		return nil, errors.New("the frame does not answer")
	}
	session := chromedp.FromContext(attached).Target
	b.remote.Store(id, session)
	gone, _ := chromedp.Detached(attached)
	go func() {
		select {
		case <-gone:
		case <-attached.Done():
		}
		b.remote.Delete(id)
		detach()
	}()
	return session, nil
}

// box is a rectangle in CSS pixels.
type box struct{ X, Y, Width, Height float64 }

// lift moves a box from a frame's view into that of the outermost frame that lies within a session.
func (f *frame) lift(ctx context.Context, area box, session *chromedp.Target) (box, error) {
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
