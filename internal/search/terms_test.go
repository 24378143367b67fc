package search

import (
	"strings"
	"testing"
)

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"She didn't go running; Ann's children went": "go run ann child go",
		"周五把nginx证书续了":                               "周五 nginx 证书 书续",
		"我的猫是什么颜色？":                                  "猫 颜色",
		"ＧＰＴ４ ﾗｰﾒﾝ Café ❤️":                          "gpt 4 ラー ーメ メン café",
		"Hi, how are you?":                           "",
		strings.Repeat("x", 999):                     strings.Repeat("x", maxWord),
	} {
		if got := strings.Join(Terms(text), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSimilarity(t *testing.T) {
	for _, c := range []struct {
		a, b        string
		least, most float64
	}{
		{"Ann likes green tea", "ann liked the green teas.", 1, 1},
		{"周五去杭州见客户", "周五要去杭州见客户", 0.7, 0.9},
		{"Ann likes tea", "Ann doesn't like tea", 0.5, 0.9},
		{"The code is 4821", "The code is 4822", 0.5, 0.5},
		{"tea", "杭州", 0, 0},
		{"It is", "it is", 1, 1},
		{"It is", "so what", 0, 0},
		{"", "", 0, 0},
	} {
		if got := Similarity(c.a, c.b); got < c.least || got > c.most || got != Similarity(c.b, c.a) {
			t.Errorf("%q and %q: got %.2f, want %.2f to %.2f both ways", c.a, c.b, got, c.least, c.most)
		}
	}
}

func TestOneEditApart(t *testing.T) {
	for word, want := range map[string]bool{
		"otter": false, "oter": true, "otters": true, "ottar": true, "ottre": true, "otte": true,
		"otre": false, "ortet": false, "otterly": false, "": false,
	} {
		if oneEditApart(word, "otter") != want || oneEditApart("otter", word) != want {
			t.Errorf("%q: want %t", word, want)
		}
	}
}
