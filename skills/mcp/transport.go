package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/time/rate"

	"magpie/internal/sandbox"
	"magpie/internal/supervise"
)

const (
	exitGrace  = 2 * time.Second // for a program to end by itself once its input is closed
	maxLogLine = 2000
	logBurst   = 50
	logEvery   = 10 * time.Second
)

// dialStdio runs the server's command on the host.
func dialStdio(server Server, log *slog.Logger) dialer {
	output := &programLog{log: log, limiter: rate.NewLimiter(rate.Every(logEvery), logBurst)} // one for all restarts, which repeat their errors
	return func(ctx context.Context, drop context.CancelCauseFunc) (sdk.Transport, func(), error) {
		stdin, requests := io.Pipe()
		replies, stdout := io.Pipe()
		stderr, stray := &supervise.LineWriter{Take: output.add}, &supervise.LineWriter{Take: output.add}
		running, kill := context.WithCancel(context.WithoutCancel(ctx))
		wait, err := supervise.Start(running, sandbox.Spec{
			Argv: server.Command, Env: server.Env, Host: true,
			Stdin: stdin, Stdout: &stdoutFilter{messages: stdout, rest: stray}, Stderr: stderr,
		}, 0)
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
			err := wait()
			stderr.Flush()
			stray.Flush()
			drop(fmt.Errorf("its program ended (%w)", cmp.Or(err, errors.New("exit status 0"))))
		}()
		return &sdk.IOTransport{Reader: replies, Writer: requests, MaxLineLength: maxMessage}, func() { <-gone }, nil
	}
}

// stdoutFilter separates a program's messages from the banners that some print between them, which the SDK cannot skip.
type stdoutFilter struct {
	messages, rest io.Writer
	line           io.Writer // where the line under way goes
}

func (s *stdoutFilter) Write(data []byte) (int, error) {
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

// programLog copies a program's output to the daemon's log, as fast as the limiter allows.
type programLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	omitted int
}

// add leaves a long line out whole: cutting it could halve a secret, which would then escape redaction.
func (p *programLog) add(lines []string) {
	for _, line := range lines {
		switch {
		case len(line) > maxLogLine || !p.limiter.Allow():
			p.omitted++
		case p.omitted > 0:
			p.log.Info("an MCP server says", "text", line, "lines_omitted", p.omitted)
			p.omitted = 0
		default:
			p.log.Info("an MCP server says", "text", line)
		}
	}
}

// errExpired is a server's answer to a request that it has not run.
var errExpired = errors.New("its session expired")

// dialHTTP reaches a server by streamable HTTP.
func dialHTTP(server Server) dialer {
	return func(ctx context.Context, _ context.CancelCauseFunc) (sdk.Transport, func(), error) {
		address, err := url.Parse(server.URL)
		if err != nil {
			return nil, nil, errors.New("its url is not valid")
		}
		pool := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: listTimeout}
		to := &endpoint{ctx, address, server.Headers, &http.Client{Transport: pool, CheckRedirect: stayOnServer}}
		// The SDK quotes its URL in errors, so it is told only the host: a path or query may be a credential.
		return &sdk.StreamableClientTransport{
			Endpoint: address.Scheme + "://" + address.Host, HTTPClient: &http.Client{Transport: to}, MaxEventSize: maxMessage,
		}, pool.CloseIdleConnections, nil
	}
}

// stayOnServer keeps the headers from other hosts, and follows only redirects that say the request has not run.
func stayOnServer(next *http.Request, via []*http.Request) error {
	status, first := next.Response.StatusCode, via[0].URL
	notRun := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	sameServer := next.URL.Scheme == first.Scheme && next.URL.Host == first.Host
	if !notRun || !sameServer || len(via) > 3 {
		return errors.New("it redirects elsewhere; put the final address in its url")
	}
	return nil
}

// endpoint sends the SDK's requests to the configured URL with the configured headers, and bounds the answers.
type endpoint struct {
	ctx     context.Context // of the connection
	url     *url.URL
	headers []string
	client  *http.Client
}

func (e *endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	lifetime, release := e.ctx, context.CancelFunc(func() {})
	if request.Method == http.MethodDelete { // closes the session, after the connection has ended
		lifetime, release = context.WithTimeout(ctx, exitGrace)
	}
	stop := context.AfterFunc(lifetime, cancel)
	end := func() { stop(); release(); cancel() }

	request = request.Clone(ctx)
	request.URL = e.url
	for _, line := range e.headers {
		name, value, _ := strings.Cut(line, ":")
		request.Header.Set(name, strings.TrimSpace(value))
	}
	response, err := e.client.Do(request)
	if err != nil {
		end()
		return nil, errors.Unwrap(err) // without the URL
	}
	response.Body = &body{http.MaxBytesReader(nil, response.Body, maxMessage), end}
	if request.Method == http.MethodPost {
		if err := statusError(request, response.StatusCode); err != nil {
			response.Body.Close()
			return nil, err
		}
	}
	return response, nil
}

func statusError(request *http.Request, status int) error {
	switch {
	case status == http.StatusNotFound && request.Header.Get("Mcp-Session-Id") != "":
		return errExpired
	case status == http.StatusUnauthorized:
		return fmt.Errorf("it answered %d; check the credentials in its headers", status)
	}
	return nil
}

// body frees a request's context when it is closed.
type body struct {
	io.ReadCloser
	end func()
}

func (b *body) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
