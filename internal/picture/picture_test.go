package picture

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/image/bmp"
)

// clearWebP is one transparent pixel.
const clearWebP = "RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"

func file(tb testing.TB, format string, m image.Image) []byte {
	tb.Helper()
	var b bytes.Buffer
	err := map[string]func(io.Writer, image.Image) error{
		"png": png.Encode, "bmp": bmp.Encode,
		"gif":  func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) },
		"jpeg": func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) },
	}[format](&b, m)
	if err != nil {
		tb.Fatal(err)
	}
	return b.Bytes()
}

// marked is black with a white top left quarter.
func marked(w, h int) image.Image {
	m := image.NewGray(image.Rect(0, 0, w, h))
	draw.Draw(m, image.Rect(0, 0, w/2, h/2), image.White, image.Point{}, draw.Src)
	return m
}

func shrunk(data []byte) ([]byte, string, error) {
	return Shrink(context.Background(), bytes.NewReader(data), int64(len(data)))
}

// seen returns the copy as a provider reads it.
func seen(t *testing.T, data []byte) (m image.Image, format string) {
	t.Helper()
	small, mediaType, err := shrunk(data)
	if err != nil {
		t.Fatal(err)
	}
	m, format, err = image.Decode(bytes.NewReader(small))
	if err != nil || mediaType != "image/"+format || len(small) > maxBytes {
		t.Fatalf("%d bytes of %s as %s: %v", len(small), format, mediaType, err)
	}
	return m, format
}

func gray(m image.Image, x, y int) uint8 { return color.GrayModel.Convert(m.At(x, y)).(color.Gray).Y }

func TestFormatsAndSizes(t *testing.T) {
	for _, c := range []struct {
		from, to           string
		w, h, wantW, wantH int
	}{
		{"gif", "png", 40, 30, 40, 30},
		{"bmp", "png", 40, 30, 40, 30},
		{"png", "png", 1, 1, 28, 28},
		{"jpeg", "jpeg", 300, 2, 300, 28},
		{"png", "png", 3, 16000, 41, 8000},
	} {
		if m, format := seen(t, file(t, c.from, marked(c.w, c.h))); format != c.to || m.Bounds().Size() != image.Pt(c.wantW, c.wantH) {
			t.Errorf("%v: got a %s of %v", c, format, m.Bounds().Size())
		}
	}
	for from, want := range map[image.Point]image.Point{
		{3000, 4000}: {1176, 1568}, {1920, 1080}: {1568, 882}, {1080, 2400}: {720, 1600}, {1080, 10000}: {515, 4771}, {600, 3000}: {600, 3000},
	} {
		if got := fitted(from); got != want {
			t.Errorf("%v becomes %v, want %v", from, got, want)
		}
	}
}

func TestSmallPictureIsKept(t *testing.T) {
	for _, format := range []string{"jpeg", "png"} {
		data := append(file(t, format, marked(64, 48)), "what encoding again would lose"...)
		if got, mediaType, err := shrunk(data); !bytes.Equal(got, data) || mediaType != "image/"+format {
			t.Errorf("%s: got %d bytes of %s, %v", format, len(got), mediaType, err)
		}
	}
}

func TestTransparencyTurnsWhite(t *testing.T) {
	veil := image.NewNRGBA(image.Rect(0, 0, 30, 30))
	veil.SetNRGBA(1, 0, color.NRGBA{A: 128})
	if m, _ := seen(t, file(t, "png", veil)); gray(m, 0, 0) != 255 || gray(m, 1, 0) != 127 {
		t.Errorf("PNG: got %v and %v", m.At(0, 0), m.At(1, 0))
	}
	if m, _ := seen(t, []byte(clearWebP)); gray(m, 13, 13) != 255 {
		t.Errorf("WebP: got %v", m.At(13, 13))
	}
}

func TestScaleAverages(t *testing.T) {
	m := scale(&image.Gray{Pix: []uint8{0, 90, 240, 60, 90, 0}, Stride: 3, Rect: image.Rect(5, 5, 8, 7)}, image.Pt(2, 1))
	if gray(m, 0, 0) != 50 || gray(m, 1, 0) != 110 {
		t.Errorf("got %v", m.Pix)
	}
}

func pngChunk(content string) []byte {
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(content)-4)), content...)
	return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE([]byte(content)))
}

func TestOrientation(t *testing.T) {
	photo, drawing := file(t, "jpeg", marked(64, 32)), file(t, "png", marked(64, 32))
	// Where the stored top left corner belongs, as (right, bottom). 9 is no orientation.
	for o, corner := range map[rune]image.Point{1: {0, 0}, 2: {1, 0}, 3: {1, 1}, 4: {0, 1}, 5: {0, 0}, 6: {1, 0}, 7: {1, 1}, 8: {0, 1}, 9: {0, 0}} {
		big := "MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(o) + "\x00\x00"
		little := "II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00" + string(o) + "\x00\x00\x00"
		want := image.Pt(64, 32)
		if 5 <= o && o <= 8 {
			want = image.Pt(32, 64)
		}
		for _, data := range [][]byte{
			slices.Concat(photo[:2], []byte("\xff\xe1\x00\x04no\xff\xe1\x00\x1e"+exifMark+big), photo[2:]),
			slices.Concat(drawing[:33], pngChunk("eXIf"+little), drawing[33:]),
		} {
			if m, format := seen(t, data); m.Bounds().Size() != want || gray(m, corner.X*(want.X-1), corner.Y*(want.Y-1)) < 200 {
				t.Errorf("orientation %d of a %s is not applied", o, format)
			}
		}
		webp := strings.NewReader(clearWebP + "EXIF\x16\x00\x00\x00" + little)
		if got := (format{exif: exifInWebP}).orientation(webp); o < 9 && got != orientation(o) {
			t.Errorf("orientation %d of a WebP is read as %d", o, got)
		}
	}
}

func TestNoiseBecomesJPEG(t *testing.T) {
	noise := image.NewRGBA(image.Rect(0, 0, 640, 640))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	for i := 3; i < len(noise.Pix); i += 4 {
		noise.Pix[i] = 255
	}
	if _, format := seen(t, file(t, "bmp", noise)); format != "jpeg" {
		t.Errorf("got a %s", format)
	}
}

type readerFunc func([]byte, int64) (int, error)

func (f readerFunc) ReadAt(p []byte, at int64) (int, error) { return f(p, at) }

func TestOtherFilesAreHardlyRead(t *testing.T) {
	for _, start := range []string{"", "%PDF-1.7", "BMW sales, by year and model", "RIFF....WAVEfmt ", "<svg>"} {
		read := 0
		_, _, err := Shrink(t.Context(), readerFunc(func(p []byte, at int64) (int, error) {
			read += len(p)
			return strings.NewReader(start).ReadAt(p, at)
		}), 1<<30)
		if !errors.Is(err, errNotPicture) || read > 32 {
			t.Errorf("%q: got %v after %d bytes", start, err, read)
		}
	}
}

func TestBadPictures(t *testing.T) {
	photo, drawing := file(t, "jpeg", marked(64, 64)), file(t, "png", marked(64, 64))
	declaring := func(size string) []byte {
		return slices.Concat(drawing[:8], pngChunk("IHDR"+size+"\x08\x00\x00\x00\x00"), drawing[33:])
	}
	for _, c := range []struct {
		data []byte
		want string
	}{
		{declaring("\x00\x00\x20\x00\x00\x00\x20\x00"), "too large at 8192×8192"},
		{declaring("\x01\x00\x00\x00\x00\x00\x00\x01"), "too large"},
		{photo[:len(photo)-20], "JPEG picture is damaged"},
		{drawing[:20], "PNG picture is damaged"},
	} {
		if _, _, err := shrunk(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestMangledPicturesFailOrShrinkAlike(t *testing.T) {
	m := marked(20, 20)
	files := [][]byte{file(t, "jpeg", m), file(t, "png", m), file(t, "gif", m), file(t, "bmp", m), []byte(clearWebP)}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 60 {
		data := slices.Clone(files[i%len(files)])
		data[random.IntN(len(data))] ^= 1 << random.IntN(3)
		first, _, err := shrunk(data)
		if second, _, _ := shrunk(data); !bytes.Equal(first, second) {
			t.Fatalf("%q shrinks in two ways", data)
		}
		if err == nil {
			seen(t, data)
		}
	}
}

func TestTwoDecodeAtOnce(t *testing.T) {
	data := file(t, "bmp", marked(300, 300))
	entered, release, results := make(chan struct{}, 8), make(chan struct{}), make(chan error)
	slow := readerFunc(func(p []byte, at int64) (int, error) {
		if at > 0 { // past what the header's reader takes
			entered <- struct{}{}
			<-release
		}
		return bytes.NewReader(data).ReadAt(p, at)
	})
	for range 2 {
		go func() {
			_, _, err := Shrink(t.Context(), slow, int64(len(data)))
			results <- err
		}()
		<-entered
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, _, err := Shrink(ctx, bytes.NewReader(data), int64(len(data))); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a third picture did not wait: %v", err)
	}
	close(release)
	if err := errors.Join(<-results, <-results); err != nil {
		t.Error(err)
	}
}
