// Package audit writes the log of tool calls, masks passwords in their arguments, and erases a chat's or a person's data from it.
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
	"slices"
	"strings"

	"gopkg.in/natefinch/lumberjack.v2"

	"magpie/internal/lazyregexp"
)

// New returns a logger that writes a JSON line for each tool call, to files that rotate. The first line creates the file.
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

// erasedCall is what remains of an erased line: everything but the arguments and the error.
type erasedCall struct {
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
	for range 2 { // a file that rotates during the first pass gets a new name, which only a second pass sees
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
		var call erasedCall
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

const (
	omitted = "[omitted]"
	// minEchoed is the length from which an omitted value is looked for elsewhere in a line.
	minEchoed = 4

	secretNames = `pass|pwd|secret|token|key|auth|cookie|credential|session|signature|(?:\b|_)(?:pw|pin|otp|sig)\b`
)

var (
	// privateName matches the arguments to omit. That includes all input to a form or a program, since any of it may be a password.
	privateName = lazyregexp.New(`(?i)^(?:text|values?|input|stdin|body|data|form|fields|headers|script|parameters)$|` + secretNames)
	// inline matches, as its first group, what precedes a secret in a URL's query or on a command line.
	inline = lazyregexp.New(`(?i)((?:[?&]|\s--)[\w-]*(?:` + secretNames + `)[\w-]*[= ]|\bsshpass +-p *|\b(?:mysql\w*|mariadb)\b[^|;&\n]* -p|` +
		`\s(?:-u *|--user[= ])["']?[^\s:]+:|\b(?:cookie|authorization): *(?:\w+ )?)(?:"[^"]*"|'[^']*'|[^\s&"']+)`)
)

// Mask returns a call's arguments and its error without what may be a password.
func Mask(tool, args, failure string) (maskedArgs, maskedFailure string) {
	var m masker
	object, ok := decode(args)
	if !ok {
		return omitted, omitted // the error may quote them
	}
	value := m.omit(tool, object)
	slices.SortFunc(m.values, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	return encode(mapStrings(value, m.hide)), m.hide(failure)
}

// encode writes JSON as slog does, with <, > and & as they are.
func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // every value here was decoded from JSON
	return strings.TrimSpace(text.String())
}

// decode reads an object of arguments, which models sometimes encode twice.
func decode(args string) (object map[string]any, ok bool) {
	_ = json.Unmarshal([]byte(args), &args) // which leaves it alone unless it is a string
	decoder := json.NewDecoder(strings.NewReader(args))
	decoder.UseNumber()
	err := decoder.Decode(&object)
	return object, err == nil || args == ""
}

// masker remembers the values that it has omitted, as an intent or an error may repeat them.
type masker struct{ values []string }

func isPrivate(tool, name string) bool {
	switch tool {
	case "browser": // whatever a model calls the text that it types
		return !slices.Contains([]string{"tool", "args", "id", "after", "action", "url", "ref", "submit", "direction", "offset", "full", "send", "_intent"}, name)
	case "memory", "schedule", "notify":
		return name != "text" && privateName().MatchString(name) // their text is prose, not input to a program
	}
	return privateName().MatchString(name)
}

// omit replaces the private arguments within a decoded value.
func (m *masker) omit(tool string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		if step, ok := value["tool"].(string); ok && tool == "plan" {
			tool = step
		}
		for name, argument := range value {
			if isPrivate(tool, name) {
				mapStrings(argument, m.remember)
				value[name] = omitted
			} else {
				value[name] = m.omit(tool, argument)
			}
		}
	case []any:
		for i := range value {
			value[i] = m.omit(tool, value[i])
		}
	case string:
		var nested any // a plan's steps, or their arguments, may come as a text
		if strings.ContainsAny(value, "{[") && json.Unmarshal([]byte(value), &nested) == nil {
			return m.omit(tool, nested)
		}
	}
	return value
}

func (m *masker) remember(text string) string {
	if len(text) >= minEchoed {
		m.values = append(m.values, text)
	}
	return text
}

func (m *masker) hide(text string) string {
	for _, value := range m.values {
		text = strings.ReplaceAll(text, value, omitted)
	}
	return inline().ReplaceAllString(text, "${1}"+omitted)
}

// mapStrings rewrites each string within a decoded value.
func mapStrings(value any, edit func(string) string) any {
	switch value := value.(type) {
	case string:
		return edit(value)
	case []any:
		for i := range value {
			value[i] = mapStrings(value[i], edit)
		}
	case map[string]any:
		for name := range value {
			value[name] = mapStrings(value[name], edit)
		}
	}
	return value
}
