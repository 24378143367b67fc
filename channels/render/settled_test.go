package render

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestSettledAdvances(t *testing.T) {
	for sofar, want := range map[string]string{
		"":                                "",
		"Hello, wor":                      "Hello, wor",
		"你好，世界。再":                         "你好，世界。再",
		"你好"[:5]:                          "你",
		"One.\n\n- two\n- thr":            "One.\n\n- two\n- thr",
		"One.\n\n1":                       "One.",
		"# Tit":                           "**Tit",
		"a **bol":                         "a",
		"a **bold** b":                    "a **bold** b",
		"这是**重点":                          "这是",
		"a `co":                           "a",
		"a [label](https://e.org) b [c":   "a [label](https://e.org) b",
		"2 * 3 is snake_case or 3~5 days": "2 * 3 is snake_case or 3~5 days",
		"a &am":                           "a",
		"hi @every":                       "hi",
		"```py":                           "",
		"```go\nx := *p\ny[i] = z":        "```go\nx := *p\ny[i] = z",
		"```go\nx\n``":                    "```go\nx",
		"````md\nx\n":                     "```",
		"a\n\n| b | c |\n|-|-|\n| d | e":  "a",
		"| b |\n|-|\n| d |\n\nf":          "**b**: d\n\nf",
	} {
		if got := Settled(sofar, QQ, 4500); got != want {
			t.Errorf("%q: got %q, want %q", sofar, got, want)
		}
	}
	for word, least := range map[string]int{"a word": 1800, "汉字。": 850} {
		if n := Length(Settled(strings.Repeat(word, 5000), QQ, 4500)); n < least || n > 4500/2 {
			t.Errorf("%q settles up to %d", word, n)
		}
	}
	if got := Settled("a", Telegram, 4500); got != "" {
		t.Errorf("Telegram: got %q", got)
	}
}

// unsettled returns a start of answer whose settled markup does not stay, or "". It tries
// one start in each step bytes. Trying all would take long: each start is rendered a dozen times.
func unsettled(answer string, limit, step int) string {
	final := ""
	if parts := Markdown(answer, QQ, limit); len(parts) > 0 {
		final = parts[0].Markup
	}
	for i := min(len(answer), limit); i > 0; i -= step {
		if !strings.HasPrefix(final, Settled(answer[:i], QQ, limit)) {
			return answer[:i]
		}
	}
	return ""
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

func settledStays(t *testing.T, seed uint64, step int) {
	random := rand.New(rand.NewPCG(3, seed))
	answer, limit := randomAnswer(random), []int{200, 4500}[random.IntN(2)]
	if sofar := unsettled(answer, limit, step); sofar != "" {
		t.Errorf("limit %d: %q\nsettles as %q\nbut ends as %q", limit, sofar, Settled(sofar, QQ, limit), Markdown(answer, QQ, limit)[0].Markup)
	}
}

func TestSettledStays(t *testing.T) {
	for seed := range uint64(20) {
		settledStays(t, seed, 13)
	}
}

// FuzzSettled tries every start of an answer.
func FuzzSettled(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) { settledStays(t, seed, 1) })
}

func TestSettledStopsBeforeTheEarliestCut(t *testing.T) {
	const limit = 400
	for n := 10; n < limit; n += 30 {
		answer := strings.Repeat("字", n) + "\n\n" + strings.Repeat("some **bold** words and more ", limit/8)
		if first := Markdown(answer, QQ, limit)[0].Markup; !strings.HasPrefix(first, Settled(answer, QQ, limit)) {
			t.Errorf("after %d characters: settled past %q", n, first)
		}
	}
}

// Many of the examples define links late or underline headings, which no start can foresee.
func TestSettledOnSpecificationExamples(t *testing.T) {
	examples := specificationExamples(t)
	failed, total, sections := 0, len(examples), map[string]int{}
	for _, example := range examples {
		if unsettled(example.Markdown, 4500, 11) != "" {
			failed++
			sections[example.Section]++
		}
	}
	t.Logf("%d of %d examples do not stay: %v", failed, total, sections)
	if failed > total/10 {
		t.Error("that is too many")
	}
}
