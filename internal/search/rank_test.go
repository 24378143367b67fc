package search

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var now = time.Date(2025, time.March, 12, 9, 0, 0, 0, time.UTC) // a Wednesday

func indexOf(docs ...Doc) *Index {
	x := new(Index)
	for _, doc := range docs {
		x.Add(doc)
	}
	return x
}

func positions(hits []Hit) []int {
	var list []int
	for _, hit := range hits {
		list = append(list, hit.Position)
	}
	return list
}

func relevant(x *Index, query string) []int {
	return positions(slices.DeleteFunc(x.Search(query, 10, now), func(hit Hit) bool { return hit.Match < Relevant }))
}

func TestRelevantHits(t *testing.T) {
	const none = ""
	facts := map[string][]string{
		"周五去杭州见客户王经理":                           {"我哪天去杭州？", "杭州", "hangzhou", "Hang Zhou", "hz", "wjl", "wangjingli", "航州", "王經理"},
		"周五把nginx证书续了":                          {"nginx", "ＮＧＩＮＸ", "证书什么时候续？", "zhengshu"},
		"老家在河南，住过重庆和西安":                         {"henan", "chongqing", "xian", "xi an", "xi'an"},
		"养了一只猫，今天在学吉他":                          {"我的猫", "吉他", "jita"},
		"来週ラーメンを食べに行く":                          {"ラーメンはいつですか", "ﾗｰﾒﾝ"},
		"Ann bought paintings for the children": {"what did Ann buy?", "painted", "child", "paintnigs", "Ann's kids"},
		"Loves photography and leather bags":    {"photo", "photgraphy"},
		"The locker code is 4821":               {"locker code", "４８２１"},
		none: {
			"", "hi", "Hello!", "thanks", "what is the weather?", "How are you today?", "你好", "谢谢", "好的",
			"今天天气怎么样？", "这是什么", "4822", "🙂", "write a long poem about the code of honour among knights",
		},
	}
	var all []Doc
	for fact := range facts {
		all = append(all, Doc{Text: fact, At: now})
	}
	slices.SortFunc(all, func(a, b Doc) int { return strings.Compare(a.Text, b.Text) })
	x := indexOf(all...)
	for i, doc := range all {
		for _, query := range facts[doc.Text] {
			got := relevant(x, query)
			switch {
			case doc.Text == none:
				if got != nil {
					t.Errorf("%q recalls %q", query, all[got[0]].Text)
				}
			case len(got) == 0 || got[0] != i:
				t.Errorf("%q recalls %v, want %d, %q; hits %v", query, got, i, doc.Text, x.Search(query, 3, now))
			case relevant(indexOf(doc), query) == nil:
				t.Errorf("%q misses %q when that is the only doc", query, doc.Text)
			}
		}
	}
}

func TestRanking(t *testing.T) {
	ago := func(days int) time.Time { return now.AddDate(0, 0, -days) }
	for name, c := range map[string]struct {
		docs  []Doc
		query string
		want  []int
	}{
		"a reply outranks its question": {
			[]Doc{{Text: "Which city did you visit?", Group: "g"}, {Text: "Lisbon.", Group: "g"}}, "city", []int{1, 0},
		},
		"what follows outranks what precedes": {
			[]Doc{{Text: "one", Group: "g"}, {Text: "otter", Group: "g"}, {Text: "two", Group: "g"}}, "otter", []int{1, 2, 0},
		},
		"no group, no neighbours": {[]Doc{{Text: "one"}, {Text: "otter"}, {Text: "two"}}, "otter", []int{1}},
		"neighbours end with the group or the time": {
			[]Doc{{Text: "one", Group: "f"}, {Text: "otter?", Group: "g"}, {Text: "two", Group: "g", When: "later"}}, "otter", []int{1},
		},
		"the speaker":         {[]Doc{{Text: "Ann: Ben, I ski"}, {Text: "Ben: Ann, I ski"}}, "does Ann ski", []int{0, 1}},
		"a Chinese speaker":   {[]Doc{{Text: "张三：李四，滑雪"}, {Text: "李四：张三，滑雪"}}, "张三滑雪", []int{0, 1}},
		"exact before near":   {[]Doc{{Text: "photo"}, {Text: "photograph"}}, "photo", []int{0, 1}},
		"Latin and pinyin":    {[]Doc{{Text: "Hangzhou"}, {Text: "杭州"}}, "hangzhou", []int{0, 1}},
		"the newer of equals": {[]Doc{{Text: "tea", At: ago(1)}, {Text: "tea", At: ago(90)}}, "tea", []int{0, 1}},
		"words before age":    {[]Doc{{Text: "green tea", At: ago(900)}, {Text: "black tea", At: now}}, "green tea", []int{0, 1}},
		"a date in When": {
			[]Doc{{Text: "swim", When: "1:56 pm on 8 May, 2023"}, {Text: "swim", When: "2023-05-11"}, {Text: "swim", When: "2023-07-01"}},
			"swim on May 8th, 2023", []int{0, 1, 2},
		},
		"a date of any year": {[]Doc{{Text: "游泳", When: "2021-05-08"}, {Text: "游泳", When: "2023-07-01"}}, "5月8号", []int{0}},
		"words in When":      {[]Doc{{Text: "swim", When: "last summer"}, {Text: "run"}}, "summer", []int{0}},
		"yesterday":          {[]Doc{{Text: "a", At: ago(9)}, {Text: "b", At: ago(1)}, {Text: "c", At: now}}, "昨天", []int{1, 2}},
	} {
		if got := positions(indexOf(c.docs...).Search(c.query, 10, now)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyAnExactDateMakesADocRelevant(t *testing.T) {
	x := indexOf(Doc{Text: "swim", At: now})
	for query, want := range map[string]bool{"what was on 12 March?": true, "in March": false, "2025": false, "today": false} {
		if got := relevant(x, query) != nil; got != want {
			t.Errorf("%q: relevant is %t", query, got)
		}
	}
}

func TestRemovedDocLeavesNoTrace(t *testing.T) {
	x := indexOf(Doc{Text: "tea", Group: "g"}, Doc{Text: "secret tea party", Group: "g"})
	for _, position := range []int{1, 1, -1, 2} {
		x.Remove(position)
	}
	if got := x.Search("secret", 10, now); len(got) > 0 {
		t.Errorf("its word finds %v", got)
	}
	if got, want := x.Search("tea", 10, now), indexOf(Doc{Text: "tea"}).Search("tea", 10, now); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if next := x.Add(Doc{}); next != 2 {
		t.Errorf("the next position is %d", next)
	}
}

func TestHugeQueryIsReadAtBothEnds(t *testing.T) {
	x := indexOf(Doc{Text: "otter"}, Doc{Text: "badger"}, Doc{Text: "heron"})
	filler := strings.Repeat(" 填充 words ", 100_000)
	if got := positions(x.Search("otter"+filler+"badger"+filler+"heron", 10, now)); !slices.Equal(got, []int{2, 0}) {
		t.Errorf("got %v", got)
	}
}

func TestAnySearchIsOrderedBoundedAndRepeatable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Split("tea|teapot|hang|zhou|hz|xian|杭|州|航|的|の|é|\xff|\x00|?|。|:| | | |n't|2025|3月|12 march|today|㍿|𠀀", "|")
	text := func() string {
		var s strings.Builder
		for range random.IntN(12) {
			s.WriteString(pieces[random.IntN(len(pieces))])
		}
		return s.String()
	}
	var x Index
	for range 300 {
		x.Add(Doc{Text: text(), When: []string{"", "", text()}[random.IntN(3)], At: now.AddDate(0, 0, 9-random.IntN(99)), Group: "g"})
		x.Remove(random.IntN(1000))
		query, limit := text(), random.IntN(8)-1
		var hits, all []Hit
		var searches sync.WaitGroup
		searches.Go(func() { hits = x.Search(query, limit, now) })
		searches.Go(func() { all = x.Search(query, math.MaxInt, now) })
		searches.Wait()
		if want := all[:max(0, min(limit, len(all)))]; !slices.Equal(hits, want) {
			t.Fatalf("%q: the first %d are %v, want %v", query, limit, hits, want)
		}
		for i, hit := range all {
			sane := hit.Score > 0 && hit.Match >= 0 && hit.Match <= 1
			if !sane || x.docs[hit.Position].removed || i > 0 && hit.Score > all[i-1].Score {
				t.Fatalf("%q: hit %d is %+v", query, i, hit)
			}
		}
	}
}

func TestFusePrefersAgreementAndKeepsMatch(t *testing.T) {
	got := Fuse(2, []Hit{{1, 90, 0.9}, {2, 80, 0.5}}, nil, []Hit{{3, 0.9, 0}, {2, 0.8, 0.1}})
	if !slices.Equal(positions(got), []int{2, 3}) || got[0].Match != 0.5 {
		t.Errorf("got %v", got)
	}
}

func TestBlendLetsMeaningLeadOnlyWhereWordsFail(t *testing.T) {
	good, poor := []Hit{{1, 10, 1}, {2, 7, 0.5}, {3, 6, 0.5}}, []Hit{{1, 10, 0.2}, {2, 7, 0.1}, {3, 6, 0.1}}
	for name, c := range map[string]struct {
		words, meaning []Hit
		want           []int
	}{
		"good words":        {good, []Hit{{4, 0.4, 0}, {5, 0.3, 0}, {6, 0.2, 0}}, []int{1, 2, 3, 4}},
		"poor words":        {poor, []Hit{{4, 0.7, 1}, {5, 0.6, 1}, {6, 0.2, 0}}, []int{4, 1, 5, 2}},
		"no words":          {nil, []Hit{{4, 0.4, 0}, {5, 0.3, 0}}, []int{4, 5}},
		"agreement":         {good, []Hit{{4, 0.84, 0}, {3, 0.82, 0}, {6, 0.8, 0}}, []int{1, 3, 2, 4}},
		"one with a vector": {good, []Hit{{3, 0.4, 0}}, []int{1, 3, 2}},
		"none with one":     {good, nil, []int{1, 2, 3}},
	} {
		if got := Blend(4, c.meaning, c.words, nil); !slices.Equal(positions(got), c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
