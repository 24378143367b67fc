package picture

import (
	"bytes"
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
	case has(0, "BM") && has(15, "\x00\x00\x00"): // text can begin with BM too, but not go on with a header's length
		return format{"BMP", "", bmp.DecodeConfig, bmp.Decode, nil}, nil
	}
	return format{}, errNotPicture
}

func (f format) unreadable(cause error) error {
	return fmt.Errorf("the %s picture is damaged or of a kind that cannot be read (%w): send it again as a JPEG or PNG", f.name, cause)
}
