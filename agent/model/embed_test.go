package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

func TestEmbedKeepsOrderAcrossBatches(t *testing.T) {
	client, s := serve("", func(r *http.Request) (*http.Response, error) {
		var request struct{ Input []string }
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || r.URL.Path != "/v1/embeddings" {
			t.Errorf("%s: %v", r.URL, err)
		}
		var backwards string
		for i, text := range request.Input {
			backwards = fmt.Sprintf(`,{"index":%d,"embedding":[%s,0.5]}`, i, text) + backwards
		}
		return ok(`{"data":[` + backwards[1:] + `],"usage":{"prompt_tokens":4}}`)(r)
	})
	var texts []string
	for i := range 2*embedBatch + 1 {
		texts = append(texts, strconv.Itoa(i))
	}
	var bills []Bill
	vectors, err := client.Embed(billed(t.Context(), 3, &bills), texts)
	if err != nil || len(vectors) != len(texts) || len(s.times) != 3 || bills[2].Input != 4 {
		t.Fatalf("got %v, %+v, %v", vectors, bills, err)
	}
	for i, vector := range vectors {
		if vector[0] != float32(i) {
			t.Errorf("vector %d is %v", i, vector)
		}
	}
}

func TestEmbedShrinksOnlyWhatTheServerRefuses(t *testing.T) {
	for _, status := range []int{400, 413, 422, 500} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := serve("", func(r *http.Request) (*http.Response, error) {
				var request struct{ Input []string }
				_ = json.NewDecoder(r.Body).Decode(&request)
				if len(request.Input) > 1 || len(request.Input[0]) > 300 {
					return respond(status, `{"error":{"message":"input is too large to process"}}`)(r)
				}
				return ok(fmt.Sprintf(`{"data":[{"embedding":[%d]}]}`, len(request.Input[0])))(r)
			})
			vectors, err := client.Embed(t.Context(), []string{"a", strings.Repeat("长", 333), strings.Repeat("b", 300)})
			if got := fmt.Sprint(vectors); err != nil || got != "[[1] [249] [300]]" {
				t.Errorf("after HTTP %d, the sizes embedded are %s: %v", status, got, err)
			}
		})
	}
}

func TestEmbedEstimatesUsageThatIsNotReported(t *testing.T) {
	client, _ := serve("", ok(`{"data":[{"embedding":[1]}]}`))
	var bills []Bill
	if _, err := client.Embed(billed(t.Context(), 1, &bills), []string{"证书"}); err != nil || bills[0].Input != 2 {
		t.Errorf("got %+v, %v", bills, err)
	}
}

func TestEmbedFailures(t *testing.T) {
	for name, c := range map[string]struct {
		texts  string
		answer answer
		want   Kind
		tries  int
	}{
		"blank text":    {"a, ", hello, Invalid, 0},
		"wrong key":     {"a", respond(401, `{"error":{"message":"`+testKey+`"}}`), BadKey, 1},
		"busy":          {"a", respond(503, ""), Unavailable, 2},
		"silent":        {"a", noHeaders, Silent, 2},
		"garbled":       {"a", hello, Garbled, 2},
		"always broken": {strings.Repeat("a", 200) + ",b,c", respond(500, ""), Unavailable, 6},
		"error as 200":  {"a", ok(`{"error":{"code":"insufficient_quota"}}`), NoCredit, 1},
		"too few":       {"a,b", ok(`{"data":[{"embedding":[1]}]}`), Invalid, 1},
		"empty vector":  {"a", ok(`{"data":[{"embedding":[]}]}`), Invalid, 1},
		"mixed lengths": {"a,b", ok(`{"data":[{"embedding":[1]},{"embedding":[1,2]}]}`), Invalid, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serve("", c.answer)
			vectors, err := client.Embed(t.Context(), strings.Split(c.texts, ","))
			failed, ok := errors.AsType[*Error](err)
			if !ok || failed.Kind != c.want || len(s.times) != c.tries || vectors != nil || strings.Contains(failed.Detail, testKey) {
				t.Errorf("%s: %v after %d tries", name, err, len(s.times))
			}
		})
	}
}
