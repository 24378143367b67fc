package qq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/channels/render"
	"magpie/store"
)

const (
	maxRows   = 5
	maxPerRow = 5
	maxLabel  = 10

	blueStyle      = 1
	callbackAction = 1
	anyonePresses  = 2 // rights are checked when the press arrives, as for any message

	// buttonMark starts the id of a button that no other message has.
	buttonMark = "part-"
)

// The types of interaction.
const (
	buttonPress = 11
	// Active messages were turned on or off.
	userSwitch, groupSwitch, groupStatus = 18, 19, 20
)

// The values of a press's chat_type.
const (
	inChannel = iota
	inGroup
	inPrivate
)

type keyboard struct {
	Content struct {
		Rows []row `json:"rows"`
	} `json:"content"`
}

type row struct {
	Buttons []button `json:"buttons"`
}

type button struct {
	ID   string `json:"id"`
	Look struct {
		Label   string `json:"label"`
		Pressed string `json:"visited_label"`
		Style   int    `json:"style"`
	} `json:"render_data"`
	Action struct {
		Type       int    `json:"type"`
		Data       string `json:"data"`
		Permission struct {
			Type int `json:"type"`
		} `json:"permission"`
		Unsupported string `json:"unsupport_tips"` // shown by a client that has no buttons
	} `json:"action"`
}

// keyboardFor lays out as many of a part's buttons as fit, as few to a row as it can.
func keyboardFor(part channels.Part) keyboard {
	buttons := make([]button, min(len(part.Buttons), maxRows*maxPerRow))
	for i := range buttons {
		b := &buttons[i]
		label := render.Clip(part.Buttons[i].Label, maxLabel)
		text := part.Buttons[i].Text
		b.ID = fmt.Sprint(buttonMark, part.Key, "-", i)
		b.Look.Label, b.Look.Pressed, b.Look.Style = label, label, blueStyle
		b.Action.Type, b.Action.Data, b.Action.Unsupported = callbackAction, text, text
		b.Action.Permission.Type = anyonePresses
	}
	var k keyboard
	for some := range slices.Chunk(buttons, (len(buttons)-1)/maxRows+1) {
		k.Content.Rows = append(k.Content.Rows, row{some})
	}
	return k
}

type interaction struct {
	ID        string          `json:"id"`
	Type      number          `json:"type"`
	ChatType  number          `json:"chat_type"`
	Timestamp json.RawMessage `json:"timestamp"`
	User      string          `json:"user_openid"`
	Group     string          `json:"group_openid"`
	Member    string          `json:"group_member_openid"`
	Guild     string          `json:"guild_id"`
	Channel   string          `json:"channel_id"`
	Data      struct {
		Resolved struct {
			Button string `json:"button_id"`
			Text   string `json:"button_data"`
			User   string `json:"user_id"`
		} `json:"resolved"`
	} `json:"data"`
}

func (b bot) readInteraction(event gateway.Event) (news, error) {
	var in interaction
	if err := json.Unmarshal(event.Data, &in); err != nil {
		return news{}, err
	}
	switch in.Type {
	case buttonPress:
		return b.readPress(event, in)
	case userSwitch, groupSwitch, groupStatus:
		// The field that says which way is undocumented. If it was off, what is released is held again.
		return reachable(in.User, in.Group)
	}
	return news{}, nil
}

func (b bot) readPress(event gateway.Event, in interaction) (news, error) {
	pressed := in.Data.Resolved
	m := channels.Message{
		ID: eventMark + cmp.Or(event.ID, in.ID), Key: b.appID + ":" + in.ID,
		At: timeOf(in.Timestamp), Addressed: true, Text: pressed.Text,
	}
	switch in.ChatType {
	case inChannel:
		m.Sender, m.Within = pressed.User, []string{in.Guild}
		m.Chat = store.Address{Chat: in.Channel, Group: true, Route: channelRoute}
	case inGroup:
		m.Sender, m.Chat = in.Member, store.Address{Chat: in.Group, Group: true}
	case inPrivate:
		m.Sender = cmp.Or(in.User, pressed.User)
		m.Chat = store.Address{Chat: m.Sender}
	}
	if in.ID == "" || m.Sender == "" || m.Chat.Chat == "" || m.Text == "" {
		return news{press: in.ID}, errors.New("it lacks its id, the sender, the chat or the button's data")
	}
	// Each press has an id of its own and names no message, so only the button can tell a double press.
	if strings.HasPrefix(pressed.Button, buttonMark) {
		m.Key = b.appID + ":" + pressed.Button + ":" + m.Sender
	}
	return news{message: &m, press: in.ID}, nil
}

// acknowledge stops a pressed button from spinning.
func (a *Adapter) acknowledge(ctx context.Context, press string) {
	done := jsonBody(struct {
		Code int `json:"code"`
	}{})
	if err := a.call(ctx, http.MethodPut, "/interactions/"+url.PathEscape(press), done, nil); err != nil {
		a.env.Log.Debug("a button's press was not acknowledged", "error", err)
	}
}
