// Package mcp offers the tools of Model Context Protocol servers to the model.
//
// Start at client.go, which keeps one server connected through transport.go. tool.go turns its tools into the model's.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"magpie/internal/feature"
	"magpie/internal/web"
)

// Clients keeps a connection to each configured server.
type Clients struct{ all []*client }

// New prepares for servers that are valid and have distinct names. Nothing connects before the feature's Run.
func New(servers []Server, log *slog.Logger) *Clients {
	var clients Clients
	for _, server := range servers {
		clients.all = append(clients.all, newClient(server, log.With("mcp", server.Name)))
	}
	return &clients
}

// Feature brings the servers' tools.
func (c *Clients) Feature() feature.Feature {
	return feature.Feature{Name: "mcp", Hooks: feature.Hooks{Tools: c.tools}, Run: c.run}
}

// run keeps the servers connected until ctx ends, and returns when their programs have stopped.
func (c *Clients) run(ctx context.Context, _ string) {
	var running sync.WaitGroup
	for _, client := range c.all {
		running.Go(func() { client.run(ctx) })
	}
	running.Wait()
}

// tools lists each server's last known tools. It waits, for startTimeout at most,
// only until the first attempt to connect to the called tool's server has ended.
func (c *Clients) tools(ctx context.Context, owner bool, called string) (all []feature.Tool) {
	for _, client := range c.all {
		if strings.HasPrefix(called, toolPrefix(client.server.Name)) {
			select {
			case <-client.tried:
			case <-ctx.Done():
			case <-time.After(startTimeout):
			}
		}
		if owner || client.server.Members {
			client.mu.Lock()
			all = append(all, client.tools...)
			client.mu.Unlock()
		}
	}
	return all
}

const maxServerName = 24

// Server says how to reach one server: by Command or by URL.
type Server struct {
	Name    string
	Command []string
	Env     []string // NAME=value
	URL     string
	Headers []string // Name: value
	Members bool     // members get its tools too
}

// Validate says what is wrong with the settings. Its errors quote no value, since any may be a secret.
func (s Server) Validate() error {
	switch {
	case s.Name == "" || len(s.Name) > maxServerName || sanitize(s.Name) != s.Name:
		return fmt.Errorf("name must be 1 to %d letters, digits, - or _", maxServerName)
	case strings.Contains(s.Name+"_", "__"):
		return errors.New("name must not hold __ or end in _, since __ parts it from a tool's name")
	case (len(s.Command) == 0) == (s.URL == ""):
		return errors.New("set either command or url")
	case s.URL == "":
		return s.validateCommand()
	}
	return s.validateURL()
}

func (s Server) validateCommand() error {
	if len(s.Headers) > 0 {
		return errors.New("headers go with url; a command takes env")
	}
	if program := s.Command[0]; !filepath.IsAbs(program) && (filepath.Base(program) != program || strings.Contains(program, " ")) {
		return errors.New("command must be a list that starts with a program's name or absolute path, such as [node, /srv/mcp.js]")
	}
	for i, pair := range s.Env {
		if name, _, ok := strings.Cut(pair, "="); !ok || name == "" || strings.Contains(name, " ") {
			return fmt.Errorf("env[%d] must be written NAME=value", i)
		}
	}
	return nil
}

func (s Server) validateURL() error {
	if len(s.Env) > 0 {
		return errors.New("env goes with command; a url takes headers")
	}
	if u, err := url.Parse(s.URL); err != nil || !web.IsHTTP(u) {
		return errors.New("url must start with http:// or https:// and name a host")
	}
	for i, line := range s.Headers {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf(`headers[%d] must be one quoted line, "Name: value"`, i)
		}
	}
	return nil
}

// Secrets lists the values to redact: passwords in URLs, and variables, headers and URL parameters that
// are named like credentials. Hiding every value would blank out ordinary words and paths.
func (s Server) Secrets() (secrets []string) {
	add := func(name, value string) {
		named := func(word string) bool { return strings.Contains(strings.ToLower(name), word) }
		if value != "" && slices.ContainsFunc([]string{"key", "token", "secret", "pass", "auth", "credential", "cookie"}, named) {
			secrets = append(secrets, value)
		}
	}
	urls := append([]string{s.URL}, s.Command...)
	for _, pair := range s.Env {
		name, value, _ := strings.Cut(pair, "=")
		add(name, value)
		urls = append(urls, value)
	}
	for _, line := range s.Headers {
		name, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if _, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(name, "Authorization") {
			value = token
		}
		add(name, value)
	}
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil {
			password, _ := u.User.Password()
			add("password", password)
			for name, values := range u.Query() {
				add(name, values[0])
			}
		}
	}
	return secrets
}
