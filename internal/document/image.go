package document

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/picture"
)

const cannotReadImages = "the model cannot see pictures and tesseract is not installed. The owner can configure a model with vision, or install tesseract-ocr and its languages"

func (s source) readImage() (Document, error) {
	shrunk, err := shrink(s.data) // which also keeps damaged and huge images from tesseract
	if err != nil {
		return Document{}, err
	}
	if s.Vision {
		return Document{Text: "[An image, attached.]", Pictures: [][]byte{shrunk}}, nil
	}
	tesseract, ok := findOCR()
	if !ok {
		return Document{Text: "[An image, not read: " + cannotReadImages + ".]"}, nil
	}
	return tesseract.document(s.data)
}

// readTIFF always uses tesseract, which reads every page and compression that scanners write.
func (s source) readTIFF() (Document, error) {
	tesseract, ok := findOCR()
	if !ok {
		return Document{}, errors.New("TIFF images need tesseract, which is not installed: ask for a PDF, JPEG or PNG")
	}
	return tesseract.document(s.data)
}

func shrink(image []byte) ([]byte, error) {
	shrunk, _, err := picture.Shrink(context.Background(), bytes.NewReader(image), int64(len(image)))
	return shrunk, err
}

// ocr runs tesseract. As the parser's child, it shares its sandbox and limits.
type ocr struct {
	languages  string // as in "chi_sim+eng"
	autoRotate bool   // it can detect a page's orientation
}

func findOCR() (tesseract ocr, ok bool) {
	out, err := exec.Command("tesseract", "--list-langs").Output()
	if err != nil {
		return ocr{}, false
	}
	_, list, _ := strings.Cut(string(out), "\n")
	installed := strings.Fields(list)
	tesseract = ocr{strings.Join(chooseLanguages(installed), "+"), slices.Contains(installed, "osd")}
	return tesseract, tesseract.languages != ""
}

// chooseLanguages picks a few, since each costs time and memory: first those that the bot speaks, then any.
// English goes after Chinese and Japanese, because tesseract favours the first language.
func chooseLanguages(installed []string) (chosen []string) {
	const most = 5
	for _, name := range slices.Concat([]string{"chi_sim", "chi_tra", "jpn", "eng"}, installed) {
		special := name == "osd" || name == "equ" || name == "snum" || strings.HasSuffix(name, "_vert") || strings.Contains(name, "/")
		if !special && len(chosen) < most && slices.Contains(installed, name) && !slices.Contains(chosen, name) {
			chosen = append(chosen, name)
		}
	}
	return chosen
}

// caveat warns the model of OCR errors, and lists the languages so that it can tell a missing one from a bad scan.
func (o ocr) caveat() string {
	return fmt.Sprintf("read by OCR, which makes mistakes and knows only these languages here: %s", o.languages)
}

func (o ocr) document(image []byte) (Document, error) {
	text, err := o.read(image)
	return Document{Text: fmt.Sprintf("[An image, %s.]\n%s", o.caveat(), text)}, err
}

func (o ocr) read(image []byte) (string, error) {
	cmd := exec.Command("tesseract", "stdin", "stdout", "-l", o.languages)
	if o.autoRotate {
		cmd.Args = append(cmd.Args, "--psm", "1")
	}
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(image), &stderr
	cmd.Env = append(os.Environ(), "OMP_THREAD_LIMIT=1") // its threads busy-wait, which is very slow on a loaded machine
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("tesseract could not read the image (%w: %q): ask for a clear JPEG or PNG", err, charset.Head(stderr.String(), 200))
	}
	return cmp.Or(strings.TrimSpace(string(out)), "[No text was recognized.]"), nil
}
