package terminal

import (
	"bufio"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/clipperhouse/displaywidth"

	"magpie/store"
)

// display is a terminal with a scrollback. It knows only the sequences that Talk should send.
type display struct {
	t             *testing.T
	columns, rows int
	keyboard      io.Writer
	ended         chan error

	mu    sync.Mutex
	lines [][]string // of cells; a wide character's second is empty
	x, y  int
	top   int // the first line that has not scrolled away
}

func (d *daemon) talk(columns, rows int) *display {
	in, keyboard := io.Pipe()
	d.t.Cleanup(func() { _ = keyboard.Close() })
	s := &display{t: d.t, columns: columns, rows: rows, keyboard: keyboard, ended: make(chan error, 1), lines: make([][]string, 1)}
	client := d.join(Conversation)
	go func() { s.ended <- client.Talk(d.t.Context(), in, s, func() (int, int) { return columns, rows }) }()
	time.Sleep(spinAfter / 2)
	return s
}

var output = regexp.MustCompile(`(?s)\x1b\[([0-9?]*)(.)|.`)

func (s *display) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	feed := func() {
		if s.y++; s.y == len(s.lines) {
			s.lines = append(s.lines, nil)
		}
		s.top = max(s.top, s.y-s.rows+1)
	}
	for _, m := range output.FindAllStringSubmatch(string(text), -1) {
		switch width := displaywidth.String(m[0]); {
		case m[0] == "\r":
			s.x = 0
		case m[0] == "\n":
			feed()
		case m[2] == "A":
			s.y = max(s.top, s.y-1)
		case m[2] == "G":
			column, _ := strconv.Atoi(m[1])
			s.x = column - 1
		case m[2] == "J":
			s.lines = append(s.lines[:s.y], s.lines[s.y][:s.x])
		case m[2] == "K":
			s.lines[s.y] = s.lines[s.y][:s.x]
		case m[2] == "m" || m[1] == "?2004":
		case m[2] != "" || width == 0:
			s.t.Errorf("the terminal was sent %q", m[0])
		default:
			if s.x+width > s.columns {
				s.x = 0
				feed()
			}
			s.lines[s.y] = append(s.lines[s.y][:s.x], []string{m[0], ""}[:width]...)
			s.x += width
		}
	}
	return len(text), nil
}

func (s *display) press(keys string) {
	_, _ = io.WriteString(s.keyboard, keys)
	synctest.Wait()
}

// shows checks all that was printed, with █ before the cursor's cell.
func (s *display) shows(want ...string) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for y, cells := range s.lines {
		if y == s.y {
			cells = slices.Insert(slices.Clone(cells), s.x, "█")
		}
		line := strings.Join(cells, "")
		if strings.Contains(line, "s · ") {
			line = "(busy)"
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the terminal shows %q, want %q", got, want)
	}
}

func TestPushArrivesAboveAHalfTypedLine(t *testing.T) {
	scenario(t, func(_ *testing.T, d *daemon) {
		s := d.talk(12, 10)
		s.press("你好，世界，再见\x1b[D\x1b[D")
		s.shows("> 你好，世", "界，█再见")
		d.post(store.Outgoing{Text: "tea\x1b[2J"})
		s.shows("tea[2J", "", "> 你好，世", "界，█再见")
		s.press("\x7f\x7f\x7f\r")
		time.Sleep(2 * time.Second)
		s.shows("tea[2J", "", "> 你好，再见", "re 你好，再", "见", "", "> █")
	})
}

func TestDraftTallerThanTheScreenLeavesNothingBehind(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		s := d.talk(30, 6)
		s.press("\x1b[200~a\rb\x1b[201~\rnext")
		live := d.hub.Live(t.Context(), store.Origin{Address: store.PrivateChat(Operator)})
		live.Text("```\n1\n2\n3\n4\n5\n6\n7\a\n```")
		time.Sleep(time.Second / 2)
		s.shows("> a", "b", "5", "6", "7", "(busy)", "> next█")
		live.Wait()
		time.Sleep(time.Second)
		s.shows("> a", "b", "re a", "b", "", "> next█")
	})
}

func TestCtrlCStopsThenClearsThenLeaves(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		s := d.talk(30, 10)
		s.press("one\rhalf" + ctrlC)
		equal(t, d.last, "/stop")
		s.shows("> one", "> half█")
		s.press(ctrlC)
		s.shows("> one", "> █")
		s.press(ctrlC)
		d.must(<-s.ended)
	})
}

func TestEditing(t *testing.T) {
	const left, up, down = "\x1b[D", "\x1b[A", "\x1bOB"
	for keys, want := range map[string]string{
		"a👨‍👩‍👧e\u0301\x7f" + left:                  "a|👨‍👩‍👧",
		"one two  \x17":                             "one |",
		"one two\x01\x1bf\x1b[C\x1b[3~":             "one |wo",
		"one two\x1b[1;5D\x0b":                      "one |",
		"a\x1b\rbc" + left + "\x15":                 "a\n|c",
		"a\x1b\rb" + up + "!":                       "a!|\nb",
		"new" + up + up + up:                        "first|",
		"new" + up + down + down:                    "new|",
		"\x7f\x04" + left + "\x1b[15~\x1bx\x00\x06": "|",
		pasteStart + "a~\r\n\tb\x03\x1b" + pasteEnd: "a~\n\tb|",
	} {
		for _, in := range []io.Reader{strings.NewReader(keys), iotest.OneByteReader(strings.NewReader(keys))} {
			e, keyboard := editor{history: []string{"first", "second"}}, bufio.NewReader(in)
			for key, err := readKey(keyboard); err == nil; key, err = readKey(keyboard) {
				e.press(key)
			}
			equal(t, e.before+"|"+e.after, want)
		}
	}
}

func TestProgressMakesWayForOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		ShowProgress(&out, "Quick").Stop()
		progress := ShowProgress(&out, "Starting")
		progress.Show("Slow")
		time.Sleep(spinAfter + spinEvery/2)
		_, _ = io.WriteString(progress.Above(&out), "half a line")
		time.Sleep(time.Second)
		progress.Stop()
		equal(t, out.String(), "\r\x1b[?7l⠸ 0s Slow\x1b[K\x1b[?7h\r\x1b[Khalf a line")
	})
}
