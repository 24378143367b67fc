package model

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"

	"magpie/store"
)

// embedding has few and short tries, as a search waits for it.
var embedding = plainCall{tries: 2, timeout: 20 * time.Second, limit: 8 << 20,
	garbled: errors.New("the reply is not in the format of OpenAI's embeddings")}

// embedBatch is how many texts go in one request. Qwen takes no more.
const embedBatch = 10

// Embed returns a vector for each text, in their order and all of one length. No text may be blank.
// It fails as Complete does, and then too reports what it has used, estimated if the server does not say.
func (c *Client) Embed(ctx context.Context, texts []string) (vectors [][]float32, usage store.Usage, err error) {
	if slices.ContainsFunc(texts, blank) {
		return nil, usage, &Error{Kind: Invalid, Detail: "a text to embed is empty"}
	}
	for batch := range slices.Chunk(texts, embedBatch) {
		var response openai.EmbeddingResponse
		_, err := c.call(ctx, embedding, func(ctx context.Context) (err error) {
			response, err = c.api.CreateEmbeddings(ctx, openai.EmbeddingRequestStrings{
				Model: openai.EmbeddingModel(c.cfg.Model), Input: batch, EncodingFormat: openai.EmbeddingEncodingFormatFloat})
			return err
		})
		if err != nil {
			return nil, usage, err
		}
		used := max(response.Usage.PromptTokens, response.Usage.TotalTokens)
		if used <= 0 {
			used = estimate(strings.Join(batch, " "))
		}
		usage.Input += used
		// Vectors that come without an index keep their order.
		slices.SortStableFunc(response.Data, func(a, b openai.Embedding) int { return cmp.Compare(a.Index, b.Index) })
		for _, item := range response.Data {
			vectors = append(vectors, item.Embedding)
		}
		odd := func(vector []float32) bool { return len(vector) == 0 || len(vector) != len(vectors[0]) }
		if len(response.Data) != len(batch) || slices.ContainsFunc(vectors, odd) {
			return nil, usage, &Error{Kind: Invalid, Detail: "the server did not return one vector of the same length for each text"}
		}
	}
	return vectors, usage, nil
}
