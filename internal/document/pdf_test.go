package document

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klippa-app/go-pdfium"
	"github.com/tetratelabs/wazero"
)

const drawing = "10 10 50 50 re f"

func typed(text string) string { return "BT /F 12 Tf 20 50 Td (" + text + ") Tj ET\n" }

func scanned(text string) string {
	return fmt.Sprintf("q 600 0 0 100 0 0 cm BI /W 600 /H 100 /BPC 8 /CS /G /F /AHx ID %x> EI Q\n", lettering(text).Pix)
}

// interpreter is shared, since starting an engine is most of a test's time.
var interpreter = sync.OnceValue(func() pdfium.Pdfium {
	_, lib, err := startPDFium(wazero.NewRuntimeConfigInterpreter())
	check(err)
	return lib
})

func pagesOf(data []byte, opts Options) (Document, error) {
	return engine{lib: interpreter()}.readPages(data, must(parsePages(opts.Pages)), opts.Vision)
}

// skipUnderRace spares the minutes that the race detector adds to compiling and drawing.
func skipUnderRace(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("too slow under the race detector")
	}
}

func TestPDF(t *testing.T) {
	data := pdfOf("", typed("First"), "BT /C 12 Tf 20 50 Td <53174EAC> Tj ET", "", typed("Last"))
	const want = "[A PDF. Pages: 4.]\n\n--- Page 1 ---\nFirst\n\n--- Page 2 ---\n北京\n\n--- Page 3 ---\n\n\n--- Page 4 ---\nLast\n"
	if got := must(pagesOf(data, Options{})).Text; got != want {
		t.Errorf("got %q", got)
	}
	text := must(pagesOf(data, Options{Pages: "2-3"})).Text
	wantInOrder(t, text, "Page 2", "北京", "Page 3")
	wantNone(t, text, "First", "Last")

	_, err := pagesOf(data, Options{Pages: "5-"})
	wantError(t, err, "ends at page 4")
	_, err = pagesOf(data[:len(data)/3], Options{})
	wantError(t, err, "PDF is damaged")
	key := strings.Repeat("ab", 32)
	_, err = pagesOf(pdfOf("/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<"+key+">/U<"+key+">>>", typed("Secret")), Options{})
	wantError(t, err, "password")
}

func TestInterpreterGivesUpOnLongFilesAndScans(t *testing.T) {
	long := pdfOf("", slices.Repeat([]string{typed("x")}, maxInterpretedPages+1)...)
	for _, c := range []struct {
		data  []byte
		pages string
		want  error
	}{{long, "", errTooSlow}, {long, "3", nil}, {pdfOf("", drawing), "", errTooSlow}} {
		if _, err := (engine{interpreter(), true}).readPages(c.data, must(parsePages(c.pages)), true); !errors.Is(err, c.want) {
			t.Errorf("pages %q: got %v, want %v", c.pages, err, c.want)
		}
	}
}

func TestScanIsRecognizedInTheSandbox(t *testing.T) {
	skipUnderRace(t)
	needSandbox(t)
	needTesseract(t)
	doc := must(Reader{}.Read(t.Context(), fileOf(t, pdfOf("", typed("Hello"), scanned("Invoice total 4821"))), "a.pdf", Options{}))
	wantInOrder(t, doc.Text, "OCR", "--- Page 1 ---\nHello", "Page 2", "Invoice total 4821")
}

func TestScansAreShownAFewAtATime(t *testing.T) {
	skipUnderRace(t)
	drawn := slices.Repeat([]string{drawing}, maxPictures)
	data := pdfOf("", slices.Concat([]string{scanned("A") + typed("Stamp")}, drawn, []string{typed("Typed")})...)
	doc := must(pagesOf(data, Options{Vision: true}))
	wantInOrder(t, doc.Text, `read again with pages "5-6"`, "Stamp", "picture 1", "picture 4", "Page 5", "not read", "Typed")
	if len(doc.Pictures) != maxPictures {
		t.Fatalf("got %d pictures", len(doc.Pictures))
	}
	if config, _, err := image.DecodeConfig(bytes.NewReader(doc.Pictures[0])); err != nil || config.Width != shownSide {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestScanWithNothingToReadIt(t *testing.T) {
	t.Setenv("PATH", "")
	wantInOrder(t, must(pagesOf(pdfOf("", drawing, typed("Typed")), Options{})).Text, "vision", "tesseract-ocr", "A scan, not read", "Typed")
}

func TestParsePages(t *testing.T) {
	for pages, want := range map[string]pageRange{"3": {3, 3}, "3 - 7": {3, 7}, "3-": {3, 1 << 30}, "0": {}, "7-3": {}, "1,2": {}, "-": {}, "all": {}} {
		if got, err := parsePages(pages); got != want || (err == nil) != (want != pageRange{}) {
			t.Errorf("%q: got %v, %v", pages, got, err)
		}
	}
}
