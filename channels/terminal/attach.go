package terminal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/internal/workspace"
)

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
		err = fmt.Errorf("%s is over the limit of %s", name, workspace.Size(channels.MaxFile))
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
func (c *Client) attachPath(path string) (said string, err error) {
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
	return fmt.Sprintf("%s (%s) goes with your next message.", file.Name, workspace.Size(int64(len(file.Content)))), c.Attach(file)
}
