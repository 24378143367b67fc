package browser

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/png"
	"math"
	"slices"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/makiuchi-d/gozxing"
	multi "github.com/makiuchi-d/gozxing/multi/qrcode"
	"github.com/makiuchi-d/gozxing/qrcode"
	"github.com/makiuchi-d/gozxing/qrcode/detector"
	"golang.org/x/image/draw"
)

// A screenshot is cropped to these sizes, in CSS pixels.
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
			area, err = el.frame.translate(ctx, area, session)
		}
		if err != nil {
			return nil, err
		}
	}
	// A background tab is not drawn.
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

// minCodeSide is the size in pixels at which a phone scans a code from another screen with ease.
const minCodeSide = 400

// QR returns a PNG of the largest QR code that it sees, and how many it saw. It looks at an element,
// or with no ref at what is in view and then at the whole page.
func (b *Browser) QR(ctx context.Context, ref string) (picture []byte, count int, err error) {
	// A small code is legible only when it is drawn larger.
	for _, attempt := range []struct {
		full  bool
		scale float64
	}{{false, 1}, {false, 2}, {true, 1}} {
		shot, err := b.capture(ctx, ref, attempt.full, attempt.scale)
		if err != nil {
			return nil, 0, err
		}
		screen, err := png.Decode(bytes.NewReader(shot))
		if err != nil {
			return nil, 0, err
		}
		if codes := findCodes(screen); len(codes) > 0 {
			largest := slices.MaxFunc(codes, func(a, b image.Rectangle) int { return a.Dx() - b.Dx() })
			var out bytes.Buffer
			err := png.Encode(&out, crop(screen, largest.Intersect(screen.Bounds())))
			return out.Bytes(), len(codes), err
		}
	}
	return nil, 0, errors.New("no QR code is legible; the page may show one after a click, or a screenshot of its element can be sent")
}

// findCodes returns where the codes are that can be decoded, dark on light or light on dark.
func findCodes(screen image.Image) (codes []image.Rectangle) {
	hints := map[gozxing.DecodeHintType]any{gozxing.DecodeHintType_TRY_HARDER: true}
	light := gozxing.NewLuminanceSourceFromImage(screen)
	for _, source := range []gozxing.LuminanceSource{light, light.Invert()} {
		bitmap, err := gozxing.NewBinaryBitmap(gozxing.NewHybridBinarizer(source))
		if err != nil {
			continue
		}
		// An error only says that nothing was found. Each reader finds codes that the other misses.
		results, _ := multi.NewQRCodeMultiReader().DecodeMultiple(bitmap, hints)
		if len(results) == 0 {
			if result, err := qrcode.NewQRCodeReader().Decode(bitmap, hints); err == nil {
				results = append(results, result)
			}
		}
		for _, result := range results {
			if points := result.GetResultPoints(); len(points) >= 3 {
				codes = append(codes, codeBounds(points[0], points[1], points[2]))
			}
		}
	}
	return codes
}

// codeBounds returns a code's bounds with a margin of one module.
// The centres of its three finder patterns lie 3.5 modules from its edge.
func codeBounds(a, corner, b gozxing.ResultPoint) image.Rectangle {
	xs := []float64{a.GetX(), corner.GetX(), b.GetX(), a.GetX() + b.GetX() - corner.GetX()}
	ys := []float64{a.GetY(), corner.GetY(), b.GetY(), a.GetY() + b.GetY() - corner.GetY()}
	module := (slices.Max(xs) - slices.Min(xs)) / 14 // that of the smallest code
	if finder, ok := corner.(*detector.FinderPattern); ok {
		module = finder.GetEstimatedModuleSize()
	}
	return image.Rect(int(slices.Min(xs)), int(slices.Min(ys)), int(slices.Max(xs)), int(slices.Max(ys))).Inset(-int(math.Ceil(4.5 * module)))
}

// crop enlarges a code, and gives it the margin in its own background colour that scanners need.
func crop(screen image.Image, code image.Rectangle) image.Image {
	size := code.Size().Mul(1 + minCodeSide/code.Dx())
	margin := image.Pt(size.X/6, size.X/6)
	out := image.NewRGBA(image.Rectangle{Max: size.Add(margin.Mul(2))})
	draw.Draw(out, out.Bounds(), image.NewUniform(screen.At(code.Min.X, code.Min.Y)), image.Point{}, draw.Src)
	draw.NearestNeighbor.Scale(out, image.Rectangle{Min: margin, Max: margin.Add(size)}, screen, code, draw.Src, nil)
	return out
}
