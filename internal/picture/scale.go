package picture

import (
	"image"
	"image/draw"
	"iter"
	"math"
)

const (
	longSide = 1568 // providers scale a larger picture down themselves
	// The short side of a long screenshot stays at legibleSide, as far as maxArea and maxSide allow.
	legibleSide = 720
	maxArea     = longSide * longSide

	// Some providers refuse what is outside these.
	maxSide   = 8000
	minSide   = 28
	maxAspect = 200
)

// fitted returns the size to scale a picture down to.
func fitted(size image.Point) image.Point {
	w, h := float64(size.X), float64(size.Y)
	long, short := max(w, h), min(w, h)
	legible := min(legibleSide/short, math.Sqrt(maxArea/(w*h)), maxSide/long)
	factor := min(1, max(longSide/long, legible))
	return image.Pt(max(1, int(math.Round(w*factor))), max(1, int(math.Round(h*factor))))
}

// padded returns the size to widen a tiny or thin picture to.
func padded(size image.Point) image.Point {
	least := max(minSide, max(size.X, size.Y)/maxAspect+1)
	return image.Pt(max(size.X, least), max(size.Y, least))
}

// pad centres m on a white background of its padded size.
func pad(m *image.RGBA) *image.RGBA {
	size := padded(m.Rect.Size())
	if size == m.Rect.Size() {
		return m
	}
	out := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(out, out.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(out, m.Rect.Add(size.Sub(m.Rect.Size()).Div(2)), m, image.Point{}, draw.Src)
	return out
}

// scale lays source on white and reduces it to size, each pixel the mean of the area that it covers.
// It holds one row at a time, where the kernels of x/image/draw would take 200 MB for a photo.
func scale(source image.Image, size image.Point) *image.RGBA {
	from := source.Bounds()
	out := image.NewRGBA(image.Rectangle{Max: size})
	row := image.NewRGBA(image.Rect(0, 0, from.Dx(), 1))
	sums := make([]uint32, len(row.Pix))
	loaded := -1
	for y := range size.Y {
		clear(sums)
		for at, weight := range covered(y, size.Y, from.Dy()) {
			if at != loaded {
				draw.Draw(row, row.Rect, source, from.Min.Add(image.Pt(0, at)), draw.Src)
				loaded = at
			}
			for i, v := range row.Pix {
				sums[i] += uint32(v) * uint32(weight)
			}
		}
		scaleRow(out.Pix[y*out.Stride:][:out.Stride], sums, uint64(from.Dx())*uint64(from.Dy()))
	}
	return out
}

// scaleRow fills a row of pixels from the sums of the source's columns. Area is the weight of a whole pixel.
func scaleRow(pixels []uint8, sums []uint32, area uint64) {
	for x := range len(pixels) / 4 {
		var total [4]uint64
		for at, weight := range covered(x, len(pixels)/4, len(sums)/4) {
			for c, sum := range sums[4*at:][:4] {
				total[c] += uint64(sum) * uint64(weight)
			}
		}
		white := 255*area - total[3] // what shows through, since colours are multiplied by their alpha
		for c, sum := range total {
			pixels[4*x+c] = uint8(min(255, (sum+white+area/2)/area))
		}
	}
}

// covered yields the source pixels under output pixel i, when a line of from pixels is scaled to one of to pixels.
// Each comes with its weight, which is the length of the overlap. The weights add up to from.
func covered(i, to, from int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		start, end := i*from, (i+1)*from
		for at := start / to; at*to < end; at++ {
			if !yield(at, min(end, (at+1)*to)-max(start, at*to)) {
				return
			}
		}
	}
}
