package model

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"magpie/store"
)

func user(text string) store.Entry { return store.Entry{Role: store.User, Text: text} }

func assistant(text string, calls ...store.Call) store.Entry {
	return store.Entry{Role: store.Assistant, Model: me, Text: text, Calls: calls}
}

func result(answers int, text string) store.Entry {
	return store.Entry{Role: store.Tool, Answers: answers, Text: text}
}

func TestHistoryIsRepaired(t *testing.T) {
	run := store.Call{ID: "run:0", Name: "f"}
	foreign := assistant("", run)
	foreign.Model = "other"
	for name, c := range map[string]struct {
		entries []store.Entry
		want    string
	}{
		"interrupted": {[]store.Entry{user("a"), assistant("b", run, store.Call{ID: "x", Name: "g"}), result(1, "r"), user("c")},
			"user a|assistant b run:0=f{} x=g{}|tool run:0 " + noResult + "|tool x r|user c"},
		"trimmed": {[]store.Entry{result(0, "r"), assistant("a"), result(0, "r"), user("b")},
			"user " + noOpening + "|assistant a|user b"},
		"repeated ids": {[]store.Entry{user("a"), assistant("", run, run), result(1, "2"), result(0, "1"), result(0, "again"), assistant("", run), result(0, "")},
			"user a|assistant run:0=f{} call00001=f{}|tool run:0 1|tool call00001 2|assistant call00002=f{}|tool call00002 " + noOutput},
		"another model's id": {[]store.Entry{user("a"), foreign, result(0, "r")}, "user a|assistant call00000=f{}|tool call00000 r"},
		"bad call": {[]store.Entry{user("a"), assistant("", store.Call{Name: "a.b", Args: "[<]"}), result(0, "r")},
			`user a|assistant call00000=a_b{"invalid_arguments":"[<]"}|tool call00000 r`},
		"neighbours": {[]store.Entry{user("a"), assistant(" "), user("b"), assistant("c"), user(""), assistant("d"), assistant("", run), result(0, "r")},
			"user a\n\nb|assistant c\n\nd run:0=f{}|tool run:0 r"},
	} {
		client, _ := serve("")
		_, messages := sent(t, client, Request{Entries: c.entries})
		var got []string
		for _, m := range messages {
			line := strings.TrimSpace(string(m.Role) + " " + m.CallID)
			if m.Content != nil {
				line += " " + *m.Content
			}
			for _, call := range m.Calls {
				line += " " + call.ID + "=" + call.Function.Name + call.Function.Arguments
			}
			got = append(got, line)
		}
		if got := strings.Join(got, "|"); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestAnyJournalIsValidAndOnlyGrows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	client, _ := serve("")
	for range 50 {
		var entries []store.Entry
		var before string
		for range 20 {
			e := store.Entry{Role: store.Role(pick("user", "assistant", "tool")), Text: pick("", " ", "a", "\xff<"), Answers: random.IntN(4) - 1,
				Model: pick(me, "other"), Opaque: []byte(pick("", "{", `{"reasoning":"r"}`))}
			for range random.IntN(3) {
				e.Calls = append(e.Calls, store.Call{ID: pick("", "a", "call00002"), Name: pick("", "f", "读"), Args: pick("", "{", "null", `{"x":1}`)})
			}
			entries = append(entries, e)
			body, messages := sent(t, client, Request{System: "s", Entries: entries})
			if err := checkHistory(messages); err != nil {
				t.Fatalf("%v in %s", err, body)
			}
			// The model is asked after a person has spoken.
			if e.Role == store.User && !blank(e.Text) {
				if !strings.HasPrefix(body, before) {
					t.Fatalf("%s\ndoes not extend\n%s", body, before)
				}
				before = strings.TrimSuffix(body, `"}]}`)
			}
		}
	}
}

func checkHistory(messages []textMessage) error {
	seen := map[string]bool{"": true}
	var open []string
	for i, m := range messages {
		switch {
		case m.Content == nil && len(m.Calls) == 0, m.Content != nil && blank(*m.Content):
			return fmt.Errorf("message %d is empty", i)
		case m.Role == store.Tool && len(open) > 0 && open[0] == m.CallID:
			open = open[1:]
		case m.Role == store.Tool, len(open) > 0, i > 0 && m.Role == messages[i-1].Role, i == 1 && m.Role != store.User:
			return fmt.Errorf("message %d is out of place", i)
		}
		for _, call := range m.Calls {
			if seen[call.ID] || call.Function.Name == "" || !isObject(call.Function.Arguments) {
				return fmt.Errorf("message %d has a bad call", i)
			}
			seen[call.ID], open = true, append(open, call.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("calls %q have no result", open)
	}
	return nil
}

func TestOpaqueGoesBackOnlyToItsAuthor(t *testing.T) {
	call := calls(`{"id":"a","function":{"name":"f"}}`)
	for _, c := range []struct{ baseURL, stream, want string }{
		{"", says(`{"reasoning_content":""}`) + call, `"reasoning_content":""`},
		{"", says(`{"reasoning":"a<"}`) + says(`{"reasoning":"b"}`) + text("x"), `"reasoning":"a<b"`},
		{"", calls(`{"id":"a","function":{"name":"f"},"extra_content":{"z":"<&\\u003c","a":1.0}}`), `"extra_content":{"z":"<&\\u003c","a":1.0}`},
		{"", says(`{"reasoning_details":[{"type":"reasoning.text","text":"a","index":0,"signature":""}]}`) +
			says(`{"reasoning_details":[{"type":"reasoning.text","text":">","index":0}]}`) +
			says(`{"reasoning_details":[{"type":"reasoning.text","signature":"s","index":0},{"type":"x","data":"d"}]}`) + call,
			`"reasoning_details":[{"index":0,"signature":"s","text":"a>","type":"reasoning.text"},{"type":"x","data":"d"}]`},
		{"https://api.minimax.io/v1", text("<think>hm</think>") + call, `"content":"<think>hm</think>\n\n"`},
	} {
		client, _ := serve(c.baseURL, ok(c.stream+stop))
		reply, err := client.Complete(t.Context(), Request{})
		data, _ := json.Marshal(reply.Entry)
		var stored store.Entry
		if err != nil || json.Unmarshal(data, &stored) != nil {
			t.Fatal(err, string(data))
		}
		fresh, _ := sent(t, client, Request{Entries: []store.Entry{reply.Entry}})
		loaded, _ := sent(t, client, Request{Entries: []store.Entry{stored}})
		if !strings.Contains(fresh, c.want) || fresh != loaded {
			t.Errorf("want %s in both\n%s\n%s", c.want, fresh, loaded)
		}
		for _, other := range []Config{{BaseURL: client.cfg.BaseURL, Model: "other"}, {BaseURL: "https://other.test", Model: "m"}} {
			if body, _ := sent(t, New(other), Request{Entries: []store.Entry{stored}}); strings.Contains(body, c.want) {
				t.Errorf("%+v was sent %s", other, body)
			}
		}
	}
}

func TestGeminiSignatureStaysOnTheFirstCall(t *testing.T) {
	client, _ := serve("https://generativelanguage.googleapis.com/v1beta/openai", ok(
		calls(`{"id":"a","function":{"name":"f"},"extra_content":{"google":{"thought_signature":"s"}}},{"id":"b","function":{"name":"f"}}`)+stop))
	body := bodyOf(t, client, Request{Entries: []store.Entry{ask(t, client, Request{}).Entry}})
	const call = `"type":"function","function":{"name":"f","arguments":"{}"}`
	holds(t, body, `[{"id":"a",`+call+`,"extra_content":{"google":{"thought_signature":"s"}}},{"id":"b",`+call+`}]`)
}

func TestDialects(t *testing.T) {
	r := Request{Tools: []Tool{{Name: "f"}}, Entries: []store.Entry{user("a"), assistant("", store.Call{Name: "f"}, store.Call{Name: "f"})}}
	fields := []string{`"max_tokens":9`, `"max_completion_tokens":9`, `"tool_stream":true`, `"reasoning_content"`, "skip_thought_signature_validator"}
	for host, want := range map[string]string{
		"llm.test": "10000", "xyz.ai": "10000", "api.openai.com": "01000", "api.minimaxi.com": "01000",
		"open.bigmodel.cn": "10100", "api.z.ai": "10100", "api.deepseek.com": "10010", "api.moonshot.cn": "10010",
		"generativelanguage.googleapis.com": "10001",
	} {
		body, _ := sent(t, New(Config{BaseURL: "https://" + host, MaxTokens: 9}), r)
		for i, field := range fields {
			if n := strings.Count(body, field); n != int(want[i]-'0') {
				t.Errorf("%s is sent %s %d times", host, field, n)
			}
		}
	}
}

func TestReasoningIsOnEveryMessageWhereItIsWanted(t *testing.T) {
	r := Request{Entries: []store.Entry{user("a"), assistant("b"), user("c")}}
	direct, _ := serve("https://api.deepseek.com", hello)
	gateway, _ := serve("", respond(400, `{"error":{"message":"The reasoning_content in the thinking mode must be passed back to the API."}}`), hello)
	for _, client := range []*Client{direct, gateway} {
		ask(t, client, r)
		holds(t, bodyOf(t, client, r), `"reasoning_content":" ","content":"b"`)
	}
}
