package memory

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"magpie/agent/model"
	"magpie/store"
)

// TestLiveRecall measures recall@10 on the public data, by words alone and with the model that .ci/real-media serves.
func TestLiveRecall(t *testing.T) {
	url := os.Getenv("MAGPIE_LIVE_EMBEDDING")
	if url == "" {
		t.Skip("MAGPIE_LIVE_EMBEDDING names no server")
	}
	client := model.New(model.Config{BaseURL: url, Model: "live", HTTP: http.DefaultClient})
	// A slow answer is waited for, or a loaded machine would measure words alone.
	embed := func(ctx context.Context, _ store.Origin, texts []string) ([][]float32, error) {
		vectors, err := client.Embed(context.WithoutCancel(ctx), texts)
		if err != nil {
			t.Error(err)
		}
		return vectors, err
	}
	for _, language := range []string{"en", "zh"} {
		t.Run(language, func(t *testing.T) {
			file, err := os.Open("../../../shared/data/recall-" + language + ".jsonl")
			if err != nil {
				t.Skip("the public recall data is absent:", err)
			}
			defer file.Close()
			var byWords, withModel, questions float64
			for sets := json.NewDecoder(file); sets.More(); {
				var set struct {
					Records   []json.RawMessage
					Questions []question
				}
				r := newRig(t)
				r.check(sets.Decode(&set))
				var lines strings.Builder
				for _, record := range set.Records {
					lines.WriteString(string(record) + "\n")
				}
				r.check(r.load(lines.String()))
				questions += float64(len(set.Questions))
				byWords += r.evidenceFound(set.Questions)

				r.config.EmbedModel, r.config.Embed = "live", embed
				for range len(set.Records)/embedPerTurn + 1 {
					r.apply(r.embedRecords(t.Context(), nil, embedChore(r.origin)))
				}
				if _, lacking := r.countVectors(t.Context(), r.origin); lacking > 0 {
					t.Fatalf("%d records have no vector", lacking)
				}
				withModel += r.evidenceFound(set.Questions)
			}
			byWords, withModel = byWords/questions, withModel/questions
			t.Logf("recall@10 of %.0f questions: %.3f by words, %.3f with embeddings", questions, byWords, withModel)
			if withModel < byWords-0.002 { // a question or two, as rounding differs between processors
				t.Error("embeddings make recall worse")
			}
		})
	}
}

type question struct {
	Query    string
	Evidence []string
}

// evidenceFound sums the share of each question's evidence that is among the first ten hits.
func (r *rig) evidenceFound(questions []question) (sum float64) {
	for _, q := range questions {
		hits, err := r.Search(r.t.Context(), r.origin, q.Query, 10)
		r.check(err)
		for _, hit := range hits {
			if slices.Contains(q.Evidence, hit.ID) {
				sum += 1 / float64(len(q.Evidence))
			}
		}
	}
	return sum
}
