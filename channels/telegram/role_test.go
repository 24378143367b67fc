package telegram

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func commands(from string) string { return `"message":{` + inGroup + `,` + from + `,"text":"/new"}` }

func (f *fake) count(method string) int { return strings.Count(fmt.Sprint(f.calls), method) }

func TestRolesOfACommand(t *testing.T) {
	for name, c := range map[string]struct {
		update, sender, bot    string
		seesAll, admin, hidden bool
		lookUps                int
	}{
		"member":          {update: commands(fromAnn), sender: "member", bot: "member", hidden: true, lookUps: 2},
		"creator":         {update: commands(fromAnn), sender: "creator", bot: "administrator", admin: true, lookUps: 2},
		"privacy off":     {update: commands(fromAnn), sender: "administrator", bot: "member", seesAll: true, admin: true, lookUps: 1},
		"unknown":         {update: commands(fromAnn), lookUps: 2},
		"anonymous admin": {update: commands(`"sender_chat":{"id":-1001234567890}`), seesAll: true, admin: true},
		"as a channel":    {update: commands(`"sender_chat":{"id":-1009}`), seesAll: true},
		"forwarded":       {update: commands(fromAnn + `,"forward_origin":{"type":"hidden_user"}`), sender: "creator", bot: "member"},
		"talk":            {update: `"message":{` + inGroup + `,` + fromAnn + `,"text":"hi"}`, sender: "creator", bot: "member"},
		"private":         {update: says("/new"), sender: "creator", bot: "member"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, s := newFake(), &sink{}
				f.seesAll, f.statuses = c.seesAll, map[string]string{"1001": c.sender, "42": c.bot}
				f.push(1, c.update)
				f.push(2, c.update)
				drain(t, f, s)
				same(t, len(s.messages), 2)
				for _, m := range s.messages {
					same(t, []any{m.Admin, m.Hidden, f.count("getChatMember")}, []any{c.admin, c.hidden, c.lookUps})
				}
			})
		})
	}
}

func TestDemotionHoldsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		stop := receive(t, f.adapter(t), s)
		for i, status := range []string{"administrator", "member"} {
			f.statuses = map[string]string{"1001": status}
			f.push(i+1, commands(fromAnn))
			synctest.Wait()
		}
		_ = stop()
		same(t, []bool{s.messages[0].Admin, s.messages[1].Admin}, []bool{true, false})
	})
}

func TestFailedLookUpsHoldNothingUp(t *testing.T) {
	for _, answer := range []http.HandlerFunc{hang, unknownMethod, page(502), succeed(true), succeed(nil)} {
		synctest.Test(t, func(t *testing.T) {
			f, s := newFake(), &sink{}
			f.statuses = map[string]string{"1001": "creator", "1002": "creator", "42": "member"}
			for range 3 {
				f.next("getChatMember", answer)
			}
			f.push(1, commands(fromAnn))
			f.push(2, commands(fromBob))
			stop := receive(t, f.adapter(t), s)
			time.Sleep(roleTimeout)
			synctest.Wait()
			same(t, len(s.messages), 2)
			_ = stop()
			for _, m := range s.messages {
				same(t, m.Admin || m.Hidden, false)
			}
		})
	}
}
