package model

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"magpie/store"
)

var errSpent = errors.New("the budget is spent")

// billed gives each of the first tries all that it asks for, refuses the rest, and collects the bills.
func billed(ctx context.Context, tries int, bills *[]Bill) context.Context {
	return WithMeter(ctx, func(_ context.Context, quote Quote, try func(int) Bill) error {
		if len(*bills) == tries {
			return errSpent
		}
		bill := try(quote.Most)
		bill.Input = max(bill.Input, quote.Prompt)
		*bills = append(*bills, bill)
		return nil
	})
}

func TestEachTryIsMetered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cut := ok(`data: {"choices":[{"delta":{"reasoning_content":"` + strings.Repeat("hmm ", 600) + `"}}]}` + "\n\n")
		client, _ := serveAs(Config{}, respond(503, "busy"), cut, cut, cut)
		var bills []Bill
		_, err := client.Complete(billed(t.Context(), 3, &bills), Request{})
		if !errors.Is(err, errSpent) || !bills[0].Free || bills[1].Free || !bills[1].Failed || bills[2].Output < 600 {
			t.Errorf("got %v and %+v", err, bills)
		}
	})
}

func TestARefusedCapIsSentAnotherWay(t *testing.T) {
	for words, want := range map[string]string{
		"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.": `"max_completion_tokens":8192`,
		"Range of max_tokens should be [1, 4096]":                                   `"max_tokens":4096`,
	} {
		var bodies []string
		client, _ := serveAs(Config{}, respond(400, `{"error":{"message":"`+words+`"}}`), recorded(&bodies, hello))
		if _, err := client.Complete(billed(t.Context(), 2, new([]Bill)), Request{}); err != nil {
			t.Fatal(err)
		}
		holds(t, bodies[0], want)
	}
}

func TestSpeechAndTranscriptionAreMetered(t *testing.T) {
	client, _ := serveAs(Config{}, ok("OggS"), ok(`{"text":"hi","usage":{"type":"duration","seconds":30}}`))
	var bills []Bill
	ctx := billed(t.Context(), 2, &bills)
	_, spoke := client.Speak(ctx, "你好 there", "alloy", "opus")
	_, listened := client.Transcribe(ctx, "a.ogg", strings.NewReader("OggS"))
	_, refused := client.Speak(ctx, "more", "alloy", "opus")
	if spoke != nil || listened != nil || !errors.Is(refused, errSpent) || bills[0].Input != 8 || bills[1].Input != 30*TokensPerSecond {
		t.Errorf("got %v, %v, %v and %+v", spoke, listened, refused, bills)
	}
}

func TestAQuotesWorstCaseCoversWhatIsNotYetCounted(t *testing.T) {
	client := New(Config{BaseURL: "https://example.com/v1", Model: "gpt-4o-mini"})
	for _, text := range []string{"qzxj", "aGk=", "ӿԉ", "ꙮᚠ", "🦜"} {
		message := store.Entry{Role: store.User, Text: strings.Repeat(text, 1000)}
		r := Request{Entries: []store.Entry{message}}
		first := client.quote(r)
		r.Entries = append(r.Entries, store.Entry{Role: store.Assistant, Model: client.author, Usage: store.Usage{Input: 900, Estimate: first.Prompt}})
		counted := client.quote(r).Worst
		r.System = message.Text
		grown := client.quote(r).Worst
		r.Entries = append(r.Entries, store.Entry{Role: store.User, Pictures: make([]store.Picture, 1)})
		if size := len(message.Text); first.Worst < size || counted < 900 || counted > 1000 || grown < 900+size || client.quote(r).Worst < grown+48169 {
			t.Errorf("%s: got %+v, %d, %d and %+v", text, first, counted, grown, client.quote(r))
		}
	}
}
