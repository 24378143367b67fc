package document

import (
	"cmp"
	"fmt"

	"github.com/klippa-app/go-pdfium/requests"
)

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

// read returns what stands for a page in the text.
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

// note says what became of the scans, and how to get those up to page last that are left.
func (s *scans) note(last int) (note string) {
	if s.recognized > 0 {
		tesseract, _ := s.ocr()
		note = " Its scans were " + tesseract.caveat() + "."
	}
	switch {
	case s.skipped == 0:
		return note
	case !s.vision && s.recognized == 0:
		return " Its scans were not read: " + noEyes + "."
	}
	return note + fmt.Sprintf(` For the further scans, read again with pages "%d-%d".`, s.skipped, last)
}
