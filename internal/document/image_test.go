package document

import (
	"bytes"
	"image"
	"image/draw"
	"slices"
	"testing"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

func lettering(text string) *image.Gray {
	m := image.NewGray(image.Rect(0, 0, 600, 100))
	draw.Draw(m, m.Rect, image.White, image.Point{}, draw.Src)
	face := must(opentype.NewFace(must(opentype.Parse(goregular.TTF)), &opentype.FaceOptions{Size: 32, DPI: 72}))
	(&font.Drawer{Dst: m, Src: image.Black, Face: face, Dot: fixed.P(20, 60)}).DrawString(text)
	return m
}

func needTesseract(t *testing.T) {
	if _, ok := findOCR(); !ok {
		t.Skip("tesseract is not installed")
	}
}

func TestImageIsShown(t *testing.T) {
	data := pngOf(lettering("A"))
	if doc := must(parsed("file", data, Options{Vision: true})); len(doc.Pictures) != 1 || !bytes.Equal(doc.Pictures[0], data) {
		t.Errorf("got %d pictures and %q", len(doc.Pictures), doc.Text)
	}
}

func TestImageIsRecognizedInTheSandbox(t *testing.T) {
	needSandbox(t)
	needTesseract(t)
	doc := must(Reader{}.Read(t.Context(), fileOf(t, pngOf(lettering("Invoice total 4821"))), "a.png", Options{}))
	wantInOrder(t, doc.Text, "OCR", "eng", "Invoice total 4821")
}

func TestImageWithNothingToReadIt(t *testing.T) {
	t.Setenv("PATH", "")
	wantInOrder(t, textOf(t, pngOf(lettering("A")), Options{}), "not read", "vision", "tesseract-ocr")
}

func TestChooseLanguages(t *testing.T) {
	got := chooseLanguages([]string{"afr", "chi_sim", "chi_sim_vert", "deu", "eng", "equ", "osd", "script/Latin", "spa", "tha"})
	if want := []string{"chi_sim", "eng", "afr", "deu", "spa"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
