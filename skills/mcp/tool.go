package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"path"
	"reflect"
	"slices"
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

// convertTools turns a server's tools into the model's. With report, it logs those that it leaves out.
func (c *client) convertTools(listed []*sdk.Tool, report bool) (offered []feature.Tool) {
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
		args, mismatch := schema.Read(inputSchema).Fit(args)
		result, err := c.call(ctx, &sdk.CallToolParams{Name: name, Arguments: args})
		if err != nil {
			return "", errors.Join(err, mismatch)
		}
		text := render(ctx, call, c.server.Name, result)
		if result.IsError {
			return "", errors.Join(errors.New(cmp.Or(text, "the tool failed and gave no reason")), mismatch)
		}
		return cmp.Or(text, "[no content]"), nil
	}
}

// toolName ends a name that it had to change with a hash of the original. That keeps it unique
// without regard to the server's other tools, so a saved routine always means the same one.
func toolName(server, tool string) string {
	name := toolPrefix(server) + tool
	if sanitize(name) == name && len(name) <= maxName {
		return name
	}
	suffix := "_" + shortHash([]byte(tool))
	return charset.Head(sanitize(name), maxName-len(suffix)) + suffix
}

// toolPrefix starts the names of a server's tools, and of no other's.
func toolPrefix(server string) string { return "mcp__" + server + "__" }

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:6])
}

// sanitize replaces the characters that providers refuse in a name.
func sanitize(name string) string {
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

const maxPictures = 4 // shown with one result

// render gives a result as text. What is not text goes to the workspace, and the text says where.
func render(ctx context.Context, call *feature.Call, server string, result *sdk.CallToolResult) string {
	var parts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, content.Text)
		case *sdk.ImageContent:
			parts = append(parts, saveContent(ctx, call, server, content.Data, content.MIMEType, ""))
		case *sdk.AudioContent:
			parts = append(parts, saveContent(ctx, call, server, content.Data, content.MIMEType, ""))
		case *sdk.ResourceLink:
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("[link: %s %s] %s", content.Name, content.URI, content.Description)))
		case *sdk.EmbeddedResource:
			if r := content.Resource; r != nil && len(r.Blob) > 0 {
				parts = append(parts, saveContent(ctx, call, server, r.Blob, r.MIMEType, r.URI))
			} else if r != nil {
				parts = append(parts, "["+r.URI+"]\n"+r.Text)
			}
		}
	}
	if value := result.StructuredContent; value != nil && !slices.ContainsFunc(parts, func(text string) bool { return repeats(text, value) }) {
		parts = append(parts, string(schema.Encode(value)))
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}

// repeats reports whether a text holds a structured result as JSON, perhaps with a caption.
// Servers wrap a result that is no object in one with a single member, and give the text without it.
func repeats(text string, structured any) bool {
	var written any
	if json.Unmarshal([]byte(text), &written) != nil {
		start := strings.IndexAny(text, "{[")
		if start < 0 || json.NewDecoder(strings.NewReader(text[start:])).Decode(&written) != nil {
			written = text
		}
	}
	same := func(value any) bool { return value == any(text) || reflect.DeepEqual(value, written) }
	members, _ := structured.(map[string]any)
	for _, name := range []string{"result", "content"} {
		if value, wrapped := members[name]; wrapped && len(members) == 1 && same(value) {
			return true
		}
	}
	return same(structured)
}

// saveContent saves binary content, pictures too so that they can be sent on, and shows what the model can see.
// A failure is only noted, since the tool has run.
func saveContent(ctx context.Context, call *feature.Call, server string, data []byte, mediaType, uri string) string {
	file := "downloads/" + server + "-" + shortHash(data) + extension(mediaType, uri)
	note := "saved as " + file
	if err := call.Workspace.Write(file, bytes.NewReader(data)); err != nil {
		note = "not saved: " + err.Error()
	}
	if strings.HasPrefix(mediaType, "image/") && call.Vision && len(call.Pictures) < maxPictures {
		if err := call.Show(ctx, bytes.NewReader(data), int64(len(data))); err != nil {
			note += "; not shown: " + err.Error()
		}
	}
	return fmt.Sprintf("[%s, %s]", cmp.Or(mediaType, "a file"), note)
}

func extension(mediaType, uri string) string {
	if mediaType == "audio/mpeg" {
		return ".mp3"
	}
	_, subtype, _ := strings.Cut(mediaType, "/")
	for _, word := range []string{strings.TrimPrefix(path.Ext(uri), "."), subtype} {
		if word != "" && len(word) <= 4 && sanitize(word) == word {
			return "." + word
		}
	}
	if known, _ := mime.ExtensionsByType(mediaType); len(known) > 0 {
		return known[0]
	}
	return ".bin"
}
