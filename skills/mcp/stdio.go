package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/time/rate"

	"magpie/internal/sandbox"
)

const (
	exitGrace  = 2 * time.Second // for a program to end by itself once its input is closed
	maxLogLine = 2000
	logBurst   = 50
	logEvery   = 10 * time.Second
)

// dialStdio runs the server's command on the host.
func dialStdio(server Server, log *slog.Logger) dialer {
	lines := rate.NewLimiter(rate.Every(logEvery), logBurst) // across restarts, which repeat their complaints
	return func(ctx context.Context, drop context.CancelCauseFunc) (sdk.Transport, func(), error) {
		stdin, requests := io.Pipe()
		replies, stdout := io.Pipe()
		stderr, stray := &logWriter{log: log, lines: lines}, &logWriter{log: log, lines: lines}
		running, kill := context.WithCancel(context.WithoutCancel(ctx))
		process, err := sandbox.Start(running, sandbox.Spec{
			Argv: server.Command, Env: server.Env, Host: true,
			Stdin: stdin, Stdout: &sieve{messages: stdout, rest: stray}, Stderr: stderr,
		})
		if err != nil {
			kill()
			return nil, nil, fmt.Errorf("its command cannot start: %w", err)
		}
		context.AfterFunc(ctx, func() {
			_, _ = requests.Close(), replies.Close() // closing a pipe cannot fail
			time.AfterFunc(exitGrace, kill)
		})
		gone := make(chan struct{})
		go func() {
			defer close(gone)
			result, err := process.Wait()
			stderr.flush()
			stray.flush()
			drop(cmp.Or(err, fmt.Errorf("its program exited with status %d", result.Status)))
		}()
		return &sdk.IOTransport{Reader: replies, Writer: requests, MaxLineLength: maxMessage}, func() { <-gone }, nil
	}
}

// sieve parts a program's messages from the banners that some print between them, which the SDK cannot skip.
type sieve struct {
	messages, rest io.Writer
	line           io.Writer // where the line under way goes
}

func (s *sieve) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if s.line == nil {
			s.line = s.rest
			if part[0] == '{' {
				s.line = s.messages
			}
		}
		_, _ = s.line.Write(part) // an error would kill a program that is being given time to exit
		if part[len(part)-1] == '\n' {
			s.line = nil
		}
	}
	return len(data), nil
}

// logWriter logs a program's lines, as many as the limiter allows.
type logWriter struct {
	log     *slog.Logger
	lines   *rate.Limiter
	line    []byte
	omitted int
}

func (w *logWriter) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		w.line = append(w.line, part[:min(len(part), maxLogLine+1-len(w.line))]...)
		if part[len(part)-1] == '\n' {
			w.flush()
		}
	}
	return len(data), nil
}

// flush leaves a long line out whole: cutting it could halve a secret, which would then escape redaction.
func (w *logWriter) flush() {
	switch text := bytes.TrimSpace(w.line); {
	case len(text) == 0:
	case len(w.line) > maxLogLine || !w.lines.Allow():
		w.omitted++
	case w.omitted > 0:
		w.log.Info("an MCP server says", "text", string(text), "lines_omitted", w.omitted)
		w.omitted = 0
	default:
		w.log.Info("an MCP server says", "text", string(text))
	}
	w.line = w.line[:0]
}
