package terminal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/clipperhouse/displaywidth"
)

const (
	prompt             = "> "
	bold, faint, plain = escape + "[1m", escape + "[2m", escape + "[m"
)

// screen prints permanent lines and, below them, keeps redrawing the draft answer and the prompt.
type screen struct {
	out  io.Writer
	size func() (columns, rows int)
	editor
	draft   string
	busy    time.Time // since when, or zero
	pending string    // permanent lines that are not printed yet
	cursor  int       // the row that the cursor is on, counted from the first that is redrawn
}

// Talk is the chat on a terminal in raw mode, until Ctrl-D or the end of ctx.
func (c *Client) Talk(ctx context.Context, in io.Reader, out io.Writer, size func() (columns, rows int)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keyboard := bufio.NewReader(in)
	keys := pump(ctx, func() (string, bool) {
		key, err := readKey(keyboard)
		return key, err == nil
	})
	s := &screen{out: out, size: size, busy: time.Now()}
	fmt.Fprint(out, escape+"[?2004h") // the terminal marks pastes, so that their lines stay one message
	defer func() { fmt.Fprint(out, s.erase()+escape+"[?2004l") }()

	err := c.send("") // a turn may be running already
	for err == nil {
		s.draw()
		var tick <-chan time.Time
		if !s.busy.IsZero() {
			tick = time.After(spinEvery)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case f, open := <-c.frames:
			err = ended(f, open)
			if f.Idle == c.lastIdle {
				s.busy, s.draft = time.Time{}, ""
			}
			s.show(f)
		case key, open := <-keys:
			leaves := key == ctrlD || key == ctrlC && s.busy.IsZero()
			if !open || leaves && s.text() == "" {
				return nil
			}
			err = c.press(s, key)
		}
	}
	return err
}

// press handles a key. It returns only an error that ends the chat.
func (c *Client) press(s *screen, key string) error {
	switch {
	case key == ctrlC && !s.busy.IsZero():
		s.busy, s.draft = time.Time{}, "" // so that another Ctrl-C leaves, whatever the daemon does
		return c.send("/stop")
	case key == ctrlC:
		s.take()
	case key == "\f": // Ctrl-L
		s.pending = escape + "[H" + escape + "[2J"
	case key == "\r" || key == "\n":
		return c.enter(s, s.take())
	default:
		s.press(key)
	}
	return nil
}

// enter acts on a finished line. It shows a mistake, and returns only an error that ends the chat.
func (c *Client) enter(s *screen, line string) error {
	if line == "" {
		return nil
	}
	s.print(bold, prompt+line)
	var confirmation string
	var err error
	path, attaches := attachCommand(line)
	if attaches {
		confirmation, err = c.attachPath(path)
	} else {
		err = c.send(line)
	}
	switch {
	case errors.Is(err, errClosed):
		return err
	case err != nil:
		s.print(faint, err.Error())
	case attaches:
		s.print(faint, confirmation)
	default:
		s.busy = cmp.Or(s.busy, time.Now())
	}
	return nil
}

func (s *screen) show(f frame) {
	switch {
	case f.Event != nil:
		s.print(faint, describe(*f.Event))
	case f.Draft != "" && !s.busy.IsZero():
		s.draft = Printable(f.Draft)
	case f.Text != "":
		s.print("", f.Text+"\n")
		if f.Reply {
			s.draft = ""
		}
	}
}

func (s *screen) print(style, text string) { s.pending += style + Printable(text) + plain + "\n" }

func up(rows int) string { return "\r" + strings.Repeat(escape+"[A", rows) }

// erase starts from the second column, as tmux saves the screen to its scrollback when it is erased from the corner.
func (s *screen) erase() string { return up(s.cursor) + " " + escape + "[J\r" + escape + "[K" }

// draw breaks the redrawn rows itself and keeps them within the screen, as it could not erase what has scrolled away.
func (s *screen) draw() {
	columns, height := s.size()
	width, height := max(columns-1, 2), max(height-1, 3) // terminals differ on what a full row does to the cursor
	head := wrap(prompt+s.before, width)
	rows := wrap(prompt+s.text(), width)
	first := max(0, len(head)-height/2)
	rows = rows[first:min(len(rows), first+height/2)]

	var above []string
	if s.draft != "" {
		above = wrap(s.draft, width)
	}
	if waited := time.Since(s.busy); !s.busy.IsZero() && waited >= spinAfter {
		above = append(above, faint+wrap(spinner(waited)+" · Ctrl-C stops", width)[0]+plain)
	}
	above = above[max(0, len(above)+len(rows)-height):]

	text := s.erase() + s.pending + strings.Join(append(above, rows...), "\n")
	s.pending, s.cursor = "", len(above)+len(head)-1-first
	text += up(len(above)+len(rows)-1-s.cursor) + fmt.Sprintf("%s[%dG", escape, displaywidth.String(head[len(head)-1])+1)
	fmt.Fprint(s.out, strings.ReplaceAll(text, "\n", "\r\n"))
}

// editor holds the message that is being written, split at the cursor, and those that were sent.
// Bubbles' textarea would change what is pasted: it turns tabs into spaces and drops lines after the 10,000th.
type editor struct {
	before, after string
	history       []string
	back          int    // how far back in the history the message is from
	unsent        string // what was being written before going back
}

// press edits as readline's keys do. A key that it does not know does nothing.
func (e *editor) press(key string) {
	lineStart := strings.LastIndexByte(e.before, '\n') + 1
	restOfLine, _, _ := strings.Cut(e.after, "\n")
	switch strings.Replace(key, escape+"O", escape+"[", 1) {
	case "\x7f", "\b":
		e.before = e.before[:e.previous()]
	case ctrlD, escape + "[3~":
		e.after = e.after[e.next():]
	case "\x17", escape + "\x7f": // Ctrl-W
		e.before = e.before[:e.wordStart()]
	case "\x15": // Ctrl-U
		e.before = e.before[:lineStart]
	case "\v": // Ctrl-K
		e.after = e.after[len(restOfLine):]
	case "\x02", escape + "[D":
		e.moveTo(e.previous())
	case "\x06", escape + "[C":
		e.moveTo(len(e.before) + e.next())
	case escape + "b", escape + "[1;5D", escape + "[1;3D":
		e.moveTo(e.wordStart())
	case escape + "f", escape + "[1;5C", escape + "[1;3C":
		rest := strings.TrimLeftFunc(strings.TrimLeftFunc(e.after, unicode.IsSpace), inWord)
		e.moveTo(len(e.before) + len(e.after) - len(rest))
	case "\x01", escape + "[H", escape + "[1~":
		e.moveTo(lineStart)
	case "\x05", escape + "[F", escape + "[4~":
		e.moveTo(len(e.before) + len(restOfLine))
	case "\x10", escape + "[A":
		if lineStart > 0 && e.back == 0 {
			e.moveTo(lineStart - 1)
		} else {
			e.recall(e.back + 1)
		}
	case "\x0e", escape + "[B":
		if restOfLine != e.after {
			e.moveTo(len(e.before) + len(restOfLine) + 1)
		} else {
			e.recall(e.back - 1)
		}
	case escape + "\r":
		e.before += "\n"
	default:
		if key == Printable(key) {
			e.before += key
		}
	}
}

func (e *editor) text() string { return e.before + e.after }

func (e *editor) moveTo(i int) { e.before, e.after = e.text()[:i], e.text()[i:] }

// previous is where the character before the cursor starts, and next is the length of the one after it.
func (e *editor) previous() int {
	last := ""
	for g := displaywidth.StringGraphemes(e.before); g.Next(); {
		last = g.Value()
	}
	return len(e.before) - len(last)
}

func (e *editor) next() int {
	if g := displaywidth.StringGraphemes(e.after); g.Next() {
		return len(g.Value())
	}
	return 0
}

func inWord(r rune) bool { return !unicode.IsSpace(r) }

func (e *editor) wordStart() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(e.before, unicode.IsSpace), inWord))
}

func (e *editor) recall(back int) {
	if back < 0 || back > len(e.history) {
		return
	}
	if e.back == 0 {
		e.unsent = e.text()
	}
	e.back, e.before, e.after = back, e.unsent, ""
	if back > 0 {
		e.before = e.history[len(e.history)-back]
	}
}

// take returns the message and begins the next.
func (e *editor) take() string {
	text := strings.TrimSpace(e.text())
	if n := len(e.history); text != "" && (n == 0 || e.history[n-1] != text) {
		e.history = append(e.history, text)
	}
	*e = editor{history: e.history}
	return text
}

const (
	escape     = "\x1b"
	pasteStart = escape + "[200~"
	pasteEnd   = escape + "[201~"
	ctrlC      = "\x03"
	ctrlD      = "\x04"
)

// readKey returns a key as the terminal sends it, or a paste or a burst of typing as printable text.
func readKey(in *bufio.Reader) (string, error) {
	r, _, err := in.ReadRune()
	switch {
	case err != nil:
		return "", err
	case !unicode.IsControl(r):
		return string(r) + readBurst(in), nil
	case string(r) != escape:
		return string(r), nil
	}
	key, err := readEscape(in)
	if key == pasteStart {
		return readPaste(in)
	}
	return key, err
}

// readBurst takes the printable text that has arrived already, so that it is drawn once.
func readBurst(in *bufio.Reader) string {
	waiting, _ := in.Peek(in.Buffered())
	n := bytes.IndexFunc(waiting, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
	if n < 0 {
		n = len(waiting)
	}
	burst := string(waiting[:n])
	_, _ = in.Discard(n) // they are buffered
	return burst
}

// readEscape reads the character after an escape. If that opens a sequence, it goes on to the sequence's final byte.
func readEscape(in *bufio.Reader) (string, error) {
	key := escape
	for {
		r, _, err := in.ReadRune()
		if err != nil {
			return "", err
		}
		key += string(r)
		switch {
		case key == escape+escape:
			key = escape
		case key == escape+"[", key == escape+"O":
		case key[1] == '[' && ' ' <= r && r < '@': // a parameter
		default:
			return key, nil
		}
	}
}

func readPaste(in *bufio.Reader) (string, error) {
	var paste []byte
	for !bytes.HasSuffix(paste, []byte(pasteEnd)) {
		more, err := in.ReadBytes('~')
		if err != nil {
			return "", err
		}
		paste = append(paste, more...)
	}
	return Printable(strings.NewReplacer(pasteEnd, "", "\r\n", "\n", "\r", "\n").Replace(string(paste))), nil
}
