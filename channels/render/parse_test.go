package render

import (
	"bytes"
	"html"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
)

// seen returns what a person sees of a source in each dialect and on a page.
// A CommonMark parser stands for the clients of Discord and QQ.
func seen(t *testing.T, source string) map[string]string {
	visible := func(markup string) string {
		return strings.TrimSpace(strings.ReplaceAll(html.UnescapeString(tag.ReplaceAllString(markup, "")), wordJoiner, ""))
	}
	client := func(markup string) string {
		var page bytes.Buffer
		if err := goldmark.New(goldmark.WithExtensions(extension.Linkify)).Convert([]byte(markup), &page); err != nil {
			t.Fatal(err)
		}
		return visible(page.String())
	}
	markup := func(d Dialect) string { return Markdown(source, d, 0)[0].Markup }
	return map[string]string{
		"plain": markup(Plain), "telegram": visible(markup(Telegram)), "page": visible(Page(source)), "qq": client(markup(QQ)),
		"discord": client(strings.ReplaceAll(markup(Discord), "<", "&lt;")), // which knows no HTML
	}
}

func TestNamesKeepTheirCharacters(t *testing.T) {
	for _, name := range []string{
		"kiln/__init__.py", "__init__", "__init__.py", "obj.__dict__", "__len__(self)", "__FILE__", `__name__ == "__main__"`, "src/__tests__/a.js",
		"__init_subclass__", "_my_var_", "_private_var and other_var_", "a/_b_/c", "_config_.yml", "obj._x_", "f(_a, b_)", "调用__init__方法",
		`E:\pottery\_glazes\.cache`, `E:\_glazes\.cache`, `C:\Program Files (x86)\_old\.git`, `D:\my pots\_new`, `C:\temp\`, `C:\`, `C:\*.txt`, `D:\资料\_备份`,
		`\\nas\share\_x`, `\\nas`, `\\?\C:\#1`, `.\_build`, `..\.git`, `%APPDATA%\_x`, `home\.ssh`, `C:\$Recycle.Bin\(1)\[a]`,
		`\d+\.\d+`, `^\[.*\]$`, `\w*\s*\(\d*\)`, `.*foo.*`, `[a-z]*x[0-9]*`, `example\.com`,
		"*.go and *.md", "*.go,*.md", "*.*", "*.tar.*", "**/*.py", "src/**/*.ts", "**/node_modules/**", `"**/*.a", "**/*.b"`, "src/*/lib/*", "*test*.py", "test_*.py or *_test.go",
		"*args, **kwargs", "f(*args,**kwargs)", "COUNT(*)", "*/5 * * * *", "2*3*4", "a*b*c", "(a+b)*c*(d)", "x**2 + y**2", "x**(1/2)", "/* a */",
		"~/a and ~/b", "a||b||c", "List<String>", "Map<K, List<V>>", "<name>", "git clone <repo url>", "handlers[name](event)",
		"https://e.org/a_b_/_c?x=1&copy=2",
	} {
		for _, source := range []string{"See " + name + " and " + name + " now", "See " + name + "\nthen (" + name + "), too", name} {
			for where, got := range seen(t, source) {
				if got != source {
					t.Errorf("%s shows %s as %s", where, source, got)
				}
			}
		}
		if strings.Contains(name, "**") {
			continue // within bold, those may well end it
		}
		if got := seen(t, "**Use "+name+" here** or *there*")["telegram"]; got != "Use "+name+" here or there" {
			t.Errorf("in bold, %s shows as %s", name, got)
		}
	}
}

func TestEmphasisAndEscapesStillWork(t *testing.T) {
	for source, want := range map[string]string{
		"_a_, _b c_. (_d_) __e f__ __Note__":        "<i>a</i>, <i>b c</i>. (<i>d</i>) <b>e f</b> <b>Note</b>",
		`*a*'s "*b*" *c.* well...*d*...non-*e*`:     `<i>a</i>'s "<i>b</i>" <i>c.</i> well...<i>d</i>...non-<i>e</i>`,
		"**yes**/**no** **$5**/**$6** **5%**/a":     "<b>yes</b>/<b>no</b> <b>$5</b>/<b>$6</b> <b>5%</b>/a",
		"**H**yper**T**ext **API**s **a**(b)":       "<b>H</b>yper<b>T</b>ext <b>API</b>s <b>a</b>(b)",
		"**/help** **src/** **.env** **__len__**":   "<b>/help</b> <b>src/</b> <b>.env</b> <b>__len__</b>",
		"***a*** **_b_** **c *d*** *e **f** g*":     "<b><i>a</i></b> <b><i>b</i></b> <b>c </b><b><i>d</i></b> <i>e </i><b><i>f</i></b><i> g</i>",
		"这是*重点*内容，用AI**“好”**吗，共**3**个":              "这是<i>重点</i>内容，用AI<b>“好”</b>吗，共<b>3</b>个",
		`**C:\temp\** [f](C:\a\_b)`:                 `<b>C:\temp\</b> f (C:\a\_b)`,
		`\*a\* snake\_case \_\_b\_\_ \*.go \$5 1\.`: "*a* snake_case __b__ *.go $5 1.",
		`C:\\Users\\ann, C:\a, my\_b`:               `C:\Users\ann, C:\a, my_b`,
		"a\\\nb fact[1](https://e.org)":             "a\nb fact<a href=\"https://e.org\">1</a>",
	} {
		if got := Markdown(source, Telegram, 0)[0].Markup; got != want {
			t.Errorf("%s\n gives %s\n  want %s", source, got, want)
		}
	}
}
