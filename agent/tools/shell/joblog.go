package shell

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/workspace"
)

// latestBytes of a log go to the model when it asks.
const latestBytes = 4000

func logPath(id string) string { return workspace.JobLogs + "/" + id + ".log" }

// createLog makes the file for a job's output in a workspace.
// Commands can leave links and pipes there, hence the root and the flags.
func createLog(dir, id string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("opening the workspace: %w", err)
	}
	defer root.Close()
	var log *os.File
	if err = root.MkdirAll(workspace.JobLogs, 0o700); err == nil {
		log, err = root.OpenFile(logPath(id), os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("the job's output cannot be saved (%w); see that %s is a folder and that the disk has room", err, workspace.JobLogs)
	}
	return log, nil
}

// tail is the end of a log as text of at most limit bytes, in whole lines if it can be.
func (r *Runner) tail(log *os.File, limit int) string {
	// More is read than is kept, so that a secret across the cut is seen whole.
	const margin = 4 << 10
	info, err := log.Stat()
	if err != nil {
		return ""
	}
	data := make([]byte, min(info.Size(), int64(limit+margin)))
	from := info.Size() - int64(len(data))
	n, _ := log.ReadAt(data, from) // a log that shrank meanwhile gives what is left
	data = data[:n]
	if i := bytes.IndexByte(data, '\n'); from > 0 && i >= 0 && i < margin {
		data = data[i+1:] // half a character could mislead the decoder
	}
	text := strings.TrimRight(r.config.Secrets.Hide(decode(data)), "\r\n")
	text = strings.ReplaceAll(text, "\r", "\n") // each state of a progress bar is a line
	if len(text) <= limit {
		return text
	}
	if _, lines, ok := strings.Cut(text[len(text)-limit-1:], "\n"); ok {
		return lines
	}
	return charset.Tail(text, limit)
}
