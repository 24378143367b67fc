package discord

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/bwmarrin/discordgo"
)

const (
	adminPermissions = discordgo.PermissionAdministrator | discordgo.PermissionManageServer | discordgo.PermissionManageChannels
	// adminTimeout bounds how long finding an admin holds up other messages.
	adminTimeout = 2 * time.Second
	// keepServer lets a burst of commands share a look-up, even a failed one.
	keepServer = 10 * time.Second
)

// server says who manages a Discord server.
type server struct {
	id    string
	asked time.Time

	Owner string `json:"owner_id"`
	Roles []struct {
		ID          string `json:"id"`
		Permissions uint64 `json:"permissions,string"`
	} `json:"roles"`
}

// isAdmin reports whether a message's author is known to manage its server.
func (a *Adapter) isAdmin(ctx context.Context, m *message) bool {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	lookUp := func(path string, into any) bool {
		err := a.api.call(ctx, http.MethodGet, guildPath(m.GuildID)+path, nil, into)
		if err != nil {
			a.env.Log.Warn("could not tell who manages a Discord server", "id", m.GuildID, "error", err)
		}
		return err == nil
	}
	if a.server.id != m.GuildID || time.Since(a.server.asked) > keepServer {
		a.server = server{id: m.GuildID, asked: time.Now()}
		lookUp("", &a.server)
	}
	if a.server.Owner == m.Author.ID {
		return true
	}
	if a.server.Roles == nil { // the look-up failed
		return false
	}
	author := m.Member
	if author.Roles == nil && !lookUp("/members/"+url.PathEscape(m.Author.ID), &author) {
		return false
	}
	for _, role := range a.server.Roles {
		held := role.ID == m.GuildID || slices.Contains(author.Roles, role.ID) // @everyone has the server's id
		if held && role.Permissions&adminPermissions != 0 {
			return true
		}
	}
	return false
}
