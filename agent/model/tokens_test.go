package model

import (
	"math/rand/v2"
	"strings"
	"testing"

	"magpie/store"
)

func TestTokens(t *testing.T) {
	for text, about := range map[string]int{
		"The quick brown fox jumps over the lazy dog.": 10,
		"明天早上八点提醒我去开会。":                                10,
	} {
		if got := Tokens(user(strings.Repeat(text, 100))); got < about*100 || got > about*150 {
			t.Errorf("%q: %d tokens for 100, want a little over %d", text, got, about*100)
		}
	}
	long := strings.Repeat("字", 1000)
	r := Request{System: long, Tools: []Tool{{Doc: long, Schema: []byte(long)}},
		Entries: []store.Entry{{Text: long, Opaque: []byte(long), Calls: []store.Call{{Args: long}}}}}
	if got := r.Tokens(); got < 6000 || got > 6100 {
		t.Errorf("six parts of 1000 tokens count as %d", got)
	}
}

func TestEachKindOfCharacterHasItsWeight(t *testing.T) {
	for character, want := range map[string]int{"a": 27, "7": 55, "я": 55, "证": 100, "。": 100, "あ": 100, "😀": 250} {
		if got := estimate(strings.Repeat(character, 100)); got != want {
			t.Errorf("100 of %s count as %d, want %d", character, got, want)
		}
	}
}

// BenchmarkTokens counts a request of 500,000 tokens, whose words come in no order that a processor could learn.
func BenchmarkTokens(b *testing.B) {
	for language, words := range map[string][]string{
		"English": strings.SplitAfter("On Friday we renewed the certificate of nginx, and at 9:30 it was back. ", " "),
		"Chinese": strings.Fields("周五 把 nginx 证书 续了 ， 9 点半 服务 就 恢复 正常 了 。"),
	} {
		b.Run(language, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var r Request
			for total := 0; total < 500_000; total += Tokens(r.Entries[len(r.Entries)-1]) {
				var text strings.Builder
				for range 100 {
					text.WriteString(words[random.IntN(len(words))])
				}
				r.Entries = append(r.Entries, user(text.String()))
			}
			for b.Loop() {
				r.Tokens()
			}
		})
	}
}
