package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"mime"
	"path"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/agent/tools"
)

const maxPictures = 4 // shown with one result

// render gives a result as text. What is not text goes to the workspace, and the text says where.
func render(ctx context.Context, call *tools.Call, server string, result *sdk.CallToolResult) string {
	var parts []string
	hasText := false
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, content.Text)
			hasText = hasText || content.Text != ""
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
	// Servers are asked to repeat structured content as text, so it is needed only without any.
	if !hasText && result.StructuredContent != nil {
		data, _ := json.Marshal(result.StructuredContent) // it came from JSON
		parts = append(parts, string(data))
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}

// keep saves binary content, pictures too so that they can be sent on, and shows what the model can see.
// A failure is only noted, since the tool has run.
func keep(ctx context.Context, call *tools.Call, server string, data []byte, mediaType, uri string) string {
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
