package document

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"magpie/internal/charset"
	"magpie/internal/recent"
	"magpie/internal/sandbox"
	"magpie/internal/share"
)

const (
	parserArg = "--parse-document"

	maxTime   = 2 * time.Minute
	maxMemory = 1 << 30
	maxReply  = 8 * maxText // JSON escapes a byte as up to six

	tooLargeAdvice = "ask for fewer pages or a smaller copy, or take what you need from it with the shell"
)

// request is the JSON that a parser reads first. The file follows it directly.
type request struct {
	Name string
	Options
	Page *origin // set if the file is a web page, whatever its bytes say
}

// reply is the JSON that a parser writes.
type reply struct {
	Document
	Error string
}

// Main must be called early in main and in TestMain, after sandbox.Main. It returns unless this process is a parser.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != parserArg {
		return
	}
	debug.SetMemoryLimit(maxMemory * 3 / 4) // collect garbage before it counts against the sandbox's limit
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // under the race detector, os.Exit waits for a second
}

func serve(in io.Reader, out io.Writer) error {
	var req request
	decoder := json.NewDecoder(in)
	if err := decoder.Decode(&req); err != nil {
		return err
	}
	data, err := io.ReadAll(io.MultiReader(decoder.Buffered(), in))
	if err != nil {
		return err
	}
	var answer reply
	if answer.Document, err = req.run(data); err != nil {
		answer = reply{Error: err.Error()}
	}
	return json.NewEncoder(out).Encode(answer)
}

// parsers limits how many parsers run at once, across all Readers.
var parsers = share.NewPool(3, 1)

// results caches parsed files, so that a long text is not parsed again for each page.
// The key is a hash of the content, so only someone who has the same file can get a result.
var results = recent.Cache[string, Document]{TTL: 2 * time.Minute, Capacity: 4}

// parse answers req from the recent results, or else from a parser.
func (r Reader) parse(ctx context.Context, req request, content *io.SectionReader) (Document, error) {
	header, err := json.Marshal(req)
	if err != nil {
		return Document{}, err
	}
	input := func() io.Reader {
		return io.MultiReader(bytes.NewReader(header), io.NewSectionReader(content, 0, content.Size()))
	}
	hash, hashSent := sha256.New(), sha256.New()
	if _, err := io.Copy(hash, input()); err != nil {
		return Document{}, err
	}
	key := string(hash.Sum(nil))
	if doc, ok := results.Get(key); ok {
		return doc, nil
	}
	doc, err := r.runParser(ctx, io.TeeReader(input(), hashSent))
	// If the file changed meanwhile, the result must not be cached under the hash of its old content.
	if err == nil && string(hashSent.Sum(nil)) == key {
		results.Put(key, doc)
	}
	return doc, err
}

func (r Reader) runParser(ctx context.Context, input io.Reader) (Document, error) {
	release, err := parsers.Acquire(ctx)
	if err != nil {
		return Document{}, err
	}
	defer release()
	timed, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	var stdout, stderr bytes.Buffer
	result, err := sandbox.Run(timed, sandbox.Spec{
		Argv:   []string{sandbox.Self(), parserArg},
		Hidden: r.Hidden,
		Env:    []string{fmt.Sprint("GOMAXPROCS=", min(runtime.GOMAXPROCS(0), 4))}, // so that a large machine does not multiply threads and memory
		Limits: sandbox.Limits{Memory: maxMemory, Processes: 128, Output: maxReply, Disk: maxUnpacked},
		Stdin:  input, Stdout: &stdout, Stderr: &stderr,
	})
	switch {
	case ctx.Err() != nil:
		return Document{}, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return Document{}, fmt.Errorf("parsing the file took more than %.0f minutes: %s", maxTime.Minutes(), tooLargeAdvice)
	case err != nil:
		return Document{}, fmt.Errorf("start the parser: %w", err)
	case result.Exceeded != "":
		return Document{}, fmt.Errorf("parsing the file went past %s: %s", result.Exceeded, tooLargeAdvice)
	case result.Status != 0:
		cause, _, _ := strings.Cut(charset.Head(stderr.String(), 200), "\n")
		return Document{}, fmt.Errorf("the file is damaged or too complex, and its parser ended with status %d (%q): %s", result.Status, cause, tooLargeAdvice)
	}
	return decodeReply(stdout.Bytes())
}

// decodeReply applies the limits again, since a malicious file may have taken control of its parser.
func decodeReply(data []byte) (Document, error) {
	var answer struct {
		Text, Error string
		Pictures    [maxPictures][]byte // any more are skipped unread
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return Document{}, damaged("file", err)
	}
	if answer.Error != "" {
		return Document{}, errors.New(charset.Head(answer.Error, 1000))
	}
	if len(answer.Text) > maxText {
		answer.Text = truncate(answer.Text)
	}
	return Document{answer.Text, slices.DeleteFunc(answer.Pictures[:], func(p []byte) bool { return p == nil })}, nil
}

// maxDepth bounds archives within archives, since one can contain itself.
const maxDepth = 3

// source is a file to parse: the one that was asked for, or one unpacked from it.
type source struct {
	name  string
	data  []byte
	depth int // how many archives it lies in
	Options
}

// run parses a file, and turns a library's panic into an error.
func (req request) run(data []byte) (doc Document, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			doc, err = Document{}, damaged("file", fmt.Errorf("%v", cause))
		}
	}()
	if req.Page != nil {
		doc.Text, err = readHTML(data, *req.Page)
	} else {
		doc, err = source{name: req.Name, data: data, Options: req.Options}.read()
	}
	if len(doc.Text) > maxText {
		doc.Text = truncate(doc.Text)
	}
	return doc, err
}

func (s source) read() (Document, error) {
	if s.depth > maxDepth {
		return Document{}, errors.New("the file is packed in too many layers of archives: unpack it with the shell")
	}
	k := kindOf(s.name, s.data)
	if err := k.check(s.Options); err != nil {
		return Document{}, err
	}
	switch k {
	case htmlPage:
		text, err := readHTML(s.data, origin{})
		return Document{Text: "[An HTML page, as Markdown. Set source to read it as written.]\n\n" + text}, err
	case pdfFile:
		return s.readPDF()
	case imageFile:
		return s.readImage()
	case tiffImage:
		return s.readTIFF()
	case zipFile:
		return s.readZip()
	case tarFile:
		return s.readArchive(tarMembers(bytes.NewReader(s.data)))
	case gzipFile:
		stream, err := gzip.NewReader(bytes.NewReader(s.data))
		if err != nil {
			return Document{}, damaged("archive", err)
		}
		return s.readCompressed(stream)
	case bzip2File:
		return s.readCompressed(bzip2.NewReader(bytes.NewReader(s.data)))
	case compoundFile:
		return Document{}, compoundError(s.data)
	}
	return readText(s.data)
}

// compoundError tells an encrypted Office file from an old binary one, by the UTF-16 name of its encrypted stream.
func compoundError(data []byte) error {
	if bytes.Contains(data, []byte(strings.Join(strings.Split("EncryptedPackage", ""), "\x00"))) {
		return errors.New("the Office file is protected by a password: ask for a copy without one")
	}
	return errors.New("the file is in an old binary Office format (.doc, .xls, .ppt or WPS): ask for it as .docx, .xlsx, .pptx or PDF, or convert it in the shell if LibreOffice is installed")
}
