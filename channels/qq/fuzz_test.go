package qq

import (
	"testing"
	"unicode/utf8"
)

func FuzzEvent(f *testing.F) {
	f.Add("C2C_MESSAGE_CREATE", `{"id":"1","timestamp":1,"author":{"user_openid":"A"},"content":"<faceType=1,ext=\"eyJ0ZXh0Ijoi5rGq5rGqIn0=\">","attachments":[{"url":"//a","size":"3"}]}`)
	f.Add("GROUP_MESSAGE_CREATE", `{"id":"1","group_openid":"G","author":{"member_openid":"A"},"content":"<@B> /new","mentions":[{"id":"B","is_you":true}],"message_type":103,"msg_elements":[{"message_type":3,"ark_data":{"prompt":"p"}}]}`)
	f.Add("AT_MESSAGE_CREATE", `{"id":"1","guild_id":"9","channel_id":"7","author":{"id":"1"},"content":"&lt;","message_type":102,"msg_elements":[{"content":"a"}]}`)
	f.Add("INTERACTION_CREATE", `{"id":"1","type":11,"group_openid":"G","group_member_openid":"A","data":{"resolved":{"button_data":"/stop"}}}`)
	f.Fuzz(func(t *testing.T, kind, data string) {
		got, err := magpie.translate(event(kind, data))
		if m := got.message; m != nil && (err != nil || m.Sender == "" || m.Key == "" || m.Chat.Chat == "" || !utf8.ValidString(m.Text) || !m.Chat.Group && !m.Addressed) {
			t.Errorf("read as %+v, %v", m, err)
		}
	})
}
