package onebot

import (
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"magpie/channels"
)

func FuzzEvent(f *testing.F) {
	f.Add(private(join(say("hi"), seg("json", `"data":"{\"prompt\":\"p\",\"meta\":{\"a\":{\"desc\":\"d\"}}}"`), seg("face", `"id":14,"raw":{"faceText":"/微笑"}`))))
	f.Add(inGroup(join(seg("reply", `"id":1`), seg("at", `"qq":10`), seg("forward", `"id":"f"`), seg("image", `"file":"a.gif","file_size":"3"`))))
	f.Add(`{"notice_type":"group_upload","self_id":10,"user_id":20,"group_id":30,"file":{"id":"f","name":"a","size":3}}`)
	f.Fuzz(func(t *testing.T, data string) {
		for _, m := range New(Config{}, channels.Env{Log: slog.New(slog.DiscardHandler)}).translate(t.Context(), []byte(data)) {
			// People and groups share their numbers, so only the prefix keeps their data apart.
			if m.Chat.Group != strings.HasPrefix(m.Chat.Chat, groupPrefix) || m.Sender == "" || m.Key == "" || !utf8.ValidString(m.Text) {
				t.Errorf("read as %+v", m)
			}
		}
	})
}
