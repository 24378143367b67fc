package router

import (
	"context"
	"fmt"
	"testing"
	"time"

	"magpie/internal/access"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/skills/routines"
	"magpie/store"
)

func TestToolsAndFoldersGoByRoleAndChat(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.ToolRules = []access.ToolRule{
			{For: "members", Deny: []feature.Group{feature.Shell}},
			{For: "test:ann", Allow: []feature.Group{feature.Shell, feature.Browser}},
			{For: "test:team", Deny: []feature.Group{feature.Web}},
		}
		r.router.Folders = []access.FolderGrant{{Folder: workspace.Folder{Name: "logs"}, Chats: []store.ID{"test:olga"}}, {Folder: workspace.Folder{Name: "repo"}, Chats: []store.ID{"test:team"}}}
		r.agent = func(ctx context.Context, work *feature.Work) error {
			got := fmt.Sprint(work.Off)
			for _, folder := range work.Folders {
				got += " " + folder.Name
			}
			r.must(r.db.Apply(ctx, store.Effects{Outbox: []store.Outgoing{work.Turn.Origin.Reply(got)}}))
			return r.echo(ctx, work)
		}
		r.start()
		r.expect(private("olga", "hi"), "[] logs|")
		r.expect(private("ben", "hi"), "[browser system shell]|")
		r.expect(private("ann", "hi"), "[system]|")
		r.expect(inGroup("team", "olga", "@bot hi"), "[web] repo|")
		r.expect(inGroup("other", "olga", "@bot hi"), "[]|")

		r.add(routines.Feature(time.UTC))
		r.expect(private("olga", "/run daily"), "[] logs|echo daily (owner: true)")
		r.expect(inGroup("other", "olga", "/run daily"), "[browser system shell]|echo daily (owner: false)")

		r.router.ToolRules = []access.ToolRule{{For: "members", Deny: []feature.Group{feature.Schedules}}}
		r.expect(private("ben", "/remind 1h tea"), "switched that off")
		r.expect(private("ben", "/tasks resume x"), "switched that off")
		r.expect(private("ben", "/tasks list"), "Nothing is scheduled")
		r.expect(private("ben", "/tasks"), "Nothing is scheduled")
		r.expect(private("olga", "/remind 1h tea"), "Reminder")
	})
}

// park leaves a session waiting for an approval that was asked for in the team.
func (r *rig) park(id store.SessionID, request string) {
	olga := store.Origin{Account: "test:olga", Address: team}
	r.must(r.db.Apply(r.Context(), store.Effects{Inbox: []store.Input{{Session: id, Kind: store.Instruction}}}))
	claimed, _, err := r.db.Claim(r.Context(), "", 1)
	r.must(err)
	r.must(r.db.Commit(r.Context(), claimed[0].Lease, store.Step{
		Turn:    &store.Turn{Origin: olga, Approval: &store.Approval{ID: request, Asked: time.Now(), Expires: time.Now().Add(time.Minute)}},
		Effects: store.Effects{Records: []store.Record{feature.Approvals.Put(store.ID(team.Key()), string(id), id)}},
	}))
}

func TestOnlyAnOwnerInThatChatDecides(t *testing.T) {
	scenario(t, func(r *rig) {
		r.park(team.Session(), "aaa")
		r.park("test/job/1", "bbb")
		r.park("test/job/2", "ccc")
		admin := inGroup("team", "ann", "/approve aaa")
		admin.Admin = true
		r.expect(admin, "Only an owner")
		r.expect(private("olga", "/approve aaa"), "Nothing like that")
		r.expect(inGroup("team", "olga", "/approve"), "Several")
		r.expect(inGroup("team", "olga", "/approve AAA"), "Approved")
		r.expect(inGroup("team", "olga", "/deny aaa"), "Nothing like that")
		r.expect(inGroup("team", "olga", "/deny bbb"), "Denied")
		time.Sleep(time.Minute)
		r.expect(inGroup("team", "olga", "/approve"), "Nothing like that")
		for id, want := range map[store.SessionID]string{team.Session(): "test:olga true", "test/job/1": "test:olga false", "test/job/2": " false"} {
			session, err := r.db.Session(r.Context(), id)
			r.must(err)
			if got := fmt.Sprintf("%s %v", session.Turn.Approval.By, session.Turn.Approval.Granted); got != want {
				r.Errorf("%s: %q, want %q", id, got, want)
			}
		}
	})
}

func TestApprovalIsOnlyForARequestThatWasShown(t *testing.T) {
	scenario(t, func(r *rig) {
		delayed := inGroup("team", "olga", "/approve")
		delayed.At = time.Now()
		time.Sleep(2 * time.Second)
		r.park(team.Session(), "aaa")
		r.expect(delayed, "before the newest request")
		r.must(r.db.Apply(r.Context(), store.Effects{Outbox: []store.Outgoing{{To: team, Tries: 1, Buttons: []store.Button{{Text: "/approve aaa"}}}}}))
		r.expect(inGroup("team", "olga", "/approve"), "before the newest request")
		r.expect(inGroup("team", "olga", "/approve"), "Approved")
	})
}
