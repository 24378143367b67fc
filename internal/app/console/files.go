package console

import (
	"time"

	"magpie/channels"
	"magpie/internal/workspace"
)

// inWorkspace gives a handler the scope's workspace.
func inWorkspace(serve func(*call, *workspace.Workspace) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		space, err := c.Router.Workspaces.Open(string(c.scope.Scope()))
		if err != nil {
			return nil, err
		}
		defer space.Close()
		space.SetLimit(c.Agent.MaxWorkspace)
		return serve(c, space)
	}
}

// atPath is inWorkspace for a handler of one file.
func atPath(serve func(*call, *workspace.Workspace, string) (any, error)) func(*call) (any, error) {
	return inWorkspace(func(c *call, space *workspace.Workspace) (any, error) {
		if c.query("path") == "" {
			return nil, badRequest("path is missing", "give the file's path in the workspace")
		}
		return serve(c, space, c.query("path"))
	})
}

func (c *call) files(space *workspace.Workspace) (any, error) {
	type file struct {
		Path     string    `json:"path"`
		Size     int64     `json:"size"`
		Modified time.Time `json:"modified"`
	}
	var shown []file
	all, err := space.Files()
	for _, one := range all {
		shown = append(shown, file(one))
	}
	return pageOf(c, shown, err)
}

func (c *call) file(space *workspace.Workspace, path string) (any, error) {
	content, info, err := space.Open(path)
	if err != nil {
		return nil, refused(err)
	}
	if info.IsDir() {
		content.Close()
		return nil, badRequest("that is a folder", "give the path of a file")
	}
	return download(info.Name(), content), nil
}

func (c *call) putFile(space *workspace.Workspace, path string) (any, error) {
	return nil, refused(space.Write(path, c.upload(channels.MaxFile)))
}

func (c *call) deleteFile(space *workspace.Workspace, path string) (any, error) {
	return nil, refused(space.Remove(path))
}
