package model

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"

	"magpie/internal/charset"
	"magpie/store"
)

// embedding has few and short tries, as a search waits for it.
var embedding = endpoint{tries: 2, timeout: 20 * time.Second, limit: 8 << 20,
	garbled: "the reply is not in the format of OpenAI's embeddings"}

const (
	// embedBatch is how many texts go in one request. Qwen takes no more.
	embedBatch = 10
	// anyModelEmbeds is a size in bytes that fits the smallest windows, of 128 tokens.
	anyModelEmbeds = 120
)

// Embed returns a vector for each text, in their order and all of one length. No text may be blank.
// Of a text that is too long for the model it embeds the start.
// It fails as Complete does, and then too reports what it has used, estimated if the server does not say.
func (c *Client) Embed(ctx context.Context, texts []string) (vectors [][]float32, usage store.Usage, err error) {
	if slices.ContainsFunc(texts, blank) {
		return nil, usage, &Error{Kind: Invalid, Detail: "a text to embed is empty"}
	}
	for size := embedBatch; len(vectors) < len(texts); {
		batch := texts[len(vectors):min(len(vectors)+size, len(texts))]
		found, used, err := c.embed(ctx, batch)
		for len(batch) == 1 && len(batch[0]) > anyModelEmbeds && mayBeTooLarge(err) {
			text := strings.TrimSpace(batch[0])
			batch = []string{charset.Head(text, max(len(text)/2, anyModelEmbeds))}
			found, used, err = c.embed(ctx, batch)
		}
		if len(batch) > 1 && mayBeTooLarge(err) {
			size = 1
			continue
		} else if err != nil {
			return nil, usage, err
		}
		usage.Input += used
		vectors = append(vectors, found...)
		odd := func(vector []float32) bool { return len(vector) == 0 || len(vector) != len(vectors[0]) }
		if len(found) != len(batch) || slices.ContainsFunc(found, odd) {
			return nil, usage, &Error{Kind: Invalid, Detail: "the server did not return one vector of the same length for each text"}
		}
	}
	return vectors, usage, nil
}

// mayBeTooLarge looks only at the status, as each server has its own words for too long a text or batch. llama.cpp's is 500.
func mayBeTooLarge(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge,
		http.StatusUnprocessableEntity, http.StatusInternalServerError}, failed.Status)
}

// embed makes one request.
func (c *Client) embed(ctx context.Context, texts []string) (vectors [][]float32, tokens int, err error) {
	var response openai.EmbeddingResponse
	_, err = c.call(ctx, embedding, estimated(estimate(strings.Join(texts, " "))), func(ctx context.Context, r *recorder) (err error) {
		response, err = r.openAI().CreateEmbeddings(ctx, openai.EmbeddingRequestStrings{
			Model: openai.EmbeddingModel(c.cfg.Model), Input: texts, EncodingFormat: openai.EmbeddingEncodingFormatFloat})
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	if tokens = max(response.Usage.PromptTokens, response.Usage.TotalTokens); tokens <= 0 {
		tokens = estimate(strings.Join(texts, " "))
	}
	// Vectors that come without an index keep their order.
	slices.SortStableFunc(response.Data, func(a, b openai.Embedding) int { return cmp.Compare(a.Index, b.Index) })
	for _, item := range response.Data {
		vectors = append(vectors, item.Embedding)
	}
	return vectors, tokens, nil
}
