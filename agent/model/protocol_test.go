package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"magpie/store"
)

// thoughtful has, for each protocol, a reply with text, calls and reasoning that holds the word SEALED.
var thoughtful = map[string]string{
	Chat: says(`{"reasoning_content":"SEALED"}`) + text("Looking.") +
		calls(`{"id":"functions.f:0","function":{"name":"f","arguments":"{}"},"extra_content":{"x":"SEALED"}}`) + stop,
	Anthropic: thoughtfulMessage,
	Responses: thoughtfulResponse,
}

// stored returns an entry as a journal gives it back.
func stored(t *testing.T, e store.Entry) (loaded store.Entry) {
	t.Helper()
	data, _ := json.Marshal(e)
	if err := json.Unmarshal(data, &loaded); err != nil {
		t.Fatal(err)
	}
	return loaded
}

// checkRequest applies the rules by which Anthropic and OpenAI refuse a list of messages or items.
func checkRequest(api, body string) error {
	type part struct {
		Type, Role, ID, Text string
		CallID               string `json:"call_id"`
		UseID                string `json:"tool_use_id"`
		Content              json.RawMessage
	}
	var request struct{ Messages, Input []part }
	if api == Chat {
		var chat struct{ Messages []textMessage }
		return errors.Join(json.Unmarshal([]byte(body), &chat), checkHistory(chat.Messages))
	}
	err := json.Unmarshal([]byte(body), &request)
	parts := request.Input
	for i, m := range request.Messages {
		var blocks []part
		if json.Unmarshal(m.Content, &blocks) != nil || len(blocks) == 0 || m.Role != []string{"user", "assistant"}[i%2] {
			return fmt.Errorf("message %d is empty or out of turn", i)
		}
		for _, b := range blocks {
			b.Role = m.Role
			parts = append(parts, b)
		}
	}
	var seen, open []string
	for i, p := range parts {
		switch p.Type {
		case "tool_use", "function_call":
			id := p.ID + p.CallID
			if slices.Contains(seen, id) || id != validName(id) {
				return fmt.Errorf("part %d has a bad id", i)
			}
			seen, open = append(seen, id), append(open, id)
		case "tool_result", "function_call_output":
			if len(open) == 0 || open[0] != p.UseID+p.CallID {
				return fmt.Errorf("part %d answers no call", i)
			}
			open = open[1:]
		case "thinking", "redacted_thinking", "reasoning":
			if i == len(parts)-1 || parts[i+1].Role == "user" || parts[i+1].Type == "function_call_output" {
				return fmt.Errorf("part %d is a thought that leads to nothing", i)
			}
		default:
			if p.Role == "user" && len(open) > 0 || p.Type == "text" && blank(p.Text) {
				return fmt.Errorf("part %d is empty or comes before a result", i)
			}
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("calls %q have no result", open)
	}
	return err
}

func TestAnyMixOfProtocolsIsValidAndOnlyGrows(t *testing.T) {
	apis := []string{Chat, Anthropic, Responses}
	var clients []*Client
	pool := []store.Entry{user("a"), user("<b>"), user(" "), result(0, "r"), result(0, ""), result(1, "r")}
	for _, api := range apis { // one model on one host, so that only the protocol tells their entries apart
		client, _ := serveAs(Config{API: api, Extra: []byte(`{"z":1,"a":{"y":2,"b":3}}`)}, ok(thoughtful[api]))
		whole := stored(t, ask(t, client, Request{}).Entry)
		noCalls, noText, damaged := whole, whole, whole
		noCalls.Calls, noText.Text, damaged.Opaque = nil, "", []byte("{")
		clients, pool = append(clients, client), append(pool, whole, noCalls, noText, damaged)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 50 {
		api, client := apis[round%3], clients[round%3]
		var entries []store.Entry
		var before string
		for range 12 {
			e := pool[random.IntN(len(pool))]
			entries = append(entries, e)
			body := bodyOf(t, client, Request{System: "s", Tools: []Tool{{Name: "f"}}, Entries: entries})
			if err := checkRequest(api, body); err != nil {
				t.Fatalf("%v in %s", err, body)
			}
			own := slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Model == client.author })
			if !own && strings.Contains(body, "SEALED") || strings.Count(body, marked) > 3 {
				t.Fatalf("another's reasoning or too many marks in %s", body)
			}
			if e.Role == store.User && !blank(e.Text) {
				body = strings.ReplaceAll(body, marked, "")
				if !strings.HasPrefix(body, before) {
					t.Fatalf("%s\ndoes not extend\n%s", body, before)
				}
				before = strings.TrimRight(body, `"}]`)
			}
		}
	}
}

func TestEachStepOfALoopExtendsTheLast(t *testing.T) {
	for api, stream := range thoughtful {
		var bodies []string
		client, _ := serveAs(Config{API: api}, recorded(&bodies, ok(stream)))
		r := Request{System: "s", Tools: []Tool{{Name: "f"}}, Entries: []store.Entry{user("a")}}
		for i := range 4 {
			r.Entries = append(r.Entries, stored(t, ask(t, client, r).Entry), result(0, "r"), result(1, "r"))
			bodies[i] = strings.ReplaceAll(bodies[i], marked, "")
			if i > 0 && !strings.HasPrefix(bodies[i], strings.TrimSuffix(bodies[i-1], "]}")) {
				t.Errorf("%s\ndoes not extend\n%s", bodies[i], bodies[i-1])
			}
		}
	}
}

func TestRefusedThoughtsAreLeftOutForGood(t *testing.T) {
	for _, c := range []struct {
		api    string
		status int
		words  string
	}{
		{Anthropic, 400, "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."},
		{Responses, 400, "The encrypted content for item rs_1 could not be verified."},
		{Responses, 404, "Item with id 'rs_1' not found."},
	} {
		var bodies []string
		refusal := respond(c.status, `{"error":{"message":"`+c.words+`"}}`)
		client, _ := serveAs(Config{API: c.api}, ok(strings.ReplaceAll(thoughtful[c.api], "SEALED", "VOID")),
			recorded(&bodies, refusal), recorded(&bodies, ok(thoughtful[c.api])))
		r := Request{Entries: []store.Entry{user("a")}}
		for range 3 {
			r.Entries = append(r.Entries, stored(t, ask(t, client, r).Entry), result(0, "r"), result(1, "r"))
		}
		again := strings.TrimSuffix(strings.ReplaceAll(bodies[1], marked, ""), "]}")
		if len(bodies) != 3 || !strings.Contains(bodies[0], "VOID") || strings.Contains(bodies[2], "VOID") ||
			!strings.HasPrefix(bodies[2], again) || !strings.Contains(bodies[2], "SEALED") {
			t.Errorf("%s: sent\n%s", c.words, strings.Join(bodies, "\n"))
		}
		if _, tries := failAs(t, Config{API: c.api}, refusal); tries != 1 {
			t.Errorf("%s: with no thought to leave out, %d tries", c.words, tries)
		}
	}
}

// One client serves everyone, and they are offered different tools.
func TestARequestOwesNothingToTheOneBefore(t *testing.T) {
	requests := []Request{{System: "s", Tools: []Tool{{Name: "f"}}}, {System: "s", Tools: []Tool{{Name: "g"}}}, {System: "t", Tools: []Tool{{Name: "g"}}}, {}}
	for api := range thoughtful {
		shared, _ := serveAs(Config{API: api})
		for _, i := range []int{0, 0, 1, 2, 3, 0} {
			fresh, _ := serveAs(Config{API: api})
			if got, want := bodyOf(t, shared, requests[i]), bodyOf(t, fresh, requests[i]); got != want {
				t.Errorf("%s sent %s, want %s", api, got, want)
			}
		}
	}
}

func TestTemperatureAndExtraFields(t *testing.T) {
	const extra = `{"topK":1.50,"max_tokens":null,"stream_options":{"more":"<"},"stop":["a",null]}`
	for api := range thoughtful {
		client, _ := serveAs(Config{API: api, Temperature: new(0.0), Extra: []byte(extra)})
		body := bodyOf(t, client, Request{})
		for _, want := range []string{`"temperature":0`, `"topK":1.50`, `"more":"<"`, `"stop":["a",null]`, `"stream":true`} {
			holds(t, body, want)
		}
		plain, _ := serveAs(Config{API: api})
		if strings.Contains(body, "max_tokens") || strings.Contains(body, "include_usage") != (api == Chat) ||
			strings.Contains(bodyOf(t, plain, Request{}), "temperature") {
			t.Errorf("%s: got %s", api, body)
		}
	}
}

func TestMaxOutput(t *testing.T) {
	for want, cfg := range map[int]Config{
		0: {}, 500: {MaxTokens: 500, OutputLimit: 900}, 900: {OutputLimit: 900},
		8192:  {API: Anthropic, Window: 64000},
		2000:  {API: Anthropic, Window: 8000},
		32000: {API: Anthropic, Window: 1e6, OutputLimit: 128000},
		14096: {API: Anthropic, Extra: []byte(`{"thinking":{"budget_tokens":10000}}`)},
	} {
		client, _ := serveAs(cfg)
		if got := client.MaxOutput(); got != want {
			t.Errorf("%+v: got %d, want %d", cfg, got, want)
		}
		if cfg.API == Anthropic {
			holds(t, bodyOf(t, client, Request{}), fmt.Sprintf(`"max_tokens":%d`, want))
		}
	}
}

// fuzzReader checks that whatever a protocol's reader accepts can be stored and sent back.
func fuzzReader(f *testing.F, api string, seeds ...string) {
	for _, seed := range append(seeds, thoughtful[api], event(`{"error":"no"}`)) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		client, _ := serveAs(Config{API: api}, ok(stream))
		reply, _, failed := client.try(t.Context(), Request{Unlisted: []string{"f"}}, []byte("{}"), &preview{show: func(string) {}})
		if failed != nil {
			return
		}
		if u := reply.Usage; min(u.Input, u.Cached, u.Stored, u.Output) < 0 || u.Cached+u.Stored > u.Input {
			t.Errorf("usage is %+v", u)
		}
		bodyOf(t, client, Request{Entries: []store.Entry{stored(t, reply.Entry)}})
	})
}

func FuzzChat(f *testing.F) {
	fuzzReader(f, Chat, text(`<think>a</think><tool_call>{"name":"f"}`)+says(`{"reasoning_details":[{"type":"reasoning.text","text":"a"}]}`)+stop)
}

func FuzzAnthropic(f *testing.F) { fuzzReader(f, Anthropic, thoughtfulBlocks+messageEnd("max_tokens")) }
func FuzzResponses(f *testing.F) { fuzzReader(f, Responses, wholeBody) }

func TestARequestCanOnlyLowerTheCap(t *testing.T) {
	for _, c := range []struct {
		cfg   Config
		asked int
		want  string // empty if none is sent
	}{
		{Config{}, 600, `"max_tokens":600`},
		{Config{API: Responses}, 600, `"max_output_tokens":600`},
		{Config{API: Anthropic}, 600, `"max_tokens":600`},
		{Config{MaxTokens: 500}, 600, `"max_tokens":500`},
		{Config{}, 400_000, `"max_tokens":8192`},
		{Config{Window: 8000}, 3000, `"max_tokens":2000`},
		{Config{Extra: []byte(`{"max_completion_tokens":900}`)}, 600, ""},
		{Config{API: Anthropic, Extra: []byte(`{"thinking":{"budget_tokens":2000}}`)}, 600, `"max_tokens":2001`},
		{Config{Extra: []byte(`{"reasoning":{"max_tokens":2000}}`)}, 600, `"max_tokens":2001`},
		{Config{Extra: []byte(`{"reasoning":{"effort":"high"}}`)}, 600, `"max_tokens":1025`},
	} {
		client, _ := serveAs(c.cfg)
		body := bodyOf(t, client, Request{MaxTokens: c.asked})
		if !strings.Contains(body, c.want) || c.want == "" && strings.Contains(body, `"max_tokens"`) {
			t.Errorf("%+v, asked for %d: got %s", c.cfg, c.asked, body)
		}
	}
}

func TestACapIsNeverSentUnderTwoNames(t *testing.T) {
	client := New(Config{BaseURL: "https://api.openai.com/v1", Extra: []byte(`{"max_tokens":900}`)})
	body, err := client.encode(Request{MaxTokens: 600})
	if err != nil || !strings.Contains(string(body), `"max_tokens":900`) || strings.Contains(string(body), "max_completion_tokens") {
		t.Errorf("got %s, %v", body, err)
	}
}
