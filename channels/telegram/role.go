package telegram

import (
	"context"
	"strconv"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// roleTimeout is short, because messages wait for a look-up.
const roleTimeout = 3 * time.Second

type role int

const (
	unknownRole role = iota
	memberRole
	adminRole
)

// markRoles sets Admin and Hidden on the commands of groups.
func (a *Adapter) markRoles(ctx context.Context, self *models.User, messages []channels.Message) {
	roles := roster{adapter: a, known: map[seat]role{}}
	for i := range messages {
		m := &messages[i]
		if !m.Chat.Group || !m.MayBeCommand() {
			continue
		}
		if user, _ := strconv.ParseInt(m.Sender, 10, 64); user > 0 {
			m.Admin = roles.of(ctx, seat{m.Chat.Chat, user}) == adminRole
		} else {
			m.Admin = m.Sender == m.Chat.Chat // only an admin can write as the group, but anyone as a channel
		}
		m.Hidden = !self.CanReadAllGroupMessages && roles.of(ctx, seat{m.Chat.Chat, self.ID}) == memberRole
	}
}

// seat is a user in a group.
type seat struct {
	group string
	user  int64
}

// roster looks up roles for one batch of updates. None is kept longer, so a demotion holds at once.
type roster struct {
	adapter *Adapter
	known   map[seat]role
	stalled bool // a look-up timed out, and the batch does not wait for another
}

func (r *roster) of(ctx context.Context, s seat) role {
	if known, ok := r.known[s]; ok || r.stalled {
		return known
	}
	ctx, cancel := context.WithTimeout(ctx, roleTimeout)
	defer cancel()
	found := memberRole
	member, err := r.adapter.bot.GetChatMember(ctx, &bot.GetChatMemberParams{ChatID: s.group, UserID: s.user})
	switch {
	case err != nil || member == nil:
		r.adapter.env.Log.Debug("a role in a group is unknown", "group", s.group, "user", s.user, "error", optional(err))
		found, r.stalled = unknownRole, ctx.Err() != nil
	case member.Owner != nil || member.Administrator != nil:
		found = adminRole
	}
	r.known[s] = found
	return found
}
