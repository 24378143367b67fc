package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
)

func (c Config) ops() []feature.Op {
	ops := []feature.Op{
		{Command: "files send PATH", Queue: feature.Queued, Run: onFile(c.resend)},
		{Command: "files restore PATH", Queue: feature.QueuedOnce, Run: onFile(restoreOriginal)}, // it loses nothing, so it needs no admin
		{Command: "files delete PATH", Queue: feature.QueuedOnce, Need: feature.Admin, Run: onFile(remove)},
		{Command: "files", Queue: feature.Queued, Run: onFile(c.list), Help: i18n.Text("List, resend or delete this chat's files")},
		{Route: "GET /files", Serve: serveList},
		{Route: "GET /file", Serve: atPath(serveFile)},
		{Route: "PUT /file", Serve: atPath(func(r *feature.Request, path string) (any, error) {
			return nil, r.Workspace.Write(path, r.Upload(c.MaxFile))
		})},
		{Route: "DELETE /file", Serve: atPath(func(r *feature.Request, path string) (any, error) { return nil, r.Workspace.Remove(path) })},
	}
	for i := range ops {
		ops[i].Group, ops[i].Workspace = feature.Files, true
	}
	return ops
}

// onFile makes the disk's errors a command's answers.
func onFile(run func(call *feature.Call, path string) error) func(context.Context, *feature.Call, string) error {
	return func(_ context.Context, call *feature.Call, path string) error {
		switch err := run(call, path); {
		case errors.Is(err, fs.ErrNotExist):
			return i18n.Errorf("There is no file %s. /files lists them.", path)
		case errors.Is(err, workspace.ErrNoOriginal):
			return i18n.Errorf("I have no original of %s. /files lists what can be restored.", path)
		case errors.Is(err, workspace.ErrTooLarge):
			return i18n.Errorf("I cannot send %s: the limit here is %s.", path, workspace.FormatSize(call.MaxUpload))
		default:
			return i18n.Show(err)
		}
	}
}

func (c Config) resend(call *feature.Call, path string) error {
	file, err := c.Spool.Take(call.Workspace, path, call.MaxUpload)
	message := call.Origin.Reply("")
	message.File = file
	call.Outbox = append(call.Outbox, message)
	return err
}

func restoreOriginal(call *feature.Call, path string) error {
	moved, err := call.Workspace.Restore(path)
	if moved != "" {
		call.Say("%s is as it was sent. What was there is now %s.", path, moved)
	} else {
		call.Say("%s is as it was sent.", path)
	}
	return err
}

func remove(call *feature.Call, path string) error {
	call.Say("%s is deleted.", path)
	return call.Workspace.Remove(path)
}

func (c Config) list(call *feature.Call, _ string) error {
	all, err := call.Workspace.Files()
	restorable, lang := call.Workspace.Restorable(), call.Origin.Lang
	line := func(file workspace.File) string {
		return fmt.Sprintf("%s · %s · %s", file.Path, workspace.FormatSize(file.Size), file.Modified.In(call.Origin.Location(c.Zone)).Format(feature.ListTime))
	}
	if len(all)+len(restorable) == 0 {
		call.Say("There are no files here yet.")
	}
	if len(all) > 0 {
		feature.List(call, all, line, lang.F("Send /files send PATH or /files delete PATH."))
	}
	if len(restorable) > 0 {
		feature.List(call, restorable, line, lang.F("These were changed or deleted after they were sent. For a week, /files restore PATH brings one back."))
	}
	return err
}

func serveList(_ context.Context, r *feature.Request) (any, error) {
	type file struct {
		Path     string    `json:"path"`
		Size     int64     `json:"size"`
		Modified time.Time `json:"modified"`
	}
	var shown []file
	all, err := r.Workspace.Files()
	for _, one := range all {
		shown = append(shown, file(one))
	}
	return feature.Paginate(r, shown, err)
}

// atPath gives a route the path of its file, and shows the disk's errors.
func atPath(serve func(r *feature.Request, path string) (any, error)) func(context.Context, *feature.Request) (any, error) {
	return func(_ context.Context, r *feature.Request) (any, error) {
		if r.Query("path") == "" {
			return nil, feature.BadRequest("path is missing", "give the file's path in the workspace")
		}
		result, err := serve(r, r.Query("path"))
		return result, i18n.Show(err)
	}
}

func serveFile(r *feature.Request, path string) (any, error) {
	content, info, err := r.Workspace.Open(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		content.Close()
		return nil, feature.BadRequest("that is a folder", "give the path of a file")
	}
	return feature.Download(info.Name(), content), nil
}
