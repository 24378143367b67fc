package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/workspace"
)

const (
	maxListed = 200
	// maxText is the size up to which a file is decoded.
	maxText = 50 << 20
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" description:"Where to go on in a long file."`
}

// ReadFile is the tool read_file.
func ReadFile() Tool {
	return New("read_file", "Read a text file in the workspace, or list a folder.", ReadOnly,
		func(_ context.Context, call *Call, args readArgs) (string, error) {
			file, info, err := call.Workspace.Open(args.Path)
			if err != nil {
				return "", err
			}
			defer file.Close()
			if info.IsDir() {
				return listFolder(file)
			}
			if info.Size() > maxText {
				return "", fmt.Errorf("%s has %d bytes, and files up to %d can be read", args.Path, info.Size(), maxText)
			}
			data, err := io.ReadAll(io.LimitReader(file, maxText))
			if err != nil {
				return "", err
			}
			text, ok := charset.Decode(data)
			if !ok {
				return "", fmt.Errorf("%s is not text, and only text can be read; it can still be sent", args.Path)
			}
			return page(call.Secrets.Hide(text), args.Offset, call.MaxResult)
		})
}

func page(text string, offset, size int) (string, error) {
	if text == "" {
		return "(empty file)", nil
	}
	if offset < 0 || offset >= len(text) {
		return "", fmt.Errorf("the offset must be below %d", len(text))
	}
	shown := charset.Head(text[offset:], size)
	if end := offset + len(shown); end < len(text) {
		return fmt.Sprintf("%s\n[%d of %d bytes; read on with offset %d]", shown, len(shown), len(text), end), nil
	}
	return shown, nil
}

func listFolder(folder *os.File) (string, error) {
	entries, err := folder.ReadDir(-1)
	if len(entries) == 0 {
		return "(empty folder)", err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		if names[i] = entry.Name(); entry.IsDir() {
			names[i] += "/"
		}
	}
	if slices.Sort(names); len(names) > maxListed {
		names = append(names[:maxListed], fmt.Sprintf("[and %d more]", len(names)-maxListed))
	}
	return strings.Join(names, "\n"), err
}

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// WriteFile is the tool write_file.
func WriteFile() Tool {
	return New("write_file", "Create or replace a text file in the workspace, with its folders.", Keyed,
		func(_ context.Context, call *Call, args writeArgs) (string, error) {
			return fmt.Sprintf("Wrote %d bytes to %s.", len(args.Content), args.Path), call.Workspace.Write(args.Path, strings.NewReader(args.Content))
		})
}

type sendArgs struct {
	Path    string `json:"path"`
	Caption string `json:"caption,omitempty"`
}

// SendFile is the tool send_file.
func SendFile(spool workspace.Spool) Tool {
	return New("send_file", "Send a file from the workspace to the chat.", Keyed,
		func(_ context.Context, call *Call, args sendArgs) (string, error) {
			file, err := spool.Take(call.Workspace, args.Path, call.MaxUpload)
			if errors.Is(err, workspace.ErrTooLarge) {
				call.Outbox = append(call.Outbox, call.Origin.Say("I cannot send %s: the limit here is %s.", path.Base(args.Path), workspace.Size(call.MaxUpload)))
				return "", fmt.Errorf("%w of %s; the person has been told", err, workspace.Size(call.MaxUpload))
			}
			if err != nil {
				return "", err
			}
			letter := call.Origin.Reply(args.Caption)
			letter.Markdown, letter.File = true, file
			call.Outbox = append(call.Outbox, letter)
			return fmt.Sprintf("%s is on its way to the chat.", file.Name), nil
		})
}
