package mcp

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/internal/backoff"
)

func TestACallWaitsForItsServersFirstAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		tool                  string
		takes, patience, want time.Duration
		fails, listed         bool
	}{
		"slow":           {tool: "mcp__s__echo", takes: 3 * time.Second, want: 3 * time.Second, listed: true},
		"failing":        {tool: "mcp__s__echo", takes: 3 * time.Second, want: 3 * time.Second, fails: true},
		"too slow":       {tool: "mcp__s__echo", takes: time.Minute, want: startTimeout},
		"stopped":        {tool: "mcp__s__echo", takes: time.Minute, patience: time.Second, want: time.Second},
		"another server": {tool: "mcp__s2__echo", takes: time.Minute},
		"built in":       {tool: "shell", takes: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &wire{server: newFake()}
				r := start(t, Server{Command: []string{"unused"}}, func(ctx context.Context, drop context.CancelCauseFunc) (sdk.Transport, func(), error) {
					if !backoff.Sleep(ctx, c.takes) || c.fails {
						return nil, nil, errors.New("refused")
					}
					return w.dial(ctx, drop)
				})
				ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(c.patience, time.Hour))
				defer cancel()
				began := time.Now()
				r.clients.tools(ctx, true, c.tool)
				if waited, listed := time.Since(began), r.tool("echo").Run != nil; waited != c.want || listed != c.listed {
					t.Errorf("after %v, listed is %v; want %v, %v", waited, listed, c.want, c.listed)
				}
			})
		})
	}
}
