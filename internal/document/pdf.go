package document

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image/png"
	"io"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// maxScanText is how many characters of text a scanned page may have, such as a page number or a scanner's stamp.
const maxScanText = 40

// pdf is an open PDF file. It closes with its engine.
type pdf struct {
	engine
	doc references.FPDF_DOCUMENT
}

// readPDF uses whichever engine will finish first: the interpreter for a short file, or else compiled code.
func (s source) readPDF() (Document, error) {
	wanted, err := parsePages(s.Pages)
	if err != nil {
		return Document{}, err
	}
	read := func(config wazero.RuntimeConfig, interpreted bool) (Document, error) {
		pool, lib, err := startPDFium(config)
		if err != nil {
			return Document{}, fmt.Errorf("start the PDF reader: %w", err)
		}
		defer pool.Close() //nolint:errcheck // it only frees memory
		return engine{lib, interpreted}.readPages(s.data, wanted, s.Vision)
	}
	if len(s.data) <= maxInterpretedBytes {
		if doc, err := read(wazero.NewRuntimeConfigInterpreter(), true); !errors.Is(err, errTooSlow) {
			return doc, err
		}
	}
	return read(wazero.NewRuntimeConfig(), false)
}

func (e engine) readPages(data []byte, wanted pageRange, vision bool) (Document, error) {
	stop := time.Now().Add(maxTime / 2) // early enough to return the pages read so far
	p, count, err := e.open(data)
	if err != nil {
		return Document{}, err
	}
	if wanted.first > count {
		return Document{}, fmt.Errorf("the PDF ends at page %d: ask for pages up to that", count)
	}
	var body strings.Builder
	scans := &scans{vision: vision, ocr: sync.OnceValues(findOCR)}
	last, stopped := min(wanted.last, count), ""
	if e.interpreted && last-wanted.first >= maxInterpretedPages {
		return Document{}, errTooSlow
	}
	for number := wanted.first; number <= last; number++ {
		if number > wanted.first && (body.Len() > maxText*9/10 || time.Now().After(stop)) {
			stopped = fmt.Sprintf(` This is too much for one read: for the rest, read again with pages "%d-%d".`, number, last)
			break
		}
		text, err := p.read(number, scans)
		if errors.Is(err, errTooSlow) {
			return Document{}, err
		} else if err != nil {
			text = fmt.Sprintf("[This page cannot be read: %v]", err)
		}
		fmt.Fprintf(&body, "\n--- Page %d ---\n%s\n", number, text)
	}
	return Document{fmt.Sprintf("[A PDF. Pages: %d.%s%s]\n%s", count, scans.note(last), stopped, &body), scans.pictures}, nil
}

type pageRange struct{ first, last int }

func parsePages(pages string) (pageRange, error) {
	const end = 1 << 30
	compact := strings.NewReplacer(" ", "", "–", "-").Replace(pages)
	if compact == "" {
		return pageRange{1, end}, nil
	}
	from, to, isRange := strings.Cut(compact, "-")
	if !isRange {
		to = from
	} else if to == "" {
		to = strconv.Itoa(end)
	}
	first, err1 := strconv.Atoi(from)
	last, err2 := strconv.Atoi(to)
	if err1 != nil || err2 != nil || first < 1 || last < first {
		return pageRange{}, fmt.Errorf(`pages %q is not one page or range, counted from 1: write it like "3", "3-7" or "3-"`, pages)
	}
	return pageRange{first, last}, nil
}

func (e engine) open(data []byte) (p pdf, pages int, err error) {
	p.engine = e
	opened, err := p.lib.OpenDocument(&requests.OpenDocument{File: &data})
	if errors.Is(err, pdferrors.ErrPassword) || errors.Is(err, pdferrors.ErrSecurity) {
		return pdf{}, 0, errors.New("the PDF is protected by a password: ask for a copy without one")
	} else if err != nil {
		return pdf{}, 0, damaged("PDF", err)
	}
	p.doc = opened.Document
	count, err := p.lib.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: p.doc})
	if err != nil {
		return pdf{}, 0, damaged("PDF", err)
	}
	return p, count.PageCount, nil
}

func (p pdf) page(number int) requests.Page {
	return requests.Page{ByIndex: &requests.PageByIndex{Document: p.doc, Index: number - 1}}
}

func (p pdf) read(number int, scans *scans) (string, error) {
	found, err := p.lib.GetPageText(&requests.GetPageText{Page: p.page(number)})
	if err != nil {
		return "", err
	}
	// PDFium gives U+0002 for a hyphen that ends a line.
	text := strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\x02", "-\n").Replace(found.Text))
	if scanned, err := p.isScan(number, text); err != nil || !scanned {
		return text, err
	}
	seen, err := scans.read(p, number)
	return strings.TrimSpace(text + "\n" + seen), err
}

// isScan reports whether a page has little or no text, but has an image or a drawing.
func (p pdf) isScan(number int, text string) (bool, error) {
	if utf8.RuneCountInString(text) > maxScanText {
		return false, nil
	}
	objects, err := p.lib.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: p.page(number)})
	if err != nil {
		return false, err
	}
	if text == "" {
		return objects.Count > 0, nil
	}
	for i := range objects.Count {
		object, err := p.lib.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: p.page(number), Index: i})
		if err != nil {
			return false, err
		}
		kind, err := p.lib.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object.PageObject})
		if err != nil {
			return false, err
		}
		if kind.Type == enums.FPDF_PAGEOBJ_IMAGE || kind.Type == enums.FPDF_PAGEOBJ_FORM { // a form may wrap an image
			return true, nil
		}
	}
	return false, nil
}

// render returns a page as a PNG that fits a square of side pixels.
func (p pdf) render(number, side int, format requests.RenderImageFormat) ([]byte, error) {
	if p.interpreted {
		return nil, errTooSlow
	}
	rendered, err := p.lib.RenderPageInPixels(&requests.RenderPageInPixels{
		Page: p.page(number), Width: side, Height: side, ImageFormat: format, RenderFlags: enums.FPDF_RENDER_FLAG_ANNOT,
	})
	if err != nil {
		return nil, err
	}
	defer rendered.Cleanup()
	var b bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&b, rendered.Result.RenderedImage)
	return b.Bytes(), err
}

// Compiling PDFium takes about as long as interpreting it for two dozen pages of text, so short
// files are interpreted. Compiled code is never kept: nothing that one parser wrote is run by another.
const (
	maxInterpretedPages = 16
	maxInterpretedBytes = 512 << 10
)

// errTooSlow means that work on the interpreted engine must start again on a compiled one.
var errTooSlow = errors.New("too much work for the interpreter")

// engine is an instance of PDFium's WebAssembly build.
type engine struct {
	lib         pdfium.Pdfium
	interpreted bool
}

func startPDFium(config wazero.RuntimeConfig) (pdfium.Pool, pdfium.Pdfium, error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	pool, err := webassembly.Init(webassembly.Config{
		Context:       ctx,
		RuntimeConfig: config.WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling),
		FSConfig:      wazero.NewFSConfig(), // no files, where the default is all of them
		MaxTotal:      1,
		Stdout:        io.Discard, Stderr: io.Discard,
	})
	if err != nil {
		return nil, nil, err
	}
	lib, err := pool.GetInstanceWithContext(ctx)
	return pool, lib, err
}

const (
	maxPictures = 4  // scanned pages shown in one read
	maxOCRPages = 10 // scanned pages recognized in one read

	// A page's longer side, in pixels. The second is A4 at about 260 dpi.
	shownSide, recognizedSide = 1568, 3000
)

// scans deals with the scanned pages of one read: it shows them, recognizes them, or says why not.
type scans struct {
	vision bool
	ocr    func() (ocr, bool)

	pictures   [][]byte
	recognized int
	skipped    int // the first page that was not read, or 0
}

// read returns the text for a scanned page: what OCR finds there, or a placeholder.
func (s *scans) read(p pdf, number int) (string, error) {
	if s.vision && len(s.pictures) < maxPictures {
		return s.show(p, number)
	}
	if !s.vision && s.recognized < maxOCRPages {
		if tesseract, ok := s.ocr(); ok {
			s.recognized++
			image, err := p.render(number, recognizedSide, requests.RenderImageFormatGrayscale)
			if err != nil {
				return "", err
			}
			return tesseract.read(image)
		}
	}
	s.skipped = cmp.Or(s.skipped, number)
	return "[A scan, not read.]", nil
}

func (s *scans) show(p pdf, number int) (string, error) {
	image, err := p.render(number, shownSide, requests.RenderImageFormatRGBA)
	if err != nil {
		return "", err
	}
	if image, err = shrink(image); err != nil {
		return "", err
	}
	s.pictures = append(s.pictures, image)
	return fmt.Sprintf("[A scan, attached as picture %d.]", len(s.pictures)), nil
}

// note says what was done with the scans, and how to read the remaining ones up to page last.
func (s *scans) note(last int) (note string) {
	if s.recognized > 0 {
		tesseract, _ := s.ocr()
		note = " Its scans were " + tesseract.caveat() + "."
	}
	switch {
	case s.skipped == 0:
		return note
	case !s.vision && s.recognized == 0:
		return " Its scans were not read: " + cannotReadImages + "."
	}
	return note + fmt.Sprintf(` For the further scans, read again with pages "%d-%d".`, s.skipped, last)
}
