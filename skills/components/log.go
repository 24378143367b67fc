package components

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/store"
)

const maxLog = 128 << 10

// logFile is what a component's programs have logged while they worked for one chat.
type logFile struct {
	*Registry
	path string
}

func (r *Registry) logOf(c component, origin store.Origin) logFile {
	return logFile{r, r.home(c, "logs", chatName(origin)+".log")}
}

func (l logFile) add(lines ...string) {
	var text strings.Builder
	now := time.Now().Format(time.RFC3339)
	for _, line := range lines {
		fmt.Fprintln(&text, now, line)
	}
	if err := l.append(charset.Tail(text.String(), maxLog/2)); err != nil {
		l.Log.Warn("a component's log cannot be written", "error", err)
	}
}

// append keeps the file within maxLog, by dropping its older half.
func (l logFile) append(text string) error {
	l.logging.Lock()
	defer l.logging.Unlock()
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	mode := os.O_APPEND
	if info, err := os.Stat(l.path); err == nil && info.Size()+int64(len(text)) > maxLog {
		old, err := l.last(maxLog / 2)
		if err != nil {
			return err
		}
		text, mode = old+text, os.O_TRUNC
	}
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// last reads the end of the log.
func (l logFile) last(limit int) (string, error) {
	data, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return charset.Tail(string(data), limit), err
}

// logs shows only what was logged for the caller's chat: the rest may hold other chats' parameters and data.
func (r *Registry) logs(ctx context.Context, call *tools.Call, name string) (string, error) {
	c, err := r.findOwn(ctx, call, name)
	if err != nil {
		return "", err
	}
	text, err := r.logOf(c, call.Origin).last(3000)
	if text == "" {
		text = call.Origin.Lang.F("The component %s has logged nothing for this chat.", name)
	}
	return text, err
}
