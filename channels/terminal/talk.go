package terminal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"
)

const (
	prompt             = "> "
	bold, faint, plain = escape + "[1m", escape + "[2m", escape + "[m"
)

// screen prints lasting lines and, under them, keeps redrawing the answer in the making and the prompt.
type screen struct {
	out  io.Writer
	size func() (columns, rows int)
	editor
	draft   string
	busy    time.Time // since when, or zero
	pending string    // lasting lines that are not printed yet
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
			if f.Idle == c.asked {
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

// press obeys a key. It returns only an error that ends the chat.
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
	var said string
	var err error
	path, attaches := attachCommand(line)
	if attaches {
		said, err = c.attachPath(path)
	} else {
		err = c.send(line)
	}
	switch {
	case errors.Is(err, errClosed):
		return err
	case err != nil:
		s.print(faint, err.Error())
	case attaches:
		s.print(faint, said)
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
