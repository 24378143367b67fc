package document

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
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
	maxReply  = 8 * maxText // JSON spends up to six bytes on one

	whatToDo = "ask for fewer pages or a smaller copy, or take what you need from it with the shell"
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

// parsers serves every Reader: the memory is the machine's.
var parsers = share.NewPool(3, 1)

// results spares a parse for each further page of a long text. Only someone who holds the same bytes can get at one.
var results = recent.Cache[string, Document]{Life: 2 * time.Minute, Room: 4}

// parse answers req from the recent results, or else from a parser.
func (r Reader) parse(ctx context.Context, req request, content *io.SectionReader) (Document, error) {
	header, err := json.Marshal(req)
	if err != nil {
		return Document{}, err
	}
	input := func() io.Reader {
		return io.MultiReader(bytes.NewReader(header), io.NewSectionReader(content, 0, content.Size()))
	}
	found, sent := sha256.New(), sha256.New()
	if _, err := io.Copy(found, input()); err != nil {
		return Document{}, err
	}
	key := string(found.Sum(nil))
	if doc, ok := results.Get(key); ok {
		return doc, nil
	}
	doc, err := r.spawn(ctx, io.TeeReader(input(), sent))
	// A file that was rewritten meanwhile must not answer for someone else's copy of its old content.
	if err == nil && string(sent.Sum(nil)) == key {
		results.Put(key, doc)
	}
	return doc, err
}

func (r Reader) spawn(ctx context.Context, input io.Reader) (Document, error) {
	release, err := parsers.Take(ctx)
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
		return Document{}, fmt.Errorf("parsing the file took more than %.0f minutes: %s", maxTime.Minutes(), whatToDo)
	case err != nil:
		return Document{}, fmt.Errorf("start the parser: %w", err)
	case result.Exceeded != "":
		return Document{}, fmt.Errorf("parsing the file went past %s: %s", result.Exceeded, whatToDo)
	case result.Status != 0:
		cause, _, _ := strings.Cut(charset.Head(stderr.String(), 200), "\n")
		return Document{}, fmt.Errorf("the file is damaged or too complex, and its parser ended with status %d (%q): %s", result.Status, cause, whatToDo)
	}
	return decodeReply(stdout.Bytes())
}

// decodeReply applies the bounds again, since a file may have taken its parser over.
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
		answer.Text = cut(answer.Text)
	}
	doc := Document{Text: answer.Text}
	for _, p := range answer.Pictures {
		if p != nil {
			doc.Pictures = append(doc.Pictures, p)
		}
	}
	return doc, nil
}
