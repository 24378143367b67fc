// Package audit is the log of tool calls: its files, what of a call it may hold, and the erasing of a chat's or a person's words from it.
package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/natefinch/lumberjack.v2"
)

// New writes a JSON line for each tool call, to files that rotate. The first line makes the first file.
func New(path string) *slog.Logger {
	rename := func(_ []string, attr slog.Attr) slog.Attr {
		switch attr.Key {
		case slog.LevelKey:
			return slog.Attr{}
		case slog.MessageKey:
			attr.Key = "tool"
		}
		return attr
	}
	files := &lumberjack.Logger{Filename: path, MaxSize: 10, MaxBackups: 10}
	return slog.New(slog.NewJSONHandler(files, &slog.HandlerOptions{ReplaceAttr: rename}))
}

// kept is what remains of a line that is erased: all but the arguments and the error.
type kept struct {
	Time     string `json:"time"`
	Tool     string `json:"tool"`
	Who      string `json:"who"`
	Where    string `json:"where"`
	Session  string `json:"session"`
	Millis   int64  `json:"ms"`
	Approver string `json:"approved_by,omitempty"`
	Person   string `json:"person,omitempty"`
	Outcome  string `json:"outcome"`
}

// Erase removes the arguments and errors of the calls that were made in a chat or its threads, or by a person anywhere, from all logs in a folder.
// Each line is overwritten at its own length, so any daemon can go on appending meanwhile.
func Erase(dir, id string) error {
	var failed error
	for range 2 { // a file that rotates during the first pass gets a name that it has not listed
		files, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		failed = err
		for _, file := range files {
			if filepath.Ext(file.Name()) == ".jsonl" {
				failed = errors.Join(failed, eraseIn(filepath.Join(dir, file.Name()), id))
			}
		}
	}
	return failed
}

func eraseIn(path, id string) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	lines, hint := bufio.NewReader(file), []byte(`":"`+id)
	for offset := int64(0); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return file.Sync()
		}
		if err != nil {
			return err
		}
		var call kept
		if bytes.Contains(line, hint) && json.Unmarshal(line, &call) == nil &&
			(call.Who == id || call.Person == id || strings.HasPrefix(call.Where+"/", id+"/")) {
			padded := bytes.Repeat([]byte(" "), len(line)-1)
			copy(padded, encode(call)) // which is never longer than the line that it came from
			if _, err := file.WriteAt(padded, offset); err != nil {
				return err
			}
		}
		offset += int64(len(line))
	}
}
