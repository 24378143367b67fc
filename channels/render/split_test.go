package render

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestHead(t *testing.T) {
	for _, c := range []struct {
		source string
		limit  int
		want   string
	}{
		{"short\n", 6, "short\n"},
		{"anything", 0, ""},
		{"first one here\n\nsecond\nthird line", 26, "first one here"},
		{"a\n\nsecond line\nthird line", 22, "a\n\nsecond line"},
		{"one two three", 10, "one two"},
		{"一二三四。五六七八", 7, "一二三四。"},
		{"😀😀😀", 5, "😀😀"},
		{"```go\none\ntwo\nthree\nfour\n```", 20, "```go\none\ntwo\n```"},
		{"~~~~\n```\n~~~\nlong line here\n~~~~", 20, "~~~~\n```\n~~~\n~~~~"},
		{"> 1. ```\n>    a\n>    long line of code\n", 28, "> 1. ```\n>    a\n>    ```"},
		{"```\na\n```\nbb\nlong line", 15, "```\na\n```\nbb"},
		{"Some text\n```go\nlong_line_of_code", 20, "Some text"},
	} {
		if got := Head(c.source, c.limit); got != c.want {
			t.Errorf("%q at %d: got %q, want %q", c.source, c.limit, got, c.want)
		}
	}
}

func TestHeadFitsAndIsClosed(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		source := randomAnswer(random)
		limit := random.IntN(Length(source))
		if head := Head(source, limit); Length(head) > limit || !utf8.ValidString(head) || closeFence(head) != head {
			t.Fatalf("%q at %d: got %q", source, limit, head)
		}
	}
}

func TestClip(t *testing.T) {
	for text, want := range map[string]string{"four": "four", "fiver": "fiv…", "一二三四五": "一二三…", "😀😀": "😀😀", "😀😀a": "😀…"} {
		if got := Clip(text, 4); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func randomAnswer(random *rand.Rand) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	line := func() (text string) {
		for range 1 + random.IntN(3) {
			text += pick("Here is how. ", "It costs $3.50, or 20% less! ", "首先打开设置，", "然后重试。", "好的😀", "**Note:** it ", "**注意：**这里",
				"这是**“重点”**内容", "an *aside* and ", "_so_ ", "***both*** ", "**a `b` c** ", "run `ls *.go` ", "用`a_b`表示", "~~old~~ ", "||hidden|| ",
				"see [the docs](https://e.org/a_b) ", "[文档](https://e.org \"t\")。", "![cat](https://e.org/c.png) ", "[file](a.md) ", "https://e.org/x_y_?q=1 ",
				"<https://e.org> ", "[Go](https://e.org/Go_(game)) ", "as in [1] ", "2 * 3 ", "3~5天", "snake_case ", "a < b &amp; c ", "ann@e.org ", "@everyone ", `C:\dir \* `, "(so) ", "好呀~ ")
		}
		return strings.TrimSpace(text)
	}
	var answer string
	for range 1 + random.IntN(5) {
		switch random.IntN(10) {
		case 0:
			answer += pick("# ", "### 1. ") + line() + "\n"
		case 1:
			answer += "- " + line() + pick("\n- ", "\n  - ", "\n- [x] ") + line() + pick("\n- ", "\n\n- ") + line() + "\n\n"
		case 2:
			answer += "1. " + line() + "\n2. " + line() + pick("\n", "\n\n   ```sh\n   make\n   ```\n", "\n   * b\n\n") + "3. " + line() + "\n\n"
		case 3:
			answer += "```" + pick("", "go") + "\nfunc f(p *T) {\n\n\ts := `a` // 注释 [i]\n| x\n}\n```" + pick("\n", "\n\n")
		case 4:
			answer += pick("", line()+"\n") + "| Name | 值 |\n|:--|--:|\n| **a** | 1 |\n| b | `c` |\n\n"
		case 5:
			answer += "> " + line() + pick("\n> ", "\n>\n> ") + line() + pick("\n\n", "\n\n---\n\n")
		default:
			answer += line() + pick("\n", "\n\n", "  \n", "\r\n\r\n")
		}
	}
	return answer
}
