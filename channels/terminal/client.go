package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/gorilla/websocket"
)

// Chat sends the lines of in and prints what comes back, until in or ctx ends. With a prompt it
// sends each line at once; without one, as for a script, it waits for each line's answer first.
func Chat(ctx context.Context, conn *websocket.Conn, in io.Reader, out io.Writer, prompt string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()

	if prompt == "" {
		// The added line makes even an empty script wait for the letters that were held for it.
		in = io.MultiReader(in, strings.NewReader("\n"))
	}
	input := bufio.NewScanner(in)
	input.Buffer(nil, maxLine)
	lines := pump(ctx, func() (string, bool) { ok := input.Scan(); return input.Text(), ok })
	frames := pump(ctx, func() (f frame, ok bool) { ok = conn.ReadJSON(&f) == nil; return f, ok })

	// Text is never printed over a prompt, where a half-typed line would vanish and still be sent.
	fmt.Fprint(out, prompt)
	overPrompt := "\n"
	for next := lines; ; {
		var send []frame
		select {
		case <-ctx.Done():
			return nil
		case line, ok := <-next:
			if !ok {
				return inputError(input.Err())
			}
			if line = strings.TrimSpace(line); line != "" {
				send, overPrompt = append(send, frame{Text: line}), ""
			} else {
				fmt.Fprint(out, prompt)
			}
			if prompt == "" {
				send, next = append(send, frame{Idle: true}), nil
			}
		case f, ok := <-frames:
			switch {
			case !ok && ctx.Err() == nil:
				return errors.New("the chat was closed: the daemon has stopped, or another terminal has taken over")
			case f.Idle:
				next = lines
			case prompt == "":
				fmt.Fprintln(out, printable(f.Text))
			default:
				fmt.Fprintf(out, "%s%s\n\n%s", overPrompt, printable(f.Text), prompt)
				overPrompt = "\n"
			}
		}
		for _, f := range send {
			if err := conn.WriteJSON(f); err != nil {
				return fmt.Errorf("the message did not reach the daemon: %w", err)
			}
		}
	}
}

func inputError(err error) error {
	if errors.Is(err, bufio.ErrTooLong) {
		return errors.New("a line is longer than 1 MB; send it in parts")
	}
	return err
}

// pump turns a blocking read into a channel, which closes when there is no more.
func pump[T any](ctx context.Context, read func() (T, bool)) <-chan T {
	values := make(chan T)
	go func() {
		defer close(values)
		for value, ok := read(); ok; value, ok = read() {
			select {
			case values <- value:
			case <-ctx.Done():
				return
			}
		}
	}()
	return values
}

// printable drops the control characters with which a model's text could command the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}
