// Package picture makes copies of images that a model's provider accepts. Start at Shrink.
package picture

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"
)

const (
	jpegType = "image/jpeg"
	pngType  = "image/png"

	maxBytes = 1 << 20 // of a copy

	// A few bytes can declare any size, and decoding takes memory in proportion.
	maxPixels     = 50 << 20
	maxSourceSide = 1 << 16
)

// errNotPicture says that a file is in none of the formats that Shrink reads.
var errNotPicture = errors.New("not a JPEG, PNG, GIF, WebP or BMP picture")

// decoding is a semaphore that limits how many pictures are in memory at full size.
var decoding = make(chan struct{}, 2)

// Shrink returns an upright, opaque JPEG or PNG of a size that providers accept: the file itself
// if it is one already. The format is detected from the bytes, and the same bytes give the same copy.
// It fails with ctx's error once ctx ends, or with what is wrong with the file.
func Shrink(ctx context.Context, r io.ReaderAt, size int64) (data []byte, mediaType string, err error) {
	defer func() {
		if recover() != nil { // the input is untrusted, and a decoder may panic
			data, mediaType, err = nil, "", errors.New("the picture is damaged: send it again as a JPEG or PNG")
		}
		if err != nil && ctx.Err() != nil {
			err = ctx.Err()
		}
	}()
	file := io.NewSectionReader(contextReader{ctx, r}, 0, size)
	f, err := formatOf(file)
	if err != nil {
		return nil, "", err
	}
	config, err := f.config(fromStart(file))
	if err != nil {
		return nil, "", f.unreadable(err)
	}
	if w, h := config.Width, config.Height; max(w, h) > maxSourceSide || int64(w)*int64(h) > maxPixels {
		return nil, "", fmt.Errorf("the picture is too large at %d×%d pixels: send one of at most 50 megapixels and %d a side", w, h, maxSourceSide)
	}
	select {
	case decoding <- struct{}{}:
		defer func() { <-decoding }()
		return shrink(file, f)
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
}

func shrink(file *io.SectionReader, f format) (data []byte, mediaType string, err error) {
	source, err := f.decode(fromStart(file))
	if err != nil {
		return nil, "", f.unreadable(err)
	}
	if source.Bounds().Empty() {
		return nil, "", f.unreadable(errors.New("it has no pixels"))
	}
	size := source.Bounds().Size()
	turn := f.orientation(file)
	accepted := f.mediaType != "" && file.Size() <= maxBytes && fitted(size) == size && padded(size) == size
	if accepted && turn == upright && opaque(source) {
		if data, err = io.ReadAll(fromStart(file)); err != nil {
			return nil, "", f.unreadable(err)
		}
		return data, f.mediaType, nil
	}
	return encode(pad(turn.apply(scale(source, fitted(size)))), f.mediaType == jpegType)
}

func opaque(m image.Image) bool {
	o, ok := m.(interface{ Opaque() bool })
	return ok && o.Opaque()
}

// encode prefers PNG, which keeps text sharp, for all but photos, and lowers the JPEG quality until the copy fits.
func encode(m image.Image, photo bool) (data []byte, mediaType string, err error) {
	var b bytes.Buffer
	if !photo && png.Encode(&b, m) == nil && b.Len() <= maxBytes {
		return b.Bytes(), pngType, nil
	}
	for quality := 85; quality > 0; quality -= 20 {
		b.Reset()
		if err := jpeg.Encode(&b, m, &jpeg.Options{Quality: quality}); err != nil {
			return nil, "", fmt.Errorf("encode the picture: %w", err)
		}
		if b.Len() <= maxBytes {
			break
		}
	}
	return b.Bytes(), jpegType, nil
}

func fromStart(file *io.SectionReader) io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Size()), 32<<10)
}

// contextReader fails once its context ends, which is the only way to stop a decoder.
type contextReader struct {
	ctx context.Context
	r   io.ReaderAt
}

func (i contextReader) ReadAt(p []byte, at int64) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.ReadAt(p, at)
}

// format is a kind of image file.
type format struct {
	name      string
	mediaType string // empty unless every provider takes the format
	config    func(io.Reader) (image.Config, error)
	decode    func(io.Reader) (image.Image, error)
	exif      func(io.ReaderAt) (at int64) // finds the EXIF data, or returns 0; nil if the format has none
}

// Is reports whether a file that starts with head is in a format that Shrink reads.
func Is(head []byte) bool {
	_, err := formatOf(bytes.NewReader(head))
	return err == nil
}

func formatOf(file io.ReaderAt) (format, error) {
	var start [18]byte
	n, err := file.ReadAt(start[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return format{}, fmt.Errorf("read the picture: %w", err)
	}
	has := func(at int, magic string) bool { return strings.HasPrefix(string(start[min(at, n):n]), magic) }
	switch {
	case has(0, "\xff\xd8\xff"):
		return format{"JPEG", jpegType, jpeg.DecodeConfig, jpeg.Decode, exifInJPEG}, nil
	case has(0, "\x89PNG\r\n\x1a\n"):
		return format{"PNG", pngType, png.DecodeConfig, png.Decode, exifInPNG}, nil
	case has(0, "GIF87a"), has(0, "GIF89a"):
		return format{"GIF", "", gif.DecodeConfig, gif.Decode, nil}, nil
	case has(0, "RIFF") && has(8, "WEBP"):
		return format{"WebP", "", webp.DecodeConfig, webp.Decode, exifInWebP}, nil
	case has(0, "BM") && has(15, "\x00\x00\x00"): // text can begin with BM too, so check the header's length field
		return format{"BMP", "", bmp.DecodeConfig, bmp.Decode, nil}, nil
	}
	return format{}, errNotPicture
}

func (f format) unreadable(cause error) error {
	return fmt.Errorf("the %s picture is damaged or of a kind that cannot be read (%w): send it again as a JPEG or PNG", f.name, cause)
}
