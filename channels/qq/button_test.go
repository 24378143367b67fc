package qq

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

func choices(n int) []store.Button {
	var buttons []store.Button
	for i := range n {
		buttons = append(buttons, store.Button{Label: fmt.Sprint(i, "号是一个很长很长的选项"), Text: fmt.Sprint("choice ", i)})
	}
	return buttons
}

// press is the data of an INTERACTION_CREATE.
func press(id string, in store.Address, by, button, text string) string {
	where := map[store.Address]string{
		private: `"chat_type":2,"user_openid":"` + by + `"`,
		group:   `"chat_type":1,"group_openid":"CLUB","group_member_openid":"` + by + `"`,
		channel: `"chat_type":0,"guild_id":"90","channel_id":"70"`,
	}[in]
	return fmt.Sprintf(`{"id":%q,"type":11,%s,"data":{"resolved":{"button_id":%q,"button_data":%q,"user_id":"11"}}}`, id, where, button, text)
}

func TestKeyboardFitsThePlatform(t *testing.T) {
	for n := 1; n <= 27; n++ {
		simulate(t, func(t *testing.T, p *platform) {
			p.mustSend(channels.Part{To: group, Text: "Which?", Key: "k", Buttons: choices(n)})
			if len(p.keyboards) != 1 || len(slices.Concat(p.keyboards[0]...)) != min(n, 25) {
				t.Fatalf("%d buttons gave %v", n, p.keyboards)
			}
			for i, b := range slices.Concat(p.keyboards[0]...) {
				if a := b.Action; a.Type != 1 || a.Permission.Type != 2 || a.Data != fmt.Sprint("choice ", i) {
					t.Errorf("button %d is %+v", i, b)
				}
			}
		})
	}
}

func TestRefusedKeyboardIsDropped(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.hear(group, "q")
		p.noKeyboards, p.faults["messages"] = true, []fault{refuse(123)} // first for no cause that is known
		part := channels.Part{To: group, ReplyTo: "q", Text: "**Which?**", Buttons: choices(2)}
		for part.Serial = 1; part.Serial <= 3; part.Serial++ {
			p.mustSend(part)
		}
		if len(p.shown) != 3 || p.shown[2].Type != 2 || len(p.keyboards) != 0 || p.count("messages") != 5 {
			t.Fatalf("shown %v after %v", p.shown, p.requests)
		}
		p.noKeyboards = false
		time.Sleep(time.Hour)
		if p.mustSend(part); len(p.keyboards) != 1 {
			t.Error("keyboards were not tried again")
		}
	})
}

func TestReplyToAPressCitesTheEvent(t *testing.T) {
	for in, sender := range map[store.Address]string{private: "ANN", group: "ANN", channel: "11"} {
		simulate(t, func(t *testing.T, p *platform) {
			p.noActive = true
			p.hear(in, cited("", "outer"))
			got, err := magpie.translate(event("INTERACTION_CREATE", press("i1", in, "ANN", "1", "/approve")))
			if err != nil {
				t.Fatal(err)
			}
			want := channels.Message{ID: got.message.ID, Key: "102:i1", Chat: in, Sender: sender, At: time.Now(), Addressed: true, Text: "/approve"}
			if in == channel {
				want.Within = []string{"90"}
			}
			if !reflect.DeepEqual(got, news{message: &want, press: "i1"}) {
				t.Errorf("got %+v", got.message)
			}
			p.mustSend(channels.Part{To: in, ReplyTo: want.ID, Serial: 1, Text: "Done", Plain: true})
			p.mustSend(channels.Part{To: in, Latest: channels.Heard{ID: want.ID, At: want.At}, Serial: 2, File: file("a.png", png)})
		})
	}
}

func TestOnlyADoublePressSharesAKey(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		for _, key := range []string{"first", "second"} {
			p.mustSend(channels.Part{To: group, Text: "Which?", Key: key, Buttons: choices(2)})
		}
		keys, presses := map[string]bool{}, 0
		for _, b := range slices.Concat(slices.Concat(p.keyboards...)...) {
			for _, by := range []string{"ANN", "BOB", "ANN"} {
				presses++
				got, err := magpie.translate(event("INTERACTION_CREATE", press(fmt.Sprint(presses), group, by, b.ID, b.Action.Data)))
				if err != nil {
					t.Fatal(err)
				}
				keys[got.message.Key] = true
			}
		}
		if len(keys) != 8 {
			t.Errorf("two people and four buttons gave %v", keys)
		}
	})
}

func TestInteractionsThatAreNoMessage(t *testing.T) {
	for data, wantErr := range map[string]bool{
		`{"id":"i1","type":12}`:               false,
		`{"id":"i1","type":11,"chat_type":7}`: true,
		press("i1", group, "", "1", "yes"):    true,
		press("i1", group, "ANN", "1", ""):    true,
		`""`:                                  true,
	} {
		if got, err := magpie.translate(event("INTERACTION_CREATE", data)); got.message != nil || (err != nil) != wantErr {
			t.Errorf("%s gave %+v, %v", data, got.message, err)
		}
	}
}
