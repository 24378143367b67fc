//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	. "magpie/e2e/rig"
)

// chunkOf is an event of a stream of chat completions.
func chunkOf(content, finish string) string {
	return fmt.Sprintf("data: {\"choices\":[{\"delta\":{\"content\":%q},\"finish_reason\":%q}]}\n\n", content, finish)
}

func TestCallWrittenAsTextIsRunOrAskedForAgain(t *testing.T) {
	for name, markup := range map[string]string{
		"read":        "<tool_call>\n<function=write_file>\n<parameter=path>\nlist.txt\n</parameter>\n<parameter=content>\nleeks\n</parameter>\n</function>\n</tool_call>",
		"asked again": `<|tool_call>call:write_file{path:<|"|>list.txt<|"|>,content:<|"|>leeks<|"|>}<tool_call|>`,
	} {
		t.Run(name, func(t *testing.T) { WrittenCall(t, markup, "tool_call", "write_file") })
	}
}

func TestFailureInAFinishReasonIsNoAnswer(t *testing.T) {
	e := OnTelegram(t).Start()
	e.Send(Incoming{From: Ann}, func(r Request) Reply {
		if strings.Contains(r.Text(), "could not be read") {
			return Reply{Body: chunkOf("<mm:think>She has muddled it.</mm:think>On Friday.", "") + "data: [DONE]\n\n"}
		}
		return Reply{Body: chunkOf("I will write it now.", "function_call_filter: MALFORMED_FUNCTION_CALL")}
	})
	e.AwaitText(DM(Ann), "On Friday.")
	Lacks(t, "the chat", e.Board().Text(DM(Ann)), "muddled", "write it now")
}

func TestFinishedAnswerDoesNotWaitForTheStreamToClose(t *testing.T) {
	e := OnTelegram(t)
	e.MainModel()["base_url"] = ServeModel(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, chunkOf("Short.", "stop"))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	e.Start().Deliver(Incoming{From: Ann, Text: "hello"})
	e.AwaitText(DM(Ann), "Short.")
	e.Deliver(Incoming{From: Ann, Text: "again"})
	e.Await("a second answer", func() bool { return e.Count(DM(Ann), "Short.") > 1 })
}

func TestRequestsStayWithinTheAccountsRate(t *testing.T) {
	e := OnTelegram(t)
	e.MainModel()["context_window"] = 1_000_000
	e.Start()
	var refused atomic.Int64
	for range 30 {
		answer := Word()
		e.Send(Incoming{From: Owner, Text: strings.Repeat(Word()+" ", 350)}, func(r Request) Reply {
			if len(r.Raw) <= 40000 {
				return Reply{Text: answer}
			}
			refused.Add(1)
			return Reply{Status: 429, Body: fmt.Sprintf(`{"error":{"type":"tokens","code":"rate_limit_exceeded",`+
				`"message":"Request too large for scripted on tokens per min (TPM): Limit 10000, Requested %d."}}`, len(r.Raw)/4)}
		})
		e.AwaitText(DM(Owner), answer)
	}
	if refused.Load() != 1 {
		t.Errorf("%d requests were refused, want only the first", refused.Load())
	}
}

// behindOllama makes the scripted model one that Ollama has loaded, with a window that the test can change.
func behindOllama(t *testing.T, e *Env, window *atomic.Int64) {
	scripted, _ := url.Parse(strings.TrimSuffix(e.MainModel()["base_url"].(string), "/v1"))
	mux := http.NewServeMux()
	mux.Handle("/v1/", httputil.NewSingleHostReverseProxy(scripted))
	mux.HandleFunc("GET /api/ps", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"models":[{"name":"scripted:latest","model":"scripted:latest","context_length":%d}]}`, window.Load())
	})
	e.MainModel()["base_url"] = Serve(t, mux.ServeHTTP) + "/v1"
}

func TestLocalServersWindowIsFollowed(t *testing.T) {
	var window atomic.Int64
	window.Store(4096)
	e := isolate(t, OnTelegram(t))
	behindOllama(t, e, &window)
	Has(t, "the finding", examine(t, e)["model main"], "fail: ", "4096", "OLLAMA_CONTEXT_LENGTH")
	e.Start().Send(Incoming{From: Ann}, Say("Cut short."))
	e.AwaitText(DM(Ann), "context window is too small")

	window.Store(8192)
	for range 10 {
		if r := e.Turn(Incoming{From: Ann, Text: strings.Repeat("some plain words ", 150)}); len(r.Raw)/4 > 8192*3/4 {
			t.Errorf("a request of %d bytes leaves no room for the reply", len(r.Raw))
		}
	}
	Lacks(t, "the finding", examine(t, e)["model main"], "fail: ")
	e.Stop()
	e.MainModel()["context_window"] = 32000
	Has(t, "the finding", examine(t, e)["model main"], "fail: context_window is 32000, but the server's is 8192")
}
