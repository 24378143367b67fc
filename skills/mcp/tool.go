package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/schema"
)

const (
	maxName    = 64
	maxDoc     = 4000
	maxSummary = 60
)

// offer turns a server's tools into the model's. With report, it logs those that it leaves out.
func (c *client) offer(listed []*sdk.Tool, report bool) (offered []feature.Tool) {
	if len(listed) > maxTools && report {
		c.log.Warn("an MCP server has too many tools, and the rest are left out", "limit", maxTools)
	}
	for _, tool := range listed[:min(len(listed), maxTools)] {
		portable, err := schema.Portable(tool.InputSchema)
		if err != nil {
			if report {
				c.log.Warn("an MCP tool is left out", "tool", tool.Name, "error", err)
			}
			continue
		}
		class := feature.Unsafe
		if tool.Annotations != nil && tool.Annotations.ReadOnlyHint {
			class = feature.ReadOnly
		}
		doc := cmp.Or(strings.TrimSpace(tool.Description), strings.TrimSpace(tool.Title), "A tool of "+c.server.Name)
		offered = append(offered, feature.Tool{
			Name: toolName(c.server.Name, tool.Name), Doc: charset.Head(doc, maxDoc), Schema: portable,
			Class: class, Group: feature.MCP, Summary: summary(doc), Run: c.runner(tool.Name, tool.InputSchema),
		})
	}
	return offered
}

// runner sends even arguments that do not fit the schema, since the server may take more than it declares.
// If the call then fails, the error also says what did not fit.
func (c *client) runner(name string, inputSchema any) func(context.Context, *feature.Call, string) (string, error) {
	return func(ctx context.Context, call *feature.Call, raw string) (string, error) {
		args, err := schema.Arguments(raw)
		if err != nil {
			return "", err
		}
		args, misfit := schema.Read(inputSchema).Fit(args)
		result, err := c.call(ctx, &sdk.CallToolParams{Name: name, Arguments: args})
		if err != nil {
			return "", errors.Join(err, misfit)
		}
		text := render(ctx, call, c.server.Name, result)
		if result.IsError {
			return "", errors.Join(errors.New(cmp.Or(text, "the tool failed and gave no reason")), misfit)
		}
		return cmp.Or(text, "[no content]"), nil
	}
}

// toolName ends a name that it had to change with a hash of the original. That keeps it unique
// without regard to the server's other tools, so a saved routine always means the same one.
func toolName(server, tool string) string {
	name := toolPrefix(server) + tool
	if legal(name) == name && len(name) <= maxName {
		return name
	}
	suffix := "_" + shortHash([]byte(tool))
	return charset.Head(legal(name), maxName-len(suffix)) + suffix
}

// toolPrefix starts the names of a server's tools, and of no other's.
func toolPrefix(server string) string { return "mcp__" + server + "__" }

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:6])
}

// legal replaces the characters that providers refuse in a name.
func legal(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}

// summary is the start of a description's first sentence.
func summary(doc string) string {
	text := charset.OneLine(charset.Head(doc, maxDoc))
	for _, end := range []string{". ", "。"} {
		if sentence, _, _ := strings.Cut(text, end); sentence != "" {
			text = sentence
		}
	}
	if len(text) > maxSummary {
		text = charset.Head(text, maxSummary)
		if space := strings.LastIndexByte(text, ' '); space > maxSummary/2 {
			text = text[:space]
		}
	}
	return cmp.Or(strings.TrimRight(text, ".,"), "a tool")
}
