package mcp

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"magpie/agent/tools/tooltest"
)

func TestValidate(t *testing.T) {
	const address = "https://example.org/mcp"
	command := []string{"npx", "server"}
	for _, test := range []struct {
		server Server
		want   string
	}{
		{Server{Name: "my_files-2", Command: command, Env: []string{"A=", "B=c=d"}}, "<nil>"},
		{Server{Name: "s", URL: address, Headers: []string{"X-Key: hunter2"}}, "<nil>"},
		{Server{URL: address}, "name must be"},
		{Server{Name: "文件", URL: address}, "name must be"},
		{Server{Name: "a__b", URL: address}, "must not hold __"},
		{Server{Name: "a_", URL: address}, "must not hold __"},
		{Server{Name: "s"}, "either command or url"},
		{Server{Name: "s", URL: address, Command: command}, "either command or url"},
		{Server{Name: "s", Command: []string{"npx server"}}, "must be a list"},
		{Server{Name: "s", Command: []string{"./server"}}, "absolute path"},
		{Server{Name: "s", Command: []string{""}}, "must be a list"},
		{Server{Name: "s", Command: command, Env: []string{"A=1", "hunter2"}}, "env[1]"},
		{Server{Name: "s", Command: command, Headers: []string{"A: b"}}, "headers go with url"},
		{Server{Name: "s", URL: address, Env: []string{"A=b"}}, "env goes with command"},
		{Server{Name: "s", URL: "example.org/hunter2"}, "url must start"},
		{Server{Name: "s", URL: address, Headers: []string{"Bearer hunter2"}}, "headers[0]"},
		{Server{Name: "s", URL: address, Headers: []string{"A: hunter2\nB: c"}}, "headers[0]"},
	} {
		if got := fmt.Sprint(test.server.Validate()); !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: %s", test.server, got)
		}
	}
}

func TestSecrets(t *testing.T) {
	got := Server{
		Command: []string{"db", "postgres://u:one@db/x"},
		Env:     []string{"HOME=/srv", "API_KEY=two", "TOKEN=", "DSN=mysql://u:three@db"},
		URL:     "https://example.org/?apiKey=four&lang=en",
		Headers: []string{"Authorization: Bearer five", "Accept-Language: en"},
	}.Secrets()
	if slices.Sort(got); !slices.Equal(got, []string{"five", "four", "one", "three", "two"}) {
		t.Error(got)
	}
}

func TestNamesAreLegalAndDistinct(t *testing.T) {
	valid, messages, random := regexp.MustCompile(`^mcp__[\w-]{1,59}$`), []rune("a_.-/ 天"), rand.New(rand.NewPCG(1, 2))
	owners := map[string]string{}
	for range 5000 {
		tool := strings.Repeat("x", 30*random.IntN(3))
		for range random.IntN(6) {
			tool += string(messages[random.IntN(len(messages))])
		}
		name := toolName(strings.Repeat("s", maxServerName), tool)
		if other, taken := owners[name]; !valid.MatchString(name) || taken && other != tool {
			t.Fatalf("%q is named %q, as is %q", tool, name, other)
		}
		owners[name] = tool
	}
}

func decoded(t *testing.T, text string) (value any) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestOversizedListsAndSchemas(t *testing.T) {
	long := strings.Repeat("x", 32<<10)
	listed := []*sdk.Tool{
		{Name: "huge", InputSchema: decoded(t, `{"properties":{"a":{"description":"`+long+`"}}}`)},
		{Name: "refers", Description: long, InputSchema: decoded(t, `{"properties":{"a":{"$ref":"#/x"}},"x":{"description":"`+long+`"}}`)},
	}
	for i := range maxTools {
		listed = append(listed, &sdk.Tool{Name: fmt.Sprint(i)})
	}
	var log logBuffer
	offered := newClient(Server{Name: "s"}, slog.New(slog.NewTextHandler(&log, nil))).convertTools(listed, true)
	tooltest.Has(t, log.String(), "too many tools", "tool=huge")
	if first := offered[0]; len(offered) != maxTools-1 || first.Name != "mcp__s__refers" || len(first.Doc) != maxDoc || len(first.Summary) != maxSummary {
		t.Errorf("%d tools, from %s", len(offered), first.Name)
	}
}

func TestResults(t *testing.T) {
	picture, data := smallPNG(), []byte("bytes")
	for _, test := range []struct {
		content  sdk.Content
		blind    bool
		want     string
		saved    []byte
		pictures int
	}{
		{content: &sdk.TextContent{}, want: `^\{"n":1\}$`},
		{content: &sdk.TextContent{Text: "one"}, want: `^one\n\{"n":1\}$`},
		{content: &sdk.TextContent{Text: `{"n": 2}`}, want: `2\}\n\{"n":1\}$`},
		{content: &sdk.TextContent{Text: "{\n  \"n\": 1.0\n}"}, want: `^\{\s+"n": 1.0\s\}$`},
		{content: &sdk.TextContent{Text: `Found: {"n": 1}.`}, want: `^Found: \{"n": 1\}.$`},
		{content: &sdk.ImageContent{Data: picture, MIMEType: "image/png"}, want: `\.png]`, saved: picture, pictures: 1},
		{content: &sdk.ImageContent{Data: picture, MIMEType: "image/png"}, blind: true, want: `\.png]`, saved: picture},
		{content: &sdk.ImageContent{Data: data, MIMEType: "image/png"}, want: `not shown`, saved: data},
		{content: &sdk.AudioContent{Data: data, MIMEType: "audio/mpeg"}, want: `\.mp3]`, saved: data},
		{content: &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "file:///../../a.xlsx", Blob: data}}, want: `\.xlsx]`, saved: data},
		{content: &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{MIMEType: "a/../b", Blob: data}}, want: `\.bin]`, saved: data},
		{content: &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "note:1", Text: "hi"}}, want: `^\[note:1]\nhi\n\{"n":1\}$`},
		{content: &sdk.ResourceLink{Name: "log", URI: "file:///log"}, want: `log file:///log]\n\{"n":1\}$`},
	} {
		call := newCall(t)
		call.Vision = !test.blind
		got := render(t.Context(), call, "s", &sdk.CallToolResult{Content: []sdk.Content{test.content}, StructuredContent: decoded(t, `{"n":1}`)})
		saved, _ := os.ReadFile(filepath.Join(call.Workspace.Dir(), regexp.MustCompile(`downloads/[\w.-]+`).FindString(got)))
		if !regexp.MustCompile(test.want).MatchString(got) || !slices.Equal(saved, test.saved) || len(call.Pictures) != test.pictures {
			t.Errorf("%T gives %q, %d bytes and %d pictures", test.content, got, len(saved), len(call.Pictures))
		}
	}
}

func TestAWrappedResultIsNotRepeated(t *testing.T) {
	for _, test := range []struct{ text, structured, want string }{
		{"a [b] c", `{"result":"a [b] c"}`, "a [b] c"},
		{"7", `{"result":7}`, "7"},
		{"7", `{"result":7,"unit":"<kg>"}`, "7\n" + `{"result":7,"unit":"<kg>"}`},
		{"Done.", `[1]`, "Done.\n[1]"},
	} {
		result := text(test.text)
		result.StructuredContent = decoded(t, test.structured)
		if got := render(t.Context(), nil, "s", result); got != test.want {
			t.Errorf("%q beside %s gives %q", test.text, test.structured, got)
		}
	}
}
