package model

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"
)

func TestFailuresAreClassified(t *testing.T) {
	const qwen = "https://dashscope.aliyuncs.com/compatible-mode/v1"
	coded := func(code string) string { return `{"error":{"code":"` + code + `","message":"no"}}` }
	typed := func(kind string) string { return `{"error":{"type":"` + kind + `","message":"no"}}` }
	worded := func(words string) string { return `{"error":{"message":"` + words + `"}}` }
	minimax := func(code string) string { return `{"base_resp":{"status_code":` + code + `,"status_msg":"no"}}` }
	call := calls(`{"id":"a","function":{"name":"rm","arguments":"{}"}}`)
	type row struct {
		status        int
		body, baseURL string
	}
	for want, rows := range map[Kind][]row{
		Overflow: {
			{400, coded("context_length_exceeded"), ""}, {400, coded("1261"), ""}, {413, "<html>", ""},
			{400, worded("Your input exceeds the context window"), ""},
			{400, `{"object":"error","message":"This model's maximum context length is 8000","code":400}`, ""},
			{400, worded("Range of input length should be [1, 30720]"), qwen},
			{400, worded("Prompt too long"), ""}, {400, worded("Prompt exceeds max length"), ""},
			{400, worded("Your request exceeded model token limit"), ""},
			{400, worded("context window exceeds limit (2013)"), ""},
			{400, "[" + worded("The input token count (9) exceeds the maximum") + "]", ""},
			{400, worded("prompt is too long"), ""}, {400, worded("input length and `max_tokens` exceed context limit"), ""},
			{400, `{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}}`, ""},
			{500, worded("the request exceeds the available context size"), ""},
			{200, "error: " + `{"message":"the request exceeds the available context size"}` + "\n\n", ""},
			{400, worded("the prompt is longer than the context length currently available to the model"), ""},
			{200, finish("model_context_window_exceeded"), ""},
		},
		NoCredit: {
			{429, coded("insufficient_quota"), ""}, {402, "", ""}, {400, coded("Arrearage"), qwen},
			{429, coded("1113"), ""}, {429, coded("1304"), ""}, {429, coded("1308"), ""}, {429, coded("1309"), ""}, {429, coded("1310"), ""},
			{429, typed("exceeded_current_quota_error"), ""}, {429, typed("enforced_spend_limit_reached"), ""},
			{400, worded("Your credit balance is too low"), ""},
			{429, `[{"error":{"code":429,"details":[{"quotaId":"GenerateRequestsPerDayPerProject"}]}}]`, ""},
			{200, minimax("1008"), ""}, {200, event(minimax("2056")), ""}, {500, worded("no (1008)"), ""},
			{200, ": wait\n\n" + event(`{"id":"x","error":{"code":402,"message":"no"}}`), ""},
		},
		BadKey: {{401, "", ""}, {403, "Forbidden", ""}, {400, "[" + worded("API key not valid.") + "]", ""}, {200, minimax("1004"), ""}},
		NotFound: {
			{404, "404 page not found", ""}, {405, "", ""}, {400, worded("Model Not Exist"), ""},
			{403, coded("model_not_found"), ""}, {200, "<!doctype html>\n<p>Sign in", ""},
		},
		Filtered: {
			{400, coded("content_filter"), ""}, {400, coded("data_inspection_failed"), qwen}, {400, coded("1301"), ""},
			{400, worded("Content Exists Risk"), ""}, {403, worded("Your input was flagged"), ""},
			{200, text("so") + finish("content_filter"), ""}, {200, call + finish("sensitive"), ""},
			{200, text("so") + finish("content_filter: PROHIBITED_CONTENT"), ""}, {200, text("so") + finish("RECITATION"), ""},
		},
		Invalid: {
			{400, worded("unknown field"), ""}, {200, event(typed("invalid_request_error")), ""},
			{422, `{"detail":[{"input":"prompt is too long, she wrote"}]}`, ""},
		},
		BadCall: {
			{200, text("so") + finish("function_call_filter: MALFORMED_FUNCTION_CALL") + done, ""}, {200, finish("MALFORMED_FUNCTION_CALL"), ""},
			{200, event(`{"choices":[{"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"}]}`), ""},
			{200, finish("tool_calls") + done, ""}, {400, coded("tool_use_failed"), ""}, {500, worded("error parsing tool call: raw='{'"), ""},
		},
		RateLimited: {
			{429, coded("insufficient_quota"), qwen}, {429, coded("1302"), ""}, {429, coded("1303"), ""}, {429, typed("rate_limit_error"), ""},
			{429, `[{"error":{"code":429,"details":[{"quotaId":"GenerateRequestsPerMinute"}]}}]`, ""}, {200, minimax("1002"), ""},
		},
		Cut: {
			{200, "", ""}, {200, done, ""}, {200, call, ""}, {200, call + `data: {"choi`, ""},
			{200, calls(`{"id":"a","function":{"name":"rm","arguments":"{\"x"}}`) + done, ""},
		},
		Garbled: {{200, "{}", ""}, {200, call + event("{nonsense") + stop, ""}},
		Unavailable: {
			{429, typed("engine_overloaded_error"), ""}, {429, coded("1305"), ""},
			{503, "", ""}, {408, "", ""}, {500, "", ""}, {502, "<html>", ""}, {529, "", ""}, {200, worded("busy"), ""},
			{200, call + finish("error: upstream"), ""}, {200, call + worded("busy"), ""},
			{200, call + event(`{"error":"busy"}`) + stop, ""},
			{200, call + "event: error\n" + event(`{"message":"busy"}`) + stop, ""},
			{200, call + event(`{"choices":[{"error":{"code":502},"finish_reason":"stop"}]}`), ""},
			{200, call + finish("error"), ""}, {200, call + finish("aborted"), ""},
			{200, call + finish("insufficient_system_resource"), ""}, {200, call + finish("network_error"), ""},
		},
	} {
		wantTries := 1
		if want.Transient() {
			wantTries = maxTries
		}
		for _, r := range rows {
			failed, tries := fail(t, r.baseURL, respond(r.status, r.body))
			if failed.Kind != want || failed.Status != r.status || tries != wantTries {
				t.Errorf("%d %s: %v after %d tries, want %s", r.status, r.body, failed, tries, want)
			}
		}
	}
	if failed, tries := fail(t, "", respond(402, "", "Retry-After", "1")); failed.Kind != RateLimited || tries != maxTries {
		t.Errorf("402 with Retry-After: %v after %d tries", failed, tries)
	}
}

func TestNetworkFailuresAreToldApart(t *testing.T) {
	for want, cause := range map[Kind]error{
		NoHost:      &net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", IsNotFound: true}},
		Unreachable: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
		Cut:         &net.OpError{Op: "read", Err: syscall.ECONNRESET},
		BadTLS:      &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}},
	} {
		for api := range thoughtful {
			if failed, _ := failAs(t, Config{API: api}, func(*http.Request) (*http.Response, error) { return nil, cause }); failed.Kind != want {
				t.Errorf("%s: got %v, want %s", api, failed, want)
			}
		}
	}
}

func TestDetailIsOneSafeLine(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":{"message":"Wrong key: ` + testKey + `. Sorry"}}`: "Wrong key: [redacted] Sorry",
		`{"error":{"message":"Key sk-pr...Rw5k is wrong"}}`:         "Key [redacted] is wrong",
		`{"error":"Your key ****5k is invalid"}`:                    "Your key [redacted] is invalid",
		`{"msg":"密钥Lm4Tx7Vb无效"}`:                                    "密钥[redacted]无效",
		"  two\r\n\tlines\x00 ":                                     "two lines",
		"<html>" + testKey:                                          "Unauthorized",
		`{"error":{"code":"expired"}}`:                              "expired",
	} {
		if failed, _ := fail(t, "", respond(401, body)); failed.Detail != want {
			t.Errorf("%s: got %q, want %q", body, failed.Detail, want)
		}
	}
	failed, _ := fail(t, "", respond(400, strings.Repeat("长", 190)+testKey+strings.Repeat("长", 100_000)))
	if utf8.RuneCountInString(failed.Detail) != 200 || strings.Contains(failed.Detail, "sk-") {
		t.Errorf("a long message became %q", failed.Detail)
	}
	failed, _ = fail(t, "https://llm.test/hidden/v1", func(*http.Request) (*http.Response, error) { return nil, errors.New("refused") })
	if failed.Error() != "model: cannot be reached: refused" {
		t.Errorf("a network error became %q", failed)
	}
}
