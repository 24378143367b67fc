package i18n

import (
	"errors"
	"testing"
)

func TestParse(t *testing.T) {
	for want, tags := range map[Lang][]string{
		English:  {"en", "en-GB", "English", "英文", "英语", "英語"},
		Chinese:  {"zh", "zh-Hans", "zh_TW", "CN", "chinese", "中文", "简体中文", "中国語"},
		Japanese: {"ja", "ja-JP", "jp", "Japanese", "日本語", "日语", "日文"},
		"":       {"", "-", "auto", "fr", "zhx", "de-CN"},
	} {
		for _, tag := range tags {
			if got := Parse(tag); got != want {
				t.Errorf("Parse(%q) = %q, want %q", tag, got, want)
			}
		}
	}
}

func TestGuess(t *testing.T) {
	for want, texts := range map[Lang][]string{
		English: {"what time is it", "Remind me at 5, it's urgent", "как у тебя дела сегодня"},
		Chinese: {
			"你好", "帮我看看 main.go 的 bug", "总结 https://example.com/a/b/c?d=e",
			"请问日语里的の是什么意思", "好的 (ΦωΦ)",
		},
		Japanese: {"はい", "明日の会議は何時ですか", "ユーザーID", "サーバーエラー log", "ｺﾝﾆﾁﾊ"},
		"": {
			"", "ok", "好", "👍👍", "12:30", "/remind 20m tea", "https://example.com/a/b/c",
			"what does 你好 mean in English", "Привет", "안녕하세요", "Nguyễn Thị Hường", "I’m sure it’s",
		},
	} {
		for _, text := range texts {
			if got := Guess(text); got != want {
				t.Errorf("Guess(%q) = %q, want %q", text, got, want)
			}
		}
	}
}

func TestF(t *testing.T) {
	for _, c := range []struct {
		lang   Lang
		format string
		args   []any
		want   string
	}{
		{"", "Cancelled: %s", []any{Text("Mon")}, "Cancelled: Mon"},
		{English, "Cancelled: %s", []any{"tea"}, "Cancelled: tea"},
		{"fr", "Cancelled: %s", []any{"tea"}, "Cancelled: tea"},
		{Chinese, "Cancelled: %s", []any{"100%s"}, "已取消：100%s"},
		{Chinese, "in no catalogue: %d%%", []any{5}, "in no catalogue: 5%"},
		{Chinese, "%s %s", []any{Text("Mon"), "Mon"}, "周一 Mon"},
		{Japanese, "%s %s", []any{Text("Mon"), Text("100%")}, "月 100%"},
		{Chinese, "%v", []any{errors.New("Mon")}, "Mon"},
	} {
		if got := c.lang.F(c.format, c.args...); got != c.want {
			t.Errorf("%q.F(%q, %v) = %q, want %q", c.lang, c.format, c.args, got, c.want)
		}
	}
}

func TestWordsAndErrorfWaitForTheLanguage(t *testing.T) {
	day := Words("(%s)", Text("Mon"))
	phrase, err := Words("Cancelled: %s", day), Errorf("Cancelled: %s", day)
	for lang, want := range map[Lang]string{English: "Cancelled: (Mon)", Chinese: "已取消：(周一)", Japanese: "取り消しました：(月)"} {
		for _, arg := range []any{phrase, err, Words("%v", err)} {
			if got := lang.F("%v", arg); got != want {
				t.Errorf("a %T in %s is %q, want %q", arg, lang, got, want)
			}
		}
	}
	if want := "Cancelled: (Mon)"; phrase.String() != want || err.Error() != want {
		t.Errorf("String is %q and Error is %q, want %q", phrase.String(), err.Error(), want)
	}
}
