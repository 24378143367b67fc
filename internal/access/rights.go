package access

import (
	"context"
	"slices"

	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

// ToolRule switches groups of tools on or off. A later rule overrides an earlier one.
type ToolRule struct {
	// For is "owners", "members", or the id of a person, a group or a parent of groups, such as a Discord server.
	For         string
	Allow, Deny []feature.Group
}

// FolderGrant gives chats access to a folder of the host. A grant to a person does not apply in groups, where others would see the files.
type FolderGrant struct {
	workspace.Folder
	Chats []store.ID // groups, and people for their private chats
}

// Rights is what someone may do in a chat now.
type Rights struct {
	Origin  store.Origin // as Identify gives it
	Role    Role
	Off     []feature.Group // the groups of tools that they may not use
	Folders []workspace.Folder
}

// Rights returns the rights of an origin's account in its chat, with the role capped at atMost.
func (a *Access) Rights(ctx context.Context, origin store.Origin, atMost Role) (Rights, error) {
	today, err := a.Platforms.PlatformAddress(ctx, origin.Address)
	if err != nil {
		return Rights{Origin: origin}, err
	}
	origin, role, err := a.identify(ctx, origin, today.ID())
	rights, rank := Rights{Origin: origin, Role: min(role, atMost)}, store.ID("owners")
	if rights.Role != Owner {
		rank, rights.Off = "members", []feature.Group{feature.Browser, feature.System}
	}
	names := append([]store.ID{rank, origin.Person, origin.Account, origin.Address.ID(), today.ID()}, origin.Within...)
	for _, rule := range a.ToolRules {
		if slices.Contains(names, store.ID(rule.For)) {
			rights.Off = slices.DeleteFunc(rights.Off, func(group feature.Group) bool { return slices.Contains(rule.Allow, group) })
			rights.Off = append(rights.Off, rule.Deny...)
		}
	}
	for _, grant := range a.Folders {
		if slices.Contains(grant.Chats, origin.Scope()) || slices.Contains(grant.Chats, today.ID()) {
			rights.Folders = append(rights.Folders, grant.Folder)
		}
	}
	return rights, err
}

// MayUse reports whether the person may use the bot and this group of tools.
func (r Rights) MayUse(group feature.Group) bool {
	return r.Role != Stranger && !slices.Contains(r.Off, group)
}

// MayUse brings an origin up to date, and reports whether its person may use a group of tools in its chat.
func (a *Access) MayUse(ctx context.Context, origin store.Origin, group feature.Group) (store.Origin, bool, error) {
	rights, err := a.Rights(ctx, origin, Owner)
	return rights.Origin, rights.MayUse(group), err
}

// ModelsFor lists the models that an owner or a member may choose.
func (a *Access) ModelsFor(isOwner bool) []string {
	return slices.DeleteFunc(slices.Clone(a.Models), func(name string) bool {
		return !isOwner && name != a.Models[0] && !slices.Contains(a.Offered, name)
	})
}
