package telegram

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-telegram/bot/models"
)

func FuzzUpdate(f *testing.F) {
	for _, seed := range []string{
		`{"message":{` + inTopic + `,` + fromAnn + `,"text":"🙂 @bot /new","entities":[{"type":"mention","offset":3,"length":4},{"type":"bot_command","offset":8,"length":4}]}}`,
		`{"message":{` + inGroup + `,` + fromAnn + `,"text":"🙂ab","entities":[{"type":"text_link","offset":1,"length":9,"url":"u"},{"type":"text_mention","offset":-1,"length":2,"user":{"id":42}}]}}`,
		`{"edited_message":{` + inPrivate + `,` + fromAnn + `,"photo":[{"file_id":"f"}],"caption":"c","forward_origin":{"type":"user"},"reply_to_message":{` + fromSelf + `,"poll":{}}}}`,
		`{"message":{` + inPrivate + `,` + fromBob + `,"rich_message":{"blocks":[{"text":["a",{"text":"b"}]}]},"external_reply":{"origin":{"type":"chat"},"sticker":{}}}}`,
		`{"callback_query":{"id":"1",` + fromAnn + `,"data":"/stop","message":{"date":1,` + inGroup + `}}}`,
		`{"stopped_message_generation":{` + inPrivate + `}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var u update
		if json.Unmarshal([]byte(data), &u) != nil {
			return
		}
		m, ok := u.translate(&models.User{ID: 42, Username: "bot"})
		if ok && (m.Sender == "" || strings.Trim(m.Sender+m.Chat.Chat+m.Chat.Thread, "-0123456789") != "" || !utf8.ValidString(m.Text) || !m.Chat.Group && !m.Addressed) {
			t.Errorf("read as %+v", m)
		}
	})
}
