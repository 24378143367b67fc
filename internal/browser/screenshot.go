package browser

import (
	"context"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

// A picture ends at these sizes, in CSS pixels.
const (
	maxWidth  = 2000
	maxHeight = 8000
)

// Screenshot returns a PNG of an element. With no ref it shows what is in view, or with full the whole page.
func (b *Browser) Screenshot(ctx context.Context, ref string, full bool) ([]byte, error) {
	return b.capture(ctx, ref, full, 1)
}

func (b *Browser) capture(ctx context.Context, ref string, full bool, scale float64) ([]byte, error) {
	el, err := b.find(ref)
	if err != nil {
		return nil, err
	}
	session := el.frame.tab.session
	var area box
	if ref != "" {
		if area, err = call[box](ctx, el.frame, "reveal", el.name); err == nil {
			area, err = el.frame.lift(ctx, area, session)
		}
		if err != nil {
			return nil, err
		}
	}
	// A tab in the back is not drawn.
	if _, err := cdp.Call(ctx, session, page.BringToFront, cdp.Empty{}); err != nil {
		return nil, err
	}
	layout, err := cdp.Call(ctx, session, page.GetLayoutMetrics, cdp.Empty{})
	if err != nil {
		return nil, err
	}
	view := layout.CSSVisualViewport
	switch {
	case ref == "" && full:
		area = box{-view.PageX, -view.PageY, layout.CSSContentSize.Width, layout.CSSContentSize.Height}
	case ref == "":
		area = box{0, 0, view.ClientWidth, view.ClientHeight}
	}
	beyond := area.X < 0 || area.Y < 0 || area.X+area.Width > view.ClientWidth || area.Y+area.Height > view.ClientHeight
	shot, err := cdp.Call(ctx, session, page.CaptureScreenshot, page.CaptureScreenshotParams{
		Format: page.CaptureScreenshotFormatPng, CaptureBeyondViewport: &beyond,
		Clip: &page.Viewport{X: area.X + view.PageX, Y: area.Y + view.PageY, Scale: scale,
			Width: min(max(area.Width, 1), maxWidth), Height: min(max(area.Height, 1), maxHeight/scale/scale)},
	})
	return shot.Data, err
}
