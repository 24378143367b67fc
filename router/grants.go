package router

import (
	"context"
	"slices"

	"magpie/agent/tools"
	"magpie/internal/workspace"
	"magpie/store"
)

// ToolRule switches groups of tools on or off.
type ToolRule struct {
	// For is "owners", "members", or the id of a person, a group or a place that holds groups.
	For         string
	Allow, Deny []tools.Group
}

// FolderGrant gives chats a folder of the host.
type FolderGrant struct {
	workspace.Folder
	Chats []store.ID // groups, and people for their private chats
}

// toolsOff lists the groups that a turn may not use. A later rule overrides an earlier one.
func (r *Router) toolsOff(origin store.Origin, role role, today store.ID) (off []tools.Group) {
	names := append([]store.ID{"owners", origin.Person, origin.Account, origin.Address.ID(), today}, origin.Within...)
	if role != owner {
		names[0], off = "members", []tools.Group{tools.Browser, tools.System}
	}
	for _, rule := range r.ToolRules {
		if slices.Contains(names, store.ID(rule.For)) {
			off = append(slices.DeleteFunc(off, func(group tools.Group) bool { return slices.Contains(rule.Allow, group) }), rule.Deny...)
		}
	}
	return off
}

// folders lists the host folders of a turn's chat. A person's do not follow them into a group, where others would see them.
func (r *Router) folders(origin store.Origin, today store.ID) (granted []workspace.Folder) {
	for _, grant := range r.Folders {
		if slices.Contains(grant.Chats, origin.Scope()) || slices.Contains(grant.Chats, today) {
			granted = append(granted, grant.Folder)
		}
	}
	return granted
}

// obey runs a command unless its group of tools is off. Listing and cancelling one's tasks always work.
func (r *request) obey(ctx context.Context, c command) error {
	today, err := r.Channels.PlatformAddress(ctx, r.origin.Address)
	if err != nil {
		return err
	}
	action, _ := cutWord(r.args)
	if slices.Contains(r.toolsOff(r.origin, r.role, today.ID()), c.group) && (c.name != "tasks" || action != "" && action != "cancel") {
		r.say("The bot's owner has switched that off for you here.")
		return nil
	}
	return c.run(r, ctx)
}
