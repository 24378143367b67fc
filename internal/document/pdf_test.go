// The race detector adds minutes to running the PDF engine, and a parser has one goroutine.

//go:build !race

package document

import (
	"bytes"
	"errors"
	"fmt"
	"image"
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
	needSandbox(t)
	needTesseract(t)
	doc := must(Reader{}.Read(t.Context(), fileOf(t, pdfOf("", typed("Hello"), scanned("Invoice total 4821"))), "a.pdf", Options{}))
	wantInOrder(t, doc.Text, "OCR", "--- Page 1 ---\nHello", "Page 2", "Invoice total 4821")
}

func TestScansAreShownAFewAtATime(t *testing.T) {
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

// pdfOf makes a page of each content stream, with Helvetica as /F and a Chinese font, not embedded, as /C.
func pdfOf(trailer string, pages ...string) []byte {
	objects := []string{"<</Type/Catalog/Pages 2 0 R>>", "", `<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>
		/C<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts[<</Type/Font/Subtype/CIDFontType0
		/BaseFont/STSong-Light/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>>>>>`}
	var kids strings.Builder
	for _, content := range pages {
		fmt.Fprintf(&kids, "%d 0 R ", len(objects)+1)
		objects = append(objects,
			fmt.Sprintf("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 100]/Resources 3 0 R/Contents %d 0 R>>", len(objects)+2),
			fmt.Sprintf("<</Length %d>>\nstream\n%s\nendstream", len(content), content))
	}
	objects[1] = fmt.Sprintf("<</Type/Pages/Count %d/Kids[%s]>>", len(pages), &kids)
	b, table := bytes.NewBufferString("%PDF-1.4\n"), new(strings.Builder)
	for i, object := range objects {
		fmt.Fprintf(table, "%010d 00000 n \n", b.Len())
		fmt.Fprintf(b, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	fmt.Fprintf(b, "xref\n0 %d\n0000000000 65535 f \n%strailer\n<</Size %[1]d/Root 1 0 R%[3]s>>\nstartxref\n%d\n%%%%EOF\n", len(objects)+1, table, trailer, b.Len())
	return b.Bytes()
}
