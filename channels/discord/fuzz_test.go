package discord

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func FuzzEvent(f *testing.F) {
	const head = `{"id":"1","channel_id":"10","author":{"id":"2"},`
	for _, seed := range []string{
		head + `"guild_id":"7","content":"<@42> /new <a:x:1>","mentions":[{"id":"42","bot":true}],"attachments":[{"id":"5","filename":"a.txt","title":"甲","url":"u"}]}`,
		head + `"type":19,"referenced_message":{"author":{"id":"42"},"embeds":[{"title":"T"}],"components":[{"components":[{"content":"c"}]}]},"poll":{"answers":[{}]}}`,
		head + `"content":"<#1> ` + "`<t:1>`" + ` <t:-99999999999:R> <@&2>","embeds":[{"fields":[{"name":"n"}],"image":{"url":"u"}}],"components":[{"accessory":{"label":"l"}}]}`,
		head + `"message_snapshots":[{"message":{"content":"/new","sticker_items":[{"name":"s"}]}}]}`,
		`{"id":"1","type":2,"data":{"name":"remind","custom_id":"/stop","options":[{"value":"2h tea"}]}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var i interaction
		if json.Unmarshal([]byte(data), &i) == nil && !utf8.ValidString(i.text()) {
			t.Errorf("an interaction reads as %q", i.text())
		}
		var m message
		if json.Unmarshal([]byte(data), &m) != nil || !m.byPerson() {
			return
		}
		heard, ok := m.heard("42", "", nil)
		if m.GuildID == "" && !ok || heard.Sender == "" || heard.Key == "" || !utf8.ValidString(heard.Text) {
			t.Errorf("read as %+v, %v", heard, ok)
		}
		for _, file := range heard.Files {
			if file.Ref == "" || !utf8.ValidString(file.Name) {
				t.Errorf("a file is %+v", file)
			}
		}
	})
}
