package qqtext

import (
	"strings"
	"testing"
	"unicode/utf8"

	"magpie/channels/render"
)

var cards = map[string]string{
	`{"ark_name":"位置","prompt":"Park","fields":{"title":"Park","source":"Maps","source_logo":"https://i.test","tags":["green","free"],"adults":2,"children":2,"open":false,"note":null}}`:                                          "[card: ark_name: 位置; prompt: Park; source: Maps; tags: green; tags: free; adults: 2; children: 2; open: false]",
	`{"app":"a","config":{"type":"normal"},"meta":{"detail_1":{"desc":"Rain","host":{"nick":"Bob"},"qqdocurl":"https://b.test/1","url":"mqqapi://x"}}}`:                                                                            "[card: desc: Rain; nick: Bob; qqdocurl: https://b.test/1]",
	`{"meta":{"mannounce":{"encode":1,"title":"576k5YWs5ZGK","text":"QXQgNw=="}}}`:                                                                                                                                                 "[card: title: 群公告; text: At 7]",
	`<?xml version='1.0' encoding='UTF-8'?><msg serviceID="1" brief="News" url="https://a.test/?a=1&b=2"><item layout="2"><title>Rain</title><summary><![CDATA[All <day>]]></summary></item><source name="Daily" icon="i"/></msg>`: "[card: brief: News; url: https://a.test/?a=1&b=2; title: Rain; summary: All <day>; source: Daily]",
	`{"title":"Cut","desc":"sho`: "[card: title: Cut]",
	strings.Repeat("[", 100):     "[card]",
	``:                           "[card]",
}

func TestCard(t *testing.T) {
	for data, want := range cards {
		if got := Card([]byte(data)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestLongFieldLeavesRoomForTheNext(t *testing.T) {
	if got := Card([]byte(`{"desc":"` + strings.Repeat("长", 3*maxCard) + `","url":"u"}`)); !strings.HasSuffix(got, "长…; url: u]") {
		t.Errorf("it ends in %q", got[len(got)-30:])
	}
}

func TestFace(t *testing.T) {
	for face, want := range map[[2]string]string{{"76", ""}: "[emoji: 赞]", {"7", ""}: "[emoji: 闭嘴]", {"427", "/偷感"}: "[emoji: 偷感]", {"9999", ""}: "[emoji]", {}: "[emoji]"} {
		if got := Face(face[0], face[1]); got != want {
			t.Errorf("%q: got %s, want %s", face, got, want)
		}
	}
}

func FuzzCard(f *testing.F) {
	for data := range cards {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got := Card(data); !utf8.ValidString(got) || render.Length(got) > maxCard+len("[card: ]") {
			t.Errorf("read as %q", got)
		}
	})
}
