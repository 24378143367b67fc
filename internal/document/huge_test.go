// The race detector makes these ten times slower, and a parser has one goroutine.

//go:build !race

package document

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"slices"
	"testing"
)

// hugeJPEG returns a JPEG of 24 megapixels and about 9 MB. It repeats one strip
// between restart markers, which is much quicker than encoding it all.
func hugeJPEG() []byte {
	strip := image.NewYCbCr(image.Rect(0, 0, 6000, 16), image.YCbCrSubsampleRatio420)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range strip.Y {
		strip.Y[i] = uint8(64 + random.IntN(120))
	}
	var encoded bytes.Buffer
	check(jpeg.Encode(&encoded, strip, nil))
	data := encoded.Bytes()
	binary.BigEndian.PutUint16(data[bytes.Index(data, []byte("\xff\xc0"))+5:], 4000)
	start := bytes.Index(data, []byte("\xff\xda"))
	out := slices.Concat(data[:start], []byte("\xff\xdd\x00\x04\x01\x77"), data[start:start+14]) // 375 blocks a strip
	for i := range 4000 / 16 {
		out = append(append(out, data[start+14:len(data)-2]...), 0xff, 0xd0+byte(i%8))
	}
	out[len(out)-1] = 0xd9
	return out
}

func TestScanPNGIsReallyAHugeJPEG(t *testing.T) {
	data := hugeJPEG()
	shown := must(parsed("scan.png", data, Options{Vision: true})).Pictures[0]
	if size := must(jpeg.DecodeConfig(bytes.NewReader(shown))); len(data) < 9e6 || len(shown) > 1<<20 || size.Width != 1568 || size.Height != 1045 {
		t.Errorf("%d bytes became %d, of %d×%d", len(data), len(shown), size.Width, size.Height)
	}
}

func TestGzipBomb(t *testing.T) {
	_, err := parsed("file", bytes.Repeat(gzipOf(make([]byte, 1<<20)), 10_000), Options{})
	wantError(t, err, "unpacks to more than 100 MB")
}

func BenchmarkShrink24Megapixels(b *testing.B) {
	data := hugeJPEG()
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		must(shrink(data))
	}
}
