package discord

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

const (
	interactionToken = "aW50ZXJhY3Rpb24"
	inThread         = `"guild_id":"7","channel_id":"11","member":{"nick":"Annie","permissions":"3104","user":{"id":"1"}},`
	inDM             = `"channel_id":"9001","user":{"id":"1","username":"Ann"},`
	link             = `"type":2,"data":{"name":"link","options":[{"name":"text","type":3,"value":"CODE42"}]}`
)

// interact starts an interaction, and returns its event and the call that responds to it.
func (f *fake) interact(fields string) (event, string) {
	f.lastID = max(f.lastID+1, snowflakeAt(time.Now()))
	data := json.RawMessage(fmt.Sprintf(`{"id":"%d","token":%q,"locale":"zh-CN",%s}`, f.lastID, interactionToken, fields))
	call := fmt.Sprintf("POST /interactions/%d/%s/callback", f.lastID, interactionToken)
	f.pending[call] = pending{command: strings.Contains(fields, `"type":2,`), since: time.Now()}
	return event{"INTERACTION_CREATE", data}, call
}

func TestSlashCommand(t *testing.T) {
	for where, want := range map[string]channels.Message{
		inThread: {Chat: store.Address{Chat: "10", Thread: "11", Group: true}, Within: []string{"7"}, Name: "Annie", Admin: true, Opening: store.Opening{Title: "Kiln"}},
		inDM:     {Chat: store.Address{Chat: "1", Route: "9001"}, Name: "Ann"},
	} {
		run(t, func(f *fake) {
			command, _ := f.interact(where + link)
			want.Key, want.Sender, want.Lang, want.At = fmt.Sprint(f.lastID), "1", "zh-CN", time.Now().UTC()
			want.Addressed, want.Text = true, "/link CODE42"
			autocomplete, _ := f.interact(where + `"type":4,"data":{"name":"link"}`)
			if got, _ := f.deliver(command, autocomplete, command); !reflect.DeepEqual(got, []channels.Message{want, want}) {
				f.Errorf("\n got %+v\nwant %+v", got, want)
			}
			if !reflect.DeepEqual(f.responses, []object{{"type": 4, "content": "`/link`", "private": true}}) || f.log.Len() > 0 {
				f.Errorf("responded %v and logged %q", f.responses, &f.log)
			}
			f.outage()
			f.say(map[bool]string{true: "11", false: "9001"}[want.Chat.Group], "missed")
			got, _ := f.deliver()
			f.wantTexts(got, "missed")
		})
	}
}

func TestButtonPress(t *testing.T) {
	run(t, func(f *fake) {
		press := func(user, message, button string) event {
			e, _ := f.interact(fmt.Sprintf(`"type":3,"guild_id":"7","channel_id":"10","member":{"permissions":"3072","user":{"id":%q}},`+
				`"data":{"custom_id":%q},"message":{"id":%q,"author":{"id":"42","username":"magpie"},"content":"Which?"}`, user, button, message))
			return e
		}
		got, _ := f.deliver(press("1", "50", "tea"), press("1", "50", "tea"), press("2", "50", "tea"), press("1", "51", "tea"), press("1", "50", "/deny"))
		f.wantTexts(got, "tea", "tea", "tea", "tea", "/deny")
		for i, m := range got {
			if (m.Key == got[0].Key) != (i < 2) || m.ID != "" || !m.Addressed || m.Admin || *m.Quote != (store.Quote{Name: "magpie", Text: "Which?"}) {
				f.Errorf("press %d is %+v", i, m)
			}
		}
		if len(f.responses) != 5 || f.responses[0]["type"] != 6 {
			f.Errorf("responded %v", f.responses)
		}
	})
}

func TestResponseDoesNotWaitForBackfill(t *testing.T) {
	run(t, func(f *fake) {
		_, _ = f.deliver(f.say("10", "old"))
		f.outage()
		f.say("10", "missed")
		f.slow[getHistory] = 20 * time.Second
		command, _ := f.interact(inDM + link)
		got, _ := f.deliver(command)
		f.wantTexts(got, "missed", "/link CODE42")
		if len(f.responses) != 1 {
			f.Errorf("no response in time: %q", &f.log)
		}
	})
}

func TestFailedResponseHoldsUpNothingAndKeepsItsToken(t *testing.T) {
	for name, spoil := range map[string]func(*fake, string){
		"slow": func(f *fake, call string) { f.slow[call] = time.Hour },
		"refused": func(f *fake, call string) {
			f.faults[call] = fault{status: 401, body: fmt.Sprintf(`{"message":%q}`, call)}
		},
		"redirected": func(f *fake, call string) {
			f.faults[call] = fault{status: 307, header: http.Header{"Location": {"/%zz/" + interactionToken}}}
		},
	} {
		run(t, func(f *fake) {
			command, call := f.interact(inDM + link)
			spoil(f, call)
			start := time.Now()
			f.storeFault = func([]channels.Message) error {
				if waited := time.Since(start); waited > 0 {
					f.Errorf("%s: a message waited %v", name, waited)
				}
				return nil
			}
			got, err := f.deliver(command, fromAnn(f, `"content":"next"`))
			f.wantTexts(got, "/link CODE42", "next")
			if said := f.log.String() + err.Error(); !strings.Contains(said, "command or button") || strings.Contains(said, interactionToken) {
				f.Errorf("%s: said %q", name, said)
			}
		})
	}
}

func TestCommandsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	run(t, func(f *fake) {
		f.env.Commands = []channels.Command{{Name: "new", Help: "Start afresh"}, {Name: "link", Help: "Join accounts", Args: true}}
		for i, writes := range []int{1, 1, 2} {
			if i == 2 {
				f.env.Commands[0].Help = "Start again"
			}
			f.restart(token)
			for range 2 {
				_, _ = f.deliver(event{"RESUMED", nil})
			}
			if f.count(putCommands) != writes || f.count(getCommands) != i+1 || f.log.Len() > 0 {
				f.Fatalf("start %d made %q and logged %q", i, f.calls, &f.log)
			}
		}
		plain, linking := f.commands[0], f.commands[1]
		option := linking["options"].([]any)[0].(object)
		if plain["options"] != nil || option["type"] != 3.0 || option["required"] != nil ||
			fmt.Sprint(plain["contexts"]) != "[0 1]" || plain["description_localizations"].(object)["ja"] == nil {
			f.Errorf("registered %v", f.commands)
		}
	})
}

func TestRegisteringDelaysNothingAndIsTriedAgain(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Hour} {
		run(t, func(f *fake) {
			f.env.Commands = []channels.Command{{Name: "new", Help: "Start afresh"}}
			f.restart(token)
			f.slow[putCommands], f.faults[putCommands] = delay, apiError(500, 0)
			start := time.Now()
			got, _ := f.deliver(fromAnn(f, `"content":"hi"`))
			f.wantTexts(got, "hi")
			if time.Since(start) > 0 || f.commands != nil {
				f.Errorf("took %v and registered %v", time.Since(start), f.commands)
			}
			if _, _ = f.deliver(event{"RESUMED", nil}); f.count(getCommands) != 2 {
				f.Errorf("made %q", f.calls)
			}
		})
	}
}
