package router

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"magpie/internal/feature"
	"magpie/internal/workspace"
)

// files is /files. The disk's errors are answers.
func (r *request) files(context.Context) error {
	action, path := cutWord(r.args)
	switch {
	case r.routing && (action == "delete" || action == "restore"):
		return feature.ErrQueueUnsafe
	case r.routing:
		return feature.ErrQueue
	}
	limit := r.Channels.Limits(r.origin.Address.Channel).MaxUpload
	switch err := r.useFiles(action, path, limit); {
	case errors.Is(err, fs.ErrNotExist):
		r.say("There is no file %s. /files lists them.", path)
	case errors.Is(err, workspace.ErrNoOriginal):
		r.say("I have no original of %s. /files lists what can be restored.", path)
	case errors.Is(err, workspace.ErrTooLarge):
		r.say("I cannot send %s: the limit here is %s.", path, workspace.Size(limit))
	case err != nil:
		r.say("That did not work: %v.", err)
	}
	return nil
}

func (r *request) useFiles(action, path string, limit int64) error {
	space, err := r.Workspaces.Open(string(r.origin.Scope()))
	if err != nil {
		return err
	}
	defer space.Close()
	space.SetLimit(r.MaxWorkspace)
	switch {
	case action == "send" && path != "":
		letter := r.origin.Reply("")
		if letter.File, err = r.Channels.Spool.Take(space, path, limit); err != nil {
			return err
		}
		r.Outbox = append(r.Outbox, letter)
	case action == "restore" && path != "":
		return r.restoreFile(space, path)
	case action == "delete" && path != "":
		if !r.needsAdmin() {
			return nil
		}
		if err := space.Remove(path); err != nil {
			return err
		}
		r.say("%s is deleted.", path)
	default:
		return r.listFiles(space)
	}
	return nil
}

// restoreFile needs no admin, as it loses nothing.
func (r *request) restoreFile(space *workspace.Workspace, path string) error {
	switch moved, err := space.Restore(path); {
	case err != nil:
		return err
	case moved != "":
		r.say("%s is as it was sent. What was there is now %s.", path, moved)
	default:
		r.say("%s is as it was sent.", path)
	}
	return nil
}

func (r *request) listFiles(space *workspace.Workspace) error {
	all, err := space.Files()
	if err != nil {
		return err
	}
	restorable := space.Restorable()
	if len(all)+len(restorable) == 0 {
		r.say("There are no files here yet.")
	}
	r.showFiles(all, r.origin.Lang.F("Send /files send PATH or /files delete PATH."))
	r.showFiles(restorable, r.origin.Lang.F("These were changed or deleted after they were sent. For a week, /files restore PATH brings one back."))
	return nil
}

func (r *request) showFiles(files []workspace.File, hint string) {
	var lines []string
	for _, file := range files[:min(len(files), maxListed)] {
		lines = append(lines, fmt.Sprintf("%s · %s · %s", file.Path, workspace.Size(file.Size), r.shortTime(file.Modified)))
	}
	if len(lines) > 0 {
		r.showList(lines, len(files), hint)
	}
}
