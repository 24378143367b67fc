package router

import (
	"context"
	"errors"
	"slices"

	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

// ToolRule switches groups of tools on or off.
type ToolRule struct {
	// For is "owners", "members", or the id of a person, a group or a place that holds groups.
	For         string
	Allow, Deny []feature.Group
}

// FolderGrant gives chats a folder of the host.
type FolderGrant struct {
	workspace.Folder
	Chats []store.ID // groups, and people for their private chats
}

// toolsOff lists the groups that a turn may not use. A later rule overrides an earlier one.
// The configuration may know a group that has moved by either id, so today is its present one.
func (r *Router) toolsOff(origin store.Origin, role role, today store.ID) (off []feature.Group) {
	rank := store.ID("owners")
	if role != owner {
		rank, off = "members", []feature.Group{feature.Browser, feature.System}
	}
	names := append([]store.ID{rank, origin.Person, origin.Account, origin.Address.ID(), today}, origin.Within...)
	for _, rule := range r.ToolRules {
		if slices.Contains(names, store.ID(rule.For)) {
			off = slices.DeleteFunc(off, func(group feature.Group) bool { return slices.Contains(rule.Allow, group) })
			off = append(off, rule.Deny...)
		}
	}
	return off
}

// MayUse is Allowed for work that needs a group of tools.
func (r *Router) MayUse(ctx context.Context, origin store.Origin, group feature.Group) (store.Origin, bool, error) {
	origin, role, roleErr := r.identify(ctx, origin)
	today, err := r.Channels.PlatformAddress(ctx, origin.Address)
	return origin, role != stranger && !slices.Contains(r.toolsOff(origin, role, today.ID()), group), errors.Join(roleErr, err)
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
