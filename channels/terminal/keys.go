package terminal

import (
	"bufio"
	"bytes"
	"strings"
	"unicode"
)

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
