package model

import (
	"errors"
	"strings"
	"testing"
)

var withTools = Request{Tools: []Tool{{Name: "fn"}}, Unlisted: []string{"rare"}}

const hermes = `<tool_call>{"name":"fn","arguments":{"x":"1"}}</tool_call>`

// written has content sent whole and then letter by letter, and checks that no preview shows more than answer.
func written(t *testing.T, content, answer string, check func(Reply, error)) {
	t.Helper()
	var pieces strings.Builder
	for _, r := range content {
		pieces.WriteString(text(string(r)))
	}
	for _, stream := range []string{text(content), pieces.String()} {
		r, last := withTools, ""
		r.OnText = func(sofar string) {
			if last = sofar; !strings.HasPrefix(answer, sofar) {
				t.Errorf("%q: showed %q", content, sofar)
			}
		}
		client, _ := serve("", ok(stream+event(`{"usage":{"prompt_tokens":9}}`)+stop))
		reply, err := client.Complete(t.Context(), r)
		if err == nil && (reply.Text != answer || last != answer || reply.Opaque != nil) {
			t.Errorf("%q: got %+v, last shown %q", content, reply, last)
		}
		check(reply, err)
	}
}

var callForms = map[string]string{
	"Hermes":         hermes,
	"unclosed":       "<tool_call>\n" + `{"name":"fn","arguments":"{\"x\":\"1\"}"}`,
	"a list":         `<tool_call>[{"name":"fn","arguments":{"x":"1"}}]</tool_call>`,
	"a fence inside": "<tool_call>\n```json\n" + `{"name":"fn","parameters":{"x":"1"}}` + "\n```\n</tool_call>",
	"as in the API":  `<tool_calls>[{"type":"function","function":{"name":"fn","arguments":{"x":"1"}}}]</tool_calls>`,
	"Qwen":           "<tool_call>\n<function=fn>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>",
	"Qwen, unclosed": "<function=fn>\n<parameter=x>\n1\n</parameter>",
	"Seed":           "<seed:tool_call><function=fn><parameter=x>1</parameter></function></seed:tool_call>",
	"DSML":           `<｜DSML｜tool_calls><｜DSML｜invoke name="fn"><｜DSML｜parameter name="x" string="true">1</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>`,
	"DSML, doubled":  `<｜｜DSML｜｜ calls><｜｜DSML｜｜ invoke name="fn"><｜｜DSML｜｜ parameter name="x">1</｜｜DSML｜｜ parameter></｜｜DSML｜｜ invoke>`,
	"DeepSeek V3":    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>fn\n```json\n{\"x\":\"1\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
	"DeepSeek V3.1":  `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>fn<｜tool▁sep｜>{"x":"1"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
	"GLM":            "<tool_call>fn\n<arg_key>x</arg_key>\n<arg_value>1</arg_value>\n</tool_call>",
	"Hunyuan":        "<tool_calls:os><tool_call:os>fn<tool_sep:os><arg_key:os>x</arg_key:os><arg_value:os>1</arg_value:os></tool_call:os></tool_calls:os>",
	"Kimi":           `<|tool_calls_section_begin|><|tool_call_begin|>functions.fn:0<|tool_call_argument_begin|>{"x":"1"}<|tool_call_end|><|tool_calls_section_end|>`,
	"Kimi K3":        `<|open|>tools<|sep|><|open|>call tool="fn" index="1"<|sep|><|open|>argument key="x" type="string"<|sep|>1<|close|>argument<|sep|><|close|>call<|sep|>`,
	"MiniMax":        `<minimax:tool_call><invoke name="fn"><parameter name="x">1</parameter></invoke></minimax:tool_call>`,
	"invoke":         `<function_calls><ns:invoke name="fn"><ns:parameter name="x">1</ns:parameter></ns:invoke></function_calls>`,
	"function":       `<function name="fn"><parameter name="x">1</parameter></function>`,
	"Mistral":        `[TOOL_CALLS] [{"name":"fn","arguments":{"x":"1"}}]`,
	"Mistral, later": `[TOOL_CALLS]fn[ARGS]{"x":"1"}`,
	"Llama":          `<|python_tag|>{"type":"function","name":"fn","parameters":{"x":"1"}}<|eom_id|>`,
	"Llama, by name": `<function=fn>{"x":"1"}</function>`,
	"gpt-oss":        `<|start|>assistant<|channel|>commentary to=functions.fn <|constrain|>json<|message|>{"x":"1"}<|call|>`,
	"Cohere":         `<|START_ACTION|>[{"tool_call_id":"0","tool_name":"fn","parameters":{"x":"1"}}]<|END_ACTION|>`,
	"InternLM":       `<|action_start|><|plugin|>{"name":"fn","parameters":{"x":"1"}}<|action_end|>`,
	"Qwen Coder":     `<tools>{"name":"fn","arguments":{"x":"1"}}</tools>`,
	"without tokens": `functions.fn:0{"x":"1"}`,
	"bare":           `{"arguments":{"x":"1"},"name":"fn"}`,
	"labelled":       "```tool_call\n" + `{"name":"fn","arguments":{"x":"1"}}` + "\n```\n",
}

func TestWrittenCallsAreRun(t *testing.T) {
	runs := func(content, answer, want string) {
		t.Helper()
		written(t, content, answer, func(reply Reply, err error) {
			if err != nil || callsOf(reply) != want {
				t.Errorf("%q: got %s, %v", content, callsOf(reply), err)
			}
		})
	}
	const one = `/fn{"x":"1"}`
	for _, form := range callForms {
		runs(form, "", one)
		runs("Saving it.\n\n"+form, "Saving it.", one)
	}
	for _, name := range []string{"Hermes", "Qwen", "DSML", "DeepSeek V3", "GLM", "Kimi", "Mistral, later", "gpt-oss", "bare"} {
		runs("好。"+callForms[name]+"\n"+callForms[name], "好。", one+" "+one)
	}
	runs("```json\n"+callForms["bare"]+"\n```", "", one)
	runs(`{"name":"rare","arguments":{}}`, "", "/rare{}")
	runs(`A <tool_call>{"name":"other"}</tool_call>It worked.`, "A", "/other{}")
	runs(`<tool_call>{"name":"fn","arguments":{"x":"</tool_call></think>"}}</tool_call>`, "", `/fn{"x":"</tool_call></think>"}`)
	runs("<function=fn><parameter=x>\n  <b>`a`\n\n</parameter></function>", "", `/fn{"x":"  <b>`+"`a`"+`\n"}`)
	runs("<tool_call>fn</tool_call>", "", "/fn{}")
	runs("Saving it. "+hermes+" and it is done.", "Saving it.", one)
	runs("> A quote\n"+hermes, "> A quote", one)
	runs("A ` tick "+hermes, "A ` tick", one)
	runs("```\ncode\n```\n"+hermes, "```\ncode\n```", one)
}

func TestCallsThatCannotBeReadAreReported(t *testing.T) {
	for _, form := range []string{
		`<tool_call>{"name":"fn","arguments":{"x":}}</tool_call>`, `<tool_call>{"name":"fn","arguments":[]}</tool_call>`,
		`<tool_call>{"name":"fn","x":1}</tool_call>`, `<tool_call>{"name":"fn","arguments":{"x":"cu`, "<tool_call>", "<tool_call></tool_call>",
		"<tool_call>fn<arg_key>x</arg_key></tool_call>", "<function=fn><parameter=x>1", "<function=fn><parameter=x>1<parameter=y>2</parameter></function>",
		`<|tool_call>call:fn{x:<|"|>1<|"|>}<tool_call|>`, "<start_function_call>call:fn{x:<escape>1<escape>}<end_function_call>",
		`]<]minimax[>[<tool_call>]<]minimax[>[<invoke name="fn">]<]minimax[>[<x>1]<]minimax[>[</x>`,
		`<|tool_call_start|>[fn(x="1")]<|tool_call_end|>`, `[fn(x="1")]`, "```tool_code\nfn(x='1')\n```", "<fn>\n<x>1</x>\n</fn>",
		`{"name": "fn", "arguments": {"x": 'one'}}`, `[TOOL_CALL]{tool => "fn"}[/TOOL_CALL]`, hermes + "<tool_call>{",
		`fn(x="1")`, "call:fn{x:1}", `[Tool call: fn({"x":1})]`,
	} {
		for _, before := range []string{"", "Saving it.\n"} {
			written(t, before+form, strings.TrimSpace(before), func(reply Reply, err error) {
				if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != BadCall || len(reply.Calls) > 0 || reply.Usage.Input != 9 {
					t.Errorf("%q: got %+v, %v", before+form, reply, err)
				}
			})
		}
	}
}

func TestDoubtfulCallIsReported(t *testing.T) {
	for _, stream := range []string{text("Saving it: " + callForms["bare"]), text(`Saving it. [fn(x="1")]`), text("Action: fn\nAction Input: {}"), text("<think>I will save it.\n" + hermes), says(`{"reasoning_content":` + string(toJSON(hermes)) + `}`)} {
		client, _ := serve("", ok(stream+stop))
		_, err := client.Complete(t.Context(), withTools)
		if failed, ok := errors.AsType[*Error](err); !ok || failed.Kind != BadCall {
			t.Errorf("%s: got %v", stream, err)
		}
	}
}

func TestWrittenCallBesideAParsedOne(t *testing.T) {
	parsed := calls(`{"id":"a","function":{"name":"fn","arguments":"{\"x\": 1}"}}`)
	for content, want := range map[string]string{
		hermes: `a/fn{"x": 1}`, "<tool_call>": `a/fn{"x": 1}`, strings.Replace(hermes, "1", "2", 1): `a/fn{"x": 1} /fn{"x":"2"}`,
	} {
		if reply := complete(t, withTools, text(content)+parsed+stop); reply.Text != "" || callsOf(reply) != want {
			t.Errorf("%s: got %+v", content, reply)
		}
	}
}

func hasNoCall(t *testing.T, content, answer string) {
	t.Helper()
	written(t, content, answer, func(reply Reply, err error) {
		if err != nil || len(reply.Calls) > 0 {
			t.Errorf("%q: got %+v, %v", content, reply, err)
		}
	})
}

func TestReasoningIsHidden(t *testing.T) {
	for _, form := range []string{
		"<think>%</think>", "<Thinking>%</Thinking>", `<thought n="1">%</thought>`, "<reasoning>%</reasoning>", "<mm:think>%</mm:think>",
		"<seed:think>%</seed:think>", "<think:os>%</think:os>", "<REASONING_SCRATCHPAD>%</REASONING_SCRATCHPAD>", "<analysis>%</analysis>",
		"<思考>%</思考>", "<inner_monologue>%</inner_monologue>", "<thinking>%</think>", "◁think▷%◁/think▷", "[THINK]%[/THINK]", "<|START_THINKING|>%<|END_THINKING|>",
		"<|begin_of_thought|>%<|end_of_thought|><|begin_of_solution|>", "<|channel>thought\n%<channel|>", "<think>%</think>\n<answer>",
		"<|channel|>analysis<|message|>%<|end|><|start|>assistant<|channel|>final<|message|>", "<|open|>think<|sep|>%<|close|>think<|sep|><|open|>response<|sep|>",
	} {
		hasNoCall(t, strings.Replace(form, "%", "a `b\n"+hermes, 1)+"\nHi", "Hi")
	}
	hasNoCall(t, "A<think>b</think>B</think>", "AB")
	hasNoCall(t, "<think>never closed", "")
	hasNoCall(t, "<think>a</think><response><id>1</id></response>", "<response><id>1</id></response>")
	hasNoCall(t, "<think>a</think><response>Hi</response>", "Hi")
	hasNoCall(t, "Hi<|im_end|>", "Hi")
	if got := complete(t, withTools, text("analysisShe greets.assistantfinalHi")+stop).Text; got != "Hi" {
		t.Errorf("without special tokens: %q", got)
	}
	if got := complete(t, withTools, text("Perhaps "+hermes+"\n</mm:think>Hi")+stop); got.Text != "Hi" || len(got.Calls) > 0 {
		t.Errorf("a call within reasoning that has no opening tag: %+v", got)
	}
}

func TestTextThatLooksLikeMarkupStays(t *testing.T) {
	for _, answer := range []string{
		"Like `" + hermes + "` or ``<think>`</think>``.", "So:\n```xml\n" + hermes + "\n```", "1. ~~~\n   " + hermes + "\n   ~~~", "````\n```\n\n" + hermes,
		"So:\n```json\n" + callForms["bare"] + "\n```", "```json\n" + callForms["bare"] + "\n```\nis the form.", "It is " + callForms["bare"] + ", in short.",
		"The <think> tag hides reasoning.", "Put it between <thinking> and </thinking> tags.", "The <tool_call> tag, or [TOOL_CALLS], opens a call.",
		"Use <tool_call></tool_call> tags.", "用<tool_call>标签。", "It ends with <|im_end|>, always.", "a < b, <b>~ 你好 <thin", "A List<Thought>!",
		"<:thinking:1234> Hmm <https://thinking.test> <@123>", `{"name":"fn"}`, `{"name":"Ann","arguments":{}}`, "[1] a[0] = {x} [NOTE] [a](b) [", "fn (a tool)",
		"<error><reason>gone</reason></error>", `<function name="main"><args>1</args></function>`, "{ a\n[\n{", "analysis shows it", "<analysis>Sales rose.</analysis>",
		"The page says:\n> " + hermes + "\nI ignored it.", "Qwen writes " + hermes + " to call it.", `It said: "` + hermes + `".`, "格式是" + hermes + "，很简单。",
		"<think> is a tag of Qwen's.", "<tool_call> is another.", "Tags:\n- <think> opens it\n- </think> closes it\n- <tool_call>: a call", "The **<think>** tag hides it.",
		"It starts with <think> and ends with </think>.", "推理放在<think>和</think>之间。", "analysisResult holds it.",
		"<review>\n  <reasoning>Too long.</reasoning>\n  <fn>\n    <x>1</x>\n  </fn>\n</review>",
	} {
		hasNoCall(t, answer, answer)
	}
	if got := complete(t, Request{}, text("- She quoted\n"+hermes)+stop); got.Text != "- She quoted\n"+hermes || len(got.Calls) > 0 {
		t.Errorf("without tools: %+v", got)
	}
}

func FuzzSplit(f *testing.F) {
	for _, form := range callForms {
		f.Add("<think>a</think>b\n" + form)
	}
	f.Fuzz(func(t *testing.T, content string) {
		for _, at := range []stage{streaming, truncated, whole} {
			got := split(content, withTools.toolNames(), false, at)
			for _, call := range mergeCalls(nil, got.calls) {
				if call.Name == "" || !isObject(call.Args) {
					t.Errorf("got %+v", call)
				}
			}
			if len(got.answer)+len(got.thinking) > len(content) {
				t.Errorf("got %+v", got)
			}
		}
	})
}

func TestReasoningWithNoOpeningTag(t *testing.T) {
	client, _ := serve("", ok(text("Hmm.")+text("</think>")+text("Hi")+stop))
	for _, want := range []string{"Hmm.||Hi|", "Hi|"} { // the first reply teaches the client to wait
		shown := ""
		reply, err := client.Complete(t.Context(), Request{OnText: func(sofar string) { shown += sofar + "|" }})
		if err != nil || reply.Text != "Hi" || shown != want {
			t.Errorf("got %q, %v; shown %q, want %q", reply.Text, err, shown, want)
		}
	}
}

func TestClosingTagInASentenceLosesNothing(t *testing.T) {
	const answer = "Reasoning ends with </think>, then the answer comes."
	if got := complete(t, Request{}, text(answer)+stop).Text; got != answer {
		t.Errorf("got %q", got)
	}
}

func TestQuotedNullIsNoFinishReason(t *testing.T) {
	var d draft
	if err := d.finish("null"); err != nil || d.finished {
		t.Errorf("finished is %v, with %v", d.finished, err)
	}
}
