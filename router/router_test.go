package router

import (
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/internal/access"
	"magpie/store"
)

func TestWhoIsAnswered(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.expect(private("olga", "hi"), "echo hi (owner: true)")
		r.expect(private("ann", "hi"), "echo hi (owner: false)")
		r.expect(inGroup("team", "guest", "@bot hi"), "echo hi")
		r.expect(inGroup("other", "ann", "@bot hi"), "echo hi")
		r.expect(inGroup("team", "ann", "just talk"), "")
		r.expect(private("guest", "hi"), "test:guest")
		inServer := inGroup("general", "sam", "@bot hi")
		inServer.Within = []string{"team"}
		r.expect(inServer, "echo hi")
		r.expect(onSecond("ann", "hi"), "second:ann")
	})
}

func TestStrangerIsToldTheirIDOnceADay(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.expect(inGroup("other", "A1B2", "talk"), "")
		r.expect(private("A1B2", "hi"), "test:A1B2")
		time.Sleep(23 * time.Hour)
		for _, text := range []string{"hi", "/help", "/remind 1m tea", "/claim"} {
			r.expect(private("A1B2", text), "")
		}
		time.Sleep(time.Hour)
		r.expect(private("A1B2", "/whoami"), "test:A1B2")
		if log := r.log.String(); strings.Count(log, "id=A1B2") != 2 || !strings.Contains(log, "channels.test.allow") {
			r.Errorf("the log shows %s", log)
		}
	})
}

func TestClaimWorksOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Configured, r.router.Code = nil, "CODE42"
		r.expect(private("sam", "hi"), "test:sam")
		r.expect(private("sam", "/claim"), "not the code")
		r.expect(inGroup("other", "other", "/claim CODE42"), "your own account")
		r.expect(private("sam", "/claim code42"), "the owner now")
		r.expect(private("sam", "/whoami"), "test:sam (owner)")
		r.expect(private("eve", "/claim CODE42"), "This bot is private")
		r.expect(private("ann", "/claim CODE42"), "an owner already")
		r.delivered(store.PrivateChat("test:sam"))
		r.router.Configured = append(r.router.Configured, "test:olga")
		r.expect(private("sam", "/whoami"), "")
	})
}

func TestClaimCodeWorksOnEveryDaemonUntilItsOwnRestarts(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Configured = nil
		start := func(daemon int, code string) {
			r.must((&access.Access{Store: r.db, Code: code}).ShareCode(r.Context(), daemon))
		}
		start(1, "STOPPED")
		time.Sleep(24 * time.Hour)
		start(2, "BEFORE")
		start(2, "AFTER")
		start(3, "LAST")
		kept, _ := store.Kind[string]("claim.code").List(r.Context(), r.db, "")
		if len(kept) != 2 || slices.Contains(kept, "AFTER") {
			r.Fatalf("the store has %q, want two hashes", kept)
		}
		for _, wrong := range []string{"", "STOPPED", "BEFORE", kept[0], kept[1]} {
			r.expect(private("sam", "/claim "+wrong), "not the code")
		}
		r.expect(private("sam", "/claim after"), "the owner now")
	})
}

func TestWhatIsACommand(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		help := r.expect(private("ann", "/HELP"), "/remind")
		r.expect(private("ann", "/start"), help)
		r.expect(inGroup("team", "ann", "/whoami"), "test:ann (member).\nThis group is test:team")
		r.expect(private("ann", "/nope"), "There is no command /nope")
		r.expect(inGroup("team", "ann", "/anotherbots"), "")
		r.expect(private("ann", "/etc/hosts is what?"), "echo /etc/hosts")
		forward := private("ann", "/new")
		forward.Forwarded = true
		r.expect(forward, "echo /new")
	})
}

func TestRemindAndTasks(t *testing.T) {
	scenario(t, func(r *rig) {
		receipt := r.expect(inGroup("team", "ann", "/remind 20m 100% tea"), "100% tea\nNext: 2000-01-01 00:20 Sat (UTC)")
		id := strings.TrimSuffix(strings.Fields(receipt)[1], ":")
		r.expect(private("ann", "/remind tea"), "Say when and what")
		r.expect(private("ann", "/remind 1999-01-01 10:00 tea"), "is past")
		r.expect(private("ann", "/tasks"), receipt)
		r.expect(private("ben", "/tasks"), "Nothing is scheduled")
		r.expect(inGroup("team", "ben", "/tasks cancel "+id), "only its creator or an owner")
		r.expect(inGroup("team", "ben", "/tasks cancel"), "/tasks cancel ID")
		r.expect(inGroup("team", "ann", "/tasks cancel "+id), "Cancelled: 100% tea")
		r.expect(private("ann", "/tasks"), "Nothing is scheduled")

		id = strings.TrimSuffix(strings.Fields(r.send(inGroup("team", "ann", "/remind 20m tea")))[1], ":")
		for _, step := range [][3]string{
			{"ann", "edit ID text Green  tea", "Green  tea\nNext: 2000-01-01 00:20"},
			{"ann", "edit ID cron 0 9 L * *", "Then: 2000-02-29 09:00"},
			{"ann", "edit ID times 2", "2 runs left"},
			{"ann", "edit ID times none", "Then: 2000-03-31"},
			{"ann", "edit ID colour red", "To change one"},
			{"ann", "edit ID every 1s", "at least 1m apart"},
			{"ben", "edit ID text mine", "only its creator"},
			{"ben", "pause ID", "only its creator"},
			{"ben", "run ID", "only its creator"},
			{"olga", "pause ID", "Next: paused"},
			{"ben", "resume ID", "only its creator"},
			{"ann", "resume ID", "Next: 2000-01-31 09:00"},
			{"ann", "run ID", "⏰ Green  tea"},
			{"ben", "snooze ID", "only its creator"},
			{"ben", "done", "no such reminder"},
			{"ann", "snooze ID 1h", "Next: 2000-01-01 01:00"},
			{"ann", "done", "Done: Green  tea"},
			{"ben", "history", "marked done"},
		} {
			r.expect(inGroup("team", step[0], "/tasks "+strings.Replace(step[1], "ID", id, 1)), step[2])
		}
		r.expect(private("ann", "/tasks history "+id), "marked done")
		r.expect(private("ben", "/tasks history "+id), "nothing scheduled here")
	})
}
