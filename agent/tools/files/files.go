// Package files holds the tools that read, write, find, restore and send the files of a workspace and of granted folders.
// Start at Feature.
package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"magpie/internal/charset"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

// maxListed bounds the files or lines in a list.
const maxListed = 200

// Config is what the feature needs.
type Config struct {
	Workspaces workspace.Folders
	// MaxWorkspace is the size of a workspace in bytes, or 0 for any.
	MaxWorkspace int64
	Spool        workspace.Spool
	Documents    document.Reader
	Zone         *time.Location // of people who have chosen none
	MaxFile      int64          // that the API takes
}

// Feature brings the file tools, /files and the routes for files. It erases and links workspaces.
func Feature(c Config) feature.Feature {
	all := []feature.Tool{
		feature.NewTool("read_file", "Read a text, PDF, Office file, archive or image, or list a folder.", feature.ReadOnly, c.read),
		feature.NewTool("write_file", "Create or replace a text file, with its folders.", feature.Keyed, write),
		feature.NewTool("edit_file", "Replace exact text in a file. old must be unique unless all is set.", feature.Unsafe, edit),
		feature.NewTool("send_file", "Send a file to the chat.", feature.Keyed, c.send),
		feature.NewTool("find_files", "List the files below a folder, or the lines of text files that match.", feature.ReadOnly, find).
			OnDemand("find files by name or content"),
		feature.NewTool("restore_file", "Bring back a file as a person sent it, up to a week after it was changed or deleted. Its present content is kept beside it.", feature.Keyed, restore).
			OnDemand("undo changes to a received file"),
	}
	for i, tool := range all {
		all[i] = tool.In(feature.Files)
	}
	wipe := func(_ context.Context, scope store.ID) error { return c.Workspaces.Wipe(string(scope)) }
	return feature.Feature{Name: "files", Tools: all, Ops: c.ops(), Wipe: wipe, Adopt: c.adopt, HasData: c.has}
}

func (c Config) has(_ context.Context, scope store.ID) (bool, error) {
	space, err := c.Workspaces.Open(string(scope))
	if err != nil {
		return false, err
	}
	defer space.Close()
	all, err := space.Files()
	return len(all) > 0, err
}

// adopt copies an account's files to a person's workspace. The account keeps its own, in case it is unlinked later.
func (c Config) adopt(_ context.Context, account, person store.ID) (none store.Effects, err error) {
	from, err := c.Workspaces.Open(string(account))
	if err != nil {
		return none, err
	}
	defer from.Close()
	to, err := c.Workspaces.Open(string(person))
	if err != nil {
		return none, err
	}
	defer to.Close()
	to.SetLimit(c.MaxWorkspace)
	channel, _ := account.Split()
	return none, to.Adopt(from, "from-"+channel)
}

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content" meant:"*"`
}

func write(_ context.Context, call *feature.Call, args writeArgs) (string, error) {
	if err := call.Workspace.Write(args.Path, strings.NewReader(args.Content)); err != nil {
		return "", err
	}
	return fmt.Sprintf("Wrote %d bytes to %s.", len(args.Content), args.Path), nil
}

type sendArgs struct {
	Path    string `json:"path"`
	Caption string `json:"caption,omitempty" meant:"0"`
}

func (c Config) send(_ context.Context, call *feature.Call, args sendArgs) (string, error) {
	file, err := c.Spool.Take(call.Workspace, args.Path, call.MaxUpload)
	if errors.Is(err, workspace.ErrTooLarge) {
		call.Outbox = append(call.Outbox, call.Origin.Say("I cannot send %s: the limit here is %s.", path.Base(args.Path), workspace.FormatSize(call.MaxUpload)))
		return "", fmt.Errorf("%w of %s; the person has been told", err, workspace.FormatSize(call.MaxUpload))
	}
	if err != nil {
		return "", err
	}
	call.Send(file, args.Caption)
	return fmt.Sprintf("%s is on its way to the chat.", file.Name), nil
}

type restoreArgs struct {
	Path string `json:"path"`
}

func restore(_ context.Context, call *feature.Call, args restoreArgs) (string, error) {
	switch moved, err := call.Workspace.Restore(args.Path); {
	case errors.Is(err, workspace.ErrNoOriginal):
		return "", fmt.Errorf("%w; %s", err, restorable(call.Workspace))
	case err != nil:
		return "", err
	case moved != "":
		return fmt.Sprintf("%s is as it was sent. What was there is now %s.", args.Path, moved), nil
	}
	return args.Path + " is as it was sent.", nil
}

func restorable(space *workspace.Workspace) string {
	var paths []string
	for _, file := range space.Restorable() {
		paths = append(paths, file.Path)
	}
	if len(paths) == 0 {
		return "nothing here can be restored, so ask the person to send it again"
	}
	return "these can be restored:\n" + list(paths)
}

// list writes the first maxListed names, one a line.
func list(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s\n[and %d more]", strings.Join(names[:maxListed], "\n"), len(names)-maxListed)
	}
	return strings.Join(names, "\n")
}

const byteOrderMark = "\uFEFF"

// utf16Of returns the UTF-16 that data's byte order mark names, or nil. It treats the mark as a character.
func utf16Of(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// source is a text file that can be written back as it was saved.
type source struct {
	encoding encoding.Encoding
	mark     string // the byte order mark, or ""
	text     string // with the file's own line endings
}

// decodeSource reads data in the same encoding as read_file would.
func decodeSource(data []byte) (source, error) {
	shown, ok := charset.Decode(data)
	if !ok {
		return source{}, errors.New("it is not plain text; change it with a command or Python")
	}
	s := source{encoding: utf16Of(data)}
	switch {
	case s.encoding != nil:
	case bytes.HasPrefix(data, []byte(byteOrderMark)), shown == strings.ToValidUTF8(unixLines(string(data)), "\uFFFD"):
		s.encoding = encoding.Nop // which leaves damaged bytes as they are
	default:
		s.encoding = simplifiedchinese.GB18030
	}
	text, _ := s.encoding.NewDecoder().String(string(data)) // a failure shows in the round trip
	if s.text, ok = strings.CutPrefix(text, byteOrderMark); ok {
		s.mark = byteOrderMark
	}
	if again, err := s.encode(); err != nil || again != string(data) {
		return source{}, errors.New("its encoding is unknown or damaged, so saving it would change other text; use a command or Python")
	}
	return s, nil
}

func (s source) encode() (string, error) { return s.encoding.NewEncoder().String(s.mark + s.text) }

// accepts reports whether text can go into the file. If all of a file's non-ASCII bytes are
// invalid UTF-8, it is in some other encoding, and UTF-8 must not be mixed into it.
func (s source) accepts(text string) bool {
	beyondASCII := func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }
	return !strings.ContainsFunc(text, beyondASCII) || utf8.ValidString(s.text) || strings.ContainsFunc(s.mark+s.text, beyondASCII)
}

func unixLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }
