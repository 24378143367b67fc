package render

import (
	"math/rand/v2"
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
