package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/internal/events"
	"magpie/internal/workspace"
)

// stopTimeout is how long an interrupted script waits to hear that its turn has stopped.
const stopTimeout = 5 * time.Second

var (
	errClosed      = errors.New("the chat was closed: the daemon has stopped, or another terminal has taken over")
	errInterrupted = errors.New("interrupted")
	errTooLong     = errors.New("a message is longer than 1 MB; attach it as a file")
)

// Client is the person's side of the chat. Once files are attached, one of Ask, Pipe and Talk is run.
type Client struct {
	conn     *websocket.Conn
	frames   <-chan frame
	close    context.CancelFunc
	lastIdle int64 // the number of the last Idle that was sent
}

// NewClient takes over a connection to the adapter.
func NewClient(conn *websocket.Conn) *Client {
	ctx, cancel := context.WithCancel(context.Background())
	frames := pump(ctx, func() (frame, bool) {
		var f frame
		err := conn.ReadJSON(&f)
		return f, err == nil
	})
	return &Client{conn: conn, close: cancel, frames: frames}
}

// Close leaves the chat.
func (c *Client) Close() {
	c.close()
	c.conn.Close()
}

// send sends a text, which may be empty, and asks to be told when all is answered.
func (c *Client) send(text string) error {
	if len(text) > MaxText {
		return errTooLong
	}
	c.lastIdle++
	if c.conn.WriteJSON(frame{Text: text, Idle: c.lastIdle}) != nil {
		return errClosed
	}
	return nil
}

// ended returns an error if the result of a receive from frames means that the connection has ended.
func ended(f frame, open bool) error {
	if !open {
		return errClosed
	}
	if f.Error != "" {
		return errors.New(Printable(f.Error))
	}
	return nil
}

// exchange sends a text and, until all is answered, hands texts to show and prints tool calls as progress.
func (c *Client) exchange(ctx context.Context, text string, progress io.Writer, show func(frame)) error {
	err := c.send(text)
	for err == nil {
		select {
		case <-ctx.Done():
			return errInterrupted
		case f, open := <-c.frames:
			err = ended(f, open)
			switch {
			case f.Idle == c.lastIdle:
				return nil
			case f.Event != nil:
				fmt.Fprintln(progress, describe(*f.Event))
			case f.Text != "":
				show(f)
			}
		}
	}
	return err
}

// Pipe sends the lines of in, each once the last is answered, and prints what comes, until in or ctx ends.
func (c *Client) Pipe(ctx context.Context, in io.Reader, out, progress io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The added line makes even an empty script wait for the messages that were held for it.
	input := bufio.NewScanner(io.MultiReader(in, strings.NewReader("\n")))
	input.Buffer(nil, MaxText)
	lines := pump(ctx, func() (string, bool) {
		more := input.Scan()
		return strings.TrimSpace(input.Text()), more
	})
	show := func(f frame) { fmt.Fprintln(out, Printable(f.Text)) }
	var err error
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case f, open := <-c.frames:
			err = ended(f, open)
			if f.Text != "" {
				show(f)
			}
		case line, more := <-lines:
			if !more {
				return inputError(input.Err())
			}
			if path, ok := attachCommand(line); ok {
				_, err = c.attachPath(path)
			} else {
				err = c.exchange(ctx, line, progress, show)
			}
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func inputError(err error) error {
	if errors.Is(err, bufio.ErrTooLong) {
		return errTooLong
	}
	return err
}

// Ask prints the answer to one question on out, and all else on progress. If ctx ends first, it stops the turn.
func (c *Client) Ask(ctx context.Context, question string, out, progress io.Writer) error {
	// First wait for held messages and any running turn, so that neither is mistaken for the answer or affected by the question.
	asProgress := func(f frame) { fmt.Fprintln(progress, Printable(f.Text)) }
	if err := c.exchange(ctx, "", progress, asProgress); err != nil {
		return err
	}
	command, answered := isCommand(question), false
	err := c.exchange(ctx, question, progress, func(f frame) {
		if f.Answer || f.Reply && command && !answered {
			answered = true
			fmt.Fprintln(out, Printable(strings.TrimRight(f.Text, "\n")))
		} else {
			asProgress(f)
		}
	})
	switch {
	case ctx.Err() != nil:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		_ = c.exchange(ctx, "/stop", progress, func(frame) { cancel() }) // background subagents go on, and are not waited for
		return errInterrupted
	case err == nil && !answered:
		return errors.New("there is no answer")
	}
	return err
}

// isCommand tells "/status" from a text that starts with a path.
func isCommand(text string) bool {
	return strings.HasPrefix(text, "/") && strings.Count(strings.Fields(text)[0], "/") == 1
}

// describe is the line for a tool call, or for a line of the log.
func describe(e events.Event) string {
	if e.Kind == events.Log {
		return OneLine("log: " + e.Detail)
	}
	mark := "✓"
	if e.Outcome != "ok" {
		mark = "✗"
	}
	return OneLine(fmt.Sprintf("%s %s (%.1f s) %s", mark, e.Name, float64(e.Millis)/1000, e.Detail))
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

// File is a file to attach.
type File struct {
	Name    string
	Content []byte
}

// ReadFile reads a file to attach.
func ReadFile(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	return Read(filepath.Base(path), file)
}

// Read reads a file to attach, and refuses one that is empty or too large.
func Read(name string, from io.Reader) (File, error) {
	content, err := io.ReadAll(io.LimitReader(from, channels.MaxFile+1))
	switch {
	case err != nil:
	case len(content) == 0:
		err = fmt.Errorf("%s is empty", name)
	case len(content) > channels.MaxFile:
		err = fmt.Errorf("%s is over the limit of %s", name, workspace.FormatSize(channels.MaxFile))
	}
	return File{name, content}, err
}

// Attach makes a file go with the next message.
func (c *Client) Attach(file File) error {
	if c.conn.WriteJSON(frame{File: file.Name}) != nil || c.conn.WriteMessage(websocket.BinaryMessage, file.Content) != nil {
		return errClosed
	}
	return nil
}

// attachCommand reads a line of the form "/attach PATH".
func attachCommand(line string) (path string, ok bool) {
	command, path, _ := strings.Cut(line, " ")
	return strings.TrimSpace(path), command == "/attach"
}

// attachPath attaches the file at a path that a person typed, and returns what to tell them.
func (c *Client) attachPath(path string) (confirmation string, err error) {
	if path == "" {
		return "", errors.New("name a file: /attach PATH")
	}
	if _, err := os.Stat(path); err != nil { // a file that is dragged onto a terminal comes quoted for a shell
		path = strings.ReplaceAll(strings.Trim(path, `'"`), `\ `, " ")
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
			path = home + path[1:]
		}
	}
	file, err := ReadFile(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s (%s) goes with your next message.", file.Name, workspace.FormatSize(int64(len(file.Content)))), c.Attach(file)
}
