package router

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/store"
)

var olgasChat = store.PrivateChat("test:olga")

func TestOwnersHearOfAStrangerOnceAndAreNotFlooded(t *testing.T) {
	scenario(t, func(r *rig) {
		const perHour = 5
		knock := func() string {
			for i := range perHour + 2 {
				message := private(fmt.Sprint("s", i), "hi")
				message.Name = "/allow evil"
				r.send(message)
			}
			return r.delivered(olgasChat)
		}
		for _, want := range []int{perHour, 2, 0} {
			if told := knock(); strings.Count(told, "/allow") != want {
				r.Errorf("want %d announcements, got %q", want, told)
			}
			time.Sleep(25 * time.Hour)
		}
	})
}

func TestAllowAndRevoke(t *testing.T) {
	scenario(t, func(r *rig) {
		r.expect(private("ann", "/allow sam"), "Only an owner")
		r.expect(private("sam", "/allow sam"), "private")
		r.delivered(olgasChat)
		for _, bad := range []string{"", "here", "nowhere:1", "@sam", "test:*"} {
			r.expect(private("olga", "/allow "+bad), "Give an id")
		}
		r.expect(private("olga", "/allow sam"), "test:sam is allowed")
		r.expect(private("sam", "/whoami"), "(member)")
		r.expect(private("olga", "/revoke olga"), "is an owner")

		r.expect(private("olga", "/revoke test:ann"), "no longer")
		r.expect(inGroup("team", "ann", "/whoami"), "private")
		r.expect(private("olga", "/allow ann"), "allowed now")
		r.expect(private("ann", "/whoami"), "(member)")

		hidden := inGroup("club", "olga", "/allow here")
		hidden.Hidden = true
		r.expect(hidden, "hides this group's ordinary messages")
		r.expect(inGroup("club", "guest", "/whoami"), "(member)")
		r.expect(inGroup("team", "olga", "/revoke here"), "test:team is no longer")
		r.expect(inGroup("team", "guest", "/whoami"), "private")
		r.expect(inGroup("team", "ben", "/whoami"), "private")
		r.expect(private("ben", "/whoami"), "(member)")
	})
}

// code asks for a link code, and returns the command that uses it.
func (r *rig) code(from string) string {
	answer := r.expect(private(from, "/link"), "ten minutes")
	return answer[strings.LastIndex(answer, "/link "):]
}

func TestLinkSharesRoleFilesAndTasksUntilUnlink(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.router.Allow["second"] = []string{"o2"}
		r.writeFile("test:olga", "notes.txt", "first")
		r.writeFile("second:o2", "notes.txt", "second")
		r.send(private("olga", "/remind 1h tea"))
		r.send(onSecond("o2", "/remind 2h cake"))

		code := r.code("olga")
		r.expect(private("sam", code), "another platform")
		r.expect(onSecond("o2", code), "This gives test:olga your memories")
		r.expect(onSecond("o2", strings.ToLower(code)+" YES"), "are linked now")
		r.expect(private("ben", code), "wrong, used or too old")
		r.expect(onSecond("o2", "/whoami"), "second:o2 (owner).\nYou are also test:olga")
		r.expect(onSecond("o2", "/files"), "from-second/notes.txt")
		r.expect(onSecond("o2", "/tasks"), "tea")
		r.expect(private("olga", "/tasks"), "cake")
		if accounts, _ := r.router.Accounts(r.Context(), "test:olga"); len(accounts) != 2 {
			r.Errorf("her accounts are %+v", accounts)
		}

		r.expect(private("olga", "/unlink"), "second:o2 is on its own again")
		r.expect(onSecond("o2", "/unlink"), "no such link")
		r.expect(onSecond("o2", "/whoami"), "(member)")
		seen := r.expect(onSecond("o2", "/tasks"), "cake") + r.expect(onSecond("o2", "/files"), "notes.txt")
		if strings.Contains(seen, "tea") || strings.Contains(seen, "from-second") || strings.Contains(r.send(private("olga", "/tasks")), "cake") {
			r.Errorf("they still share: %s", seen)
		}
	})
}

func TestLinkCodesAreSafe(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.router.Configured = append(r.router.Configured, "second:o2")
		r.expect(onSecond("o2", r.code("ann")), "more rights")
		r.expect(private("ann", "/whoami"), "(member)")

		posted := r.code("ann")
		r.expect(inGroup("team", "ann", posted), "only in a private chat")
		r.expect(private("ben", posted), "wrong, used or too old")

		old := r.code("ann")
		time.Sleep(10 * time.Minute)
		r.expect(onSecond("a2", old), "This bot is private")
		r.expect(onSecond("a2", "/link"), "")
		r.expect(onSecond("a2", r.code("ann")), "are linked now")

		r.expect(private("olga", "/revoke second:a2"), "test:ann and second:a2 are linked")
		r.expect(private("ann", "/whoami"), "This bot is private")
		r.expect(onSecond("a2", r.code("ben")), "")
	})
}

func TestOwnerIsKnownInGroupsByAnotherID(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.writeFile("test:olga", "secret.txt", "x")
		r.expect(private("ann", "/link test:ben"), "Only an owner")
		r.expect(private("olga", "/link test:ben"), "In groups, test:ben")
		r.expect(inGroup("club", "ben", "/whoami"), "(owner)")
		r.expect(private("ben", "/whoami"), "(member)")
		r.expect(private("ben", "/files"), "no files")
		r.expect(private("ben", "/unlink test:ben"), "no such link")
		r.expect(private("olga", "/revoke ben"), "linked to one")
		r.expect(private("olga", "/whoami"), "also test:ben")
		r.expect(private("olga", "/unlink"), "test:ben is on its own")
		r.expect(inGroup("club", "ben", "/whoami"), "(member)")
	})
}

func TestLanguageFollowsThePersonUnlessChosen(t *testing.T) {
	scenario(t, func(r *rig) {
		langOf := func(text, tag string) string {
			message := private("ann", text)
			message.Lang = tag
			r.send(message)
			message.Text = "/whoami"
			effects, err := r.router.Route(r.Context(), message)
			r.must(err)
			return string(effects.Outbox[0].Lang)
		}
		for i, step := range [][3]string{
			{"hi", "fr", "en"}, {"hi", "ja-JP", "ja"}, {"確認", "", "ja"}, {"what is the weather like", "ja", "en"}, {"明天天气怎么样", "en", "zh"},
			{"ok", "en", "zh"}, {"/lang ja", "", "ja"}, {"明天天气怎么样", "", "ja"}, {"/lang klingon", "", "ja"}, {"/lang auto", "", "zh"},
		} {
			if got := langOf(step[0], step[1]); got != step[2] {
				r.Errorf("step %d, %q: %s, want %s", i, step[0], got, step[2])
			}
		}
	})
}

func TestTimezone(t *testing.T) {
	scenario(t, func(r *rig) {
		r.tasks.ZoneIsHosts = true
		r.expect(private("ann", "/remind 2000-01-02 09:00 tea"), "(UTC)|Which time zone")
		r.expect(private("ann", "/timezone america/new york"), "1999-12-31 19:00 Fri (America/New_York).|Your reminders have followed")
		r.expect(inGroup("team", "ann", "/remind 18:30 cake"), "2000-01-01 18:30 Sat (America/New_York)")
		r.expect(private("ann", "/tasks"), "2000-01-02 09:00 Sun (America/New_York)")
		r.expect(private("ann", "/timezone UTC+08:00"), "2000-01-01 08:00")
		for _, bad := range []string{"", "Mars/Olympus", "EST", "Local", "../etc/passwd", "+99"} {
			r.expect(private("ben", "/timezone "+bad), "To change it")
		}
	})
}
