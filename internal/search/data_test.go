package search

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// A dataSet is one conversation or collection of the public data, indexed as one import.
type dataSet struct {
	Records   []struct{ ID, When, Text string }
	Questions []struct {
		Query    string
		Evidence []string
	}
	index Index
}

func loadSets(tb testing.TB, language string) []*dataSet {
	file, err := os.Open("../../../shared/data/recall-" + language + ".jsonl")
	if err != nil {
		tb.Skip("the public recall data is absent:", err)
	}
	defer file.Close()
	var sets []*dataSet
	for decoder := json.NewDecoder(file); decoder.More(); {
		set := new(dataSet)
		if err := decoder.Decode(set); err != nil {
			tb.Fatal(err)
		}
		for _, record := range set.Records {
			set.index.Add(Doc{Text: record.Text, When: record.When, At: now, Group: "import"})
		}
		sets = append(sets, set)
	}
	return sets
}

// loaded holds the sets that tests share, by language.
var loaded = map[string][]*dataSet{}

func sharedSets(t *testing.T, language string) []*dataSet {
	if loaded[language] == nil {
		loaded[language] = loadSets(t, language)
	}
	return loaded[language]
}

// recalls returns, by set and question, the share of the evidence that is among the first ten hits.
func recalls(sets []*dataSet, search func(*dataSet, string) []Hit) [][]float64 {
	shares := make([][]float64, len(sets))
	for i, set := range sets {
		for _, q := range set.Questions {
			found := 0.0
			for _, hit := range search(set, q.Query) {
				if slices.Contains(q.Evidence, set.Records[hit.Position].ID) {
					found++
				}
			}
			shares[i] = append(shares[i], found/float64(len(q.Evidence)))
		}
	}
	return shares
}

func firstTen(set *dataSet, query string) []Hit { return set.index.Search(query, 10, now) }

// mean averages every step-th value of each list.
func mean(step int, lists ...[]float64) float64 {
	var sum, count float64
	for _, list := range lists {
		for i := 0; i < len(list); i += step {
			sum, count = sum+list[i], count+1
		}
	}
	return sum / count
}

func TestRecallOnPublicData(t *testing.T) {
	// The constants were chosen on the first three conversations and the first half of the Chinese questions.
	en, zh := recalls(sharedSets(t, "en"), firstTen), recalls(sharedSets(t, "zh"), firstTen)
	for _, figure := range []struct {
		name      string
		got, want float64
	}{
		{"English, every third", mean(3, en...), 0.8},
		{"English, all", mean(1, en...), 0.795},
		{"English, held out", mean(1, en[3:]...), 0.775},
		{"Chinese, every third", mean(3, zh...), 0.99},
		{"Chinese, all", mean(1, zh...), 0.975},
		{"Chinese, held out", mean(1, zh[0][len(zh[0])/2:]), 0.965},
	} {
		t.Logf("%s: %.3f", figure.name, figure.got)
		if figure.got < figure.want {
			t.Errorf("%s: recall@10 is under %.3f", figure.name, figure.want)
		}
	}
}

func TestRelevantSeparatesAnsweredQuestionsFromOthers(t *testing.T) {
	en, zh := sharedSets(t, "en"), sharedSets(t, "zh")[0]
	var firstHalf Index
	for _, record := range zh.Records[:len(zh.Records)/2] {
		firstHalf.Add(Doc{Text: record.Text, Group: "import"})
	}
	third := len(zh.Questions) / 3
	for _, c := range []struct {
		name        string
		index       *Index
		asker       *dataSet
		least, most float64
	}{
		{"English, answered", &en[0].index, en[0], 0.8, 1},
		{"English, about others", &en[0].index, en[4], 0, 0.2},
		{"Chinese, answered", &firstHalf, &dataSet{Questions: zh.Questions[:third]}, 0.8, 1},
		{"Chinese, about others", &firstHalf, &dataSet{Questions: zh.Questions[2*third:]}, 0, 0.3},
	} {
		share := 0.0
		for _, q := range c.asker.Questions {
			if len(relevant(c.index, q.Query)) > 0 {
				share += 1 / float64(len(c.asker.Questions))
			}
		}
		t.Logf("%s: %.2f of the questions have a relevant hit", c.name, share)
		if share < c.least || share > c.most {
			t.Errorf("%s: want %.2f to %.2f", c.name, c.least, c.most)
		}
	}
}

// mistype makes one slip, at any place, in half of the words of five letters or more.
func mistype(query string, random *rand.Rand) string {
	words := strings.Fields(query)
	for i, word := range words {
		if len(word) < 5 || random.IntN(2) == 0 {
			continue
		}
		at, message := random.IntN(len(word)-1), string(rune('a'+random.IntN(26)))
		slips := []string{word[at+1:], message + word[at:], message + word[at+1:], word[at+1:at+2] + word[at:at+1] + word[at+2:]}
		words[i] = word[:at] + slips[random.IntN(len(slips))]
	}
	return strings.Join(words, " ")
}

// hashed is the alternative to near spellings: a text's character trigrams, hashed into a unit vector.
func hashed(text string) (vector [96]float64) {
	for _, term := range Terms(text) {
		chars := []rune(" " + term + " ")
		for i := range len(chars) - 2 {
			hash := fnv.New32a()
			fmt.Fprint(hash, string(chars[i:i+3]))
			vector[hash.Sum32()%96] += float64(hash.Sum32()>>31)*2 - 1
		}
	}
	length := math.Sqrt(max(1, dot(&vector, &vector)))
	for i := range vector {
		vector[i] /= length
	}
	return vector
}

func dot(a, b *[96]float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// withVector searches with the cosine of hashed vectors added, the best doc's score being 1.
func withVector(sets []*dataSet, weight float64) func(*dataSet, string) []Hit {
	vectors := map[*dataSet][][96]float64{}
	for _, set := range sets {
		for _, record := range set.Records {
			vectors[set] = append(vectors[set], hashed(record.Text))
		}
	}
	return func(set *dataSet, query string) []Hit {
		asked, hits := hashed(query), make([]Hit, len(set.Records))
		for i := range hits {
			hits[i] = Hit{Position: i, Score: weight * dot(&asked, &vectors[set][i])}
		}
		found := set.index.Search(query, len(hits), now)
		for _, hit := range found {
			hits[hit.Position].Score += hit.Score / found[0].Score
		}
		return best(hits, 10)
	}
}

// BenchmarkTypos reports recall@10, not time, for each way to forgive a typo.
func BenchmarkTypos(b *testing.B) {
	for _, spellings := range []bool{false, true} {
		for _, weight := range []float64{0, 0.1, 0.3, 1} {
			b.Run(fmt.Sprintf("spellings=%t/vector=%g", spellings, weight), func(b *testing.B) {
				en, zh := loadSets(b, "en"), loadSets(b, "zh")
				for _, set := range en {
					if !spellings {
						clear(set.index.spellings)
					}
				}
				search, random := withVector(slices.Concat(en, zh), weight), rand.New(rand.NewPCG(1, 2))
				mistyped := func(set *dataSet, query string) []Hit { return search(set, mistype(query, random)) }
				b.ReportMetric(mean(1, recalls(en, search)...), "en")
				b.ReportMetric(mean(1, recalls(en, mistyped)...), "en-typos")
				b.ReportMetric(mean(1, recalls(zh, search)...), "zh")
			})
		}
	}
}

// BenchmarkIndex repeats the public records up to each size, so every query's words are as common as can be.
func BenchmarkIndex(b *testing.B) {
	for _, language := range []string{"en", "zh"} {
		var docs []Doc
		var queries []string
		for _, set := range loadSets(b, language) {
			for _, record := range set.Records {
				docs = append(docs, Doc{Text: record.Text, When: record.When, At: now, Group: "import"})
			}
			for _, q := range set.Questions {
				queries = append(queries, q.Query)
			}
		}
		for _, size := range []int{10_000, 100_000} {
			build := func() *Index {
				x := new(Index)
				for i := range size {
					x.Add(docs[i%len(docs)])
				}
				return x
			}
			before := heapInUse()
			x := build()
			bytes := heapInUse() - before
			b.Run(fmt.Sprintf("%s/%d/build", language, size), func(b *testing.B) {
				for b.Loop() {
					build()
				}
				b.ReportMetric(bytes/float64(size), "B/doc")
			})
			for _, kind := range []struct {
				name    string
				queries []string
			}{{"search", queries}, {"huge", []string{strings.Repeat(strings.Join(queries, " "), 20)}}} {
				b.Run(fmt.Sprintf("%s/%d/%s", language, size, kind.name), func(b *testing.B) {
					for i := 0; b.Loop(); i += 7 {
						x.Search(kind.queries[i%len(kind.queries)], 10, now)
					}
				})
			}
		}
	}
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
