package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"mime"
	"path"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/internal/feature"
	"magpie/internal/schema"
)

const maxPictures = 4 // shown with one result

// render gives a result as text. What is not text goes to the workspace, and the text says where.
func render(ctx context.Context, call *feature.Call, server string, result *sdk.CallToolResult) string {
	var parts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, content.Text)
		case *sdk.ImageContent:
			parts = append(parts, keep(ctx, call, server, content.Data, content.MIMEType, ""))
		case *sdk.AudioContent:
			parts = append(parts, keep(ctx, call, server, content.Data, content.MIMEType, ""))
		case *sdk.ResourceLink:
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("[link: %s %s] %s", content.Name, content.URI, content.Description)))
		case *sdk.EmbeddedResource:
			if r := content.Resource; r != nil && len(r.Blob) > 0 {
				parts = append(parts, keep(ctx, call, server, r.Blob, r.MIMEType, r.URI))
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

// keep saves binary content, pictures too so that they can be sent on, and shows what the model can see.
// A failure is only noted, since the tool has run.
func keep(ctx context.Context, call *feature.Call, server string, data []byte, mediaType, uri string) string {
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
		if word != "" && len(word) <= 4 && legal(word) == word {
			return "." + word
		}
	}
	if known, _ := mime.ExtensionsByType(mediaType); len(known) > 0 {
		return known[0]
	}
	return ".bin"
}
