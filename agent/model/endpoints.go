package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sashabaranov/go-openai"

	"magpie/internal/charset"
	"magpie/internal/safefs"
	"magpie/store"
)

// This file has the requests whose response is not a stream: embeddings, transcription and speech.

// recorder makes one request whose response is not a stream, and keeps the body. As go-openai's HTTP client, it adds
// what that library lacks: a limit on the response's size, and the error formats of providers other than OpenAI.
type recorder struct {
	client *Client
	limit  int64
	body   []byte
}

// Do implements openai.HTTPDoer.
func (r *recorder) Do(request *http.Request) (*http.Response, error) {
	response, failed := r.client.send(request)
	if failed != nil {
		return nil, failed
	}
	defer response.Body.Close()
	body, err := io.ReadAll(safefs.Limit(response.Body, r.limit, errTooLarge))
	if err != nil {
		return nil, toError(request.Context(), err)
	}
	var fields errorFields
	if json.Unmarshal(body, &fields) == nil && fields.reported() {
		return nil, r.client.responseError(parseError(body), response)
	}
	r.body, response.Body = body, io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// openAI returns a go-openai client that sends through r.
func (r *recorder) openAI() *openai.Client {
	config := openai.DefaultConfig(r.client.cfg.APIKey)
	config.BaseURL, config.HTTPClient = r.client.cfg.BaseURL, r
	return openai.NewClientWithConfig(config)
}

// fetch makes a request that go-openai has no method for. See newRequest.
func (r *recorder) fetch(ctx context.Context, url string, body []byte) error {
	request, err := r.client.newRequest(ctx, url, body)
	if err == nil {
		_, err = r.Do(request) //nolint:bodyclose // Do has read and closed it
	}
	return err
}

// endpoint holds the limits of a request whose response is not a stream.
type endpoint struct {
	tries   int
	timeout time.Duration // of one try
	limit   int64         // on the response, in bytes
	garbled string        // what to say of a response that cannot be read
}

// call makes a request to an endpoint, with retries, and returns the response's body.
func (c *Client) call(ctx context.Context, e endpoint, quote Quote, request func(context.Context, *recorder) error) ([]byte, error) {
	return retry(ctx, c, e.tries, quote, func(int) ([]byte, Bill, *Error) {
		ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, errSilent)
		defer cancel()
		r := &recorder{client: c, limit: e.limit}
		err := request(ctx, r)
		switch {
		case err != nil && r.body == nil:
			return nil, Bill{}, toError(ctx, err)
		case bytes.HasPrefix(bytes.TrimSpace(r.body), []byte("<")):
			return nil, Bill{}, new(*errWebPage)
		case err != nil || len(r.body) == 0:
			return nil, Bill{}, &Error{Kind: Garbled, Detail: e.garbled}
		}
		return r.body, Bill{Usage: store.Usage{Input: reportedTokens(r.body)}}, nil
	})
}

// reportedTokens reads the usage of an embedding or a transcription, or gives 0.
func reportedTokens(response []byte) int {
	var reported struct {
		Usage struct {
			usage
			Seconds float64 `json:"seconds"`
		} `json:"usage"`
	}
	_ = json.Unmarshal(response, &reported) // speech is not JSON
	u := reported.Usage
	return max(u.Prompt, u.Total, int(min(u.Seconds, 1e6)*TokensPerSecond), 0)
}

// embedding has few tries and a short timeout, since a search waits for it.
var embedding = endpoint{tries: 2, timeout: 20 * time.Second, limit: 8 << 20,
	garbled: "the reply is not in the format of OpenAI's embeddings"}

const (
	// embedBatch is how many texts go in one request. Qwen takes no more.
	embedBatch = 10
	// minEmbedBytes is the length below which a text is not shortened. It fits the smallest windows, of 128 tokens.
	minEmbedBytes = 120
)

// Embed returns a vector for each text, in their order and all of one length. No text may be blank.
// If a text is too long for the model, its start is embedded. Its errors are like Complete's.
func (c *Client) Embed(ctx context.Context, texts []string) (vectors [][]float32, err error) {
	if slices.ContainsFunc(texts, blank) {
		return nil, &Error{Kind: Invalid, Detail: "a text to embed is empty"}
	}
	for size := embedBatch; len(vectors) < len(texts); {
		batch := texts[len(vectors):min(len(vectors)+size, len(texts))]
		found, err := c.embed(ctx, batch)
		for len(batch) == 1 && len(batch[0]) > minEmbedBytes && mayBeTooLarge(err) {
			text := strings.TrimSpace(batch[0])
			batch = []string{charset.Head(text, max(len(text)/2, minEmbedBytes))}
			found, err = c.embed(ctx, batch)
		}
		if len(batch) > 1 && mayBeTooLarge(err) {
			size = 1
			continue
		} else if err != nil {
			return nil, err
		}
		vectors = append(vectors, found...)
		odd := func(vector []float32) bool { return len(vector) == 0 || len(vector) != len(vectors[0]) }
		if len(found) != len(batch) || slices.ContainsFunc(found, odd) {
			return nil, &Error{Kind: Invalid, Detail: "the server did not return one vector of the same length for each text"}
		}
	}
	return vectors, nil
}

// mayBeTooLarge looks only at the status, as each server has its own words for too long a text or batch. llama.cpp's is 500.
func mayBeTooLarge(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge,
		http.StatusUnprocessableEntity, http.StatusInternalServerError}, failed.Status)
}

// embed makes one request.
func (c *Client) embed(ctx context.Context, texts []string) (vectors [][]float32, err error) {
	var response openai.EmbeddingResponse
	tokens := estimate(strings.Join(texts, " "))
	_, err = c.call(ctx, embedding, estimated(tokens), func(ctx context.Context, r *recorder) (err error) {
		response, err = r.openAI().CreateEmbeddings(ctx, openai.EmbeddingRequestStrings{
			Model: openai.EmbeddingModel(c.cfg.Model), Input: texts, EncodingFormat: openai.EmbeddingEncodingFormatFloat})
		return err
	})
	if err != nil {
		return nil, err
	}
	// Vectors that come without an index keep their order.
	slices.SortStableFunc(response.Data, func(a, b openai.Embedding) int { return cmp.Compare(a.Index, b.Index) })
	for _, item := range response.Data {
		vectors = append(vectors, item.Embedding)
	}
	return vectors, nil
}

const (
	maxAudio    = 25 << 20 // in either direction; OpenAI takes no more
	maxSpoken   = 4096     // characters
	notAudioAPI = "the reply is not in the format of OpenAI's audio API"

	// TokensPerSecond is how many tokens a second of a recording counts as. For text that is read aloud, each character counts as one.
	TokensPerSecond = 10
)

var (
	transcription = endpoint{tries: 3, timeout: 2 * time.Minute, limit: 2 << 20, garbled: notAudioAPI}
	speech        = endpoint{tries: 3, timeout: 2 * time.Minute, limit: maxAudio, garbled: notAudioAPI}
)

// Transcribe returns the words in a recording, which are empty if it has none.
// The name is used only where the bytes do not tell the format. Its errors are like Complete's, or come from reading audio.
func (c *Client) Transcribe(ctx context.Context, name string, audio io.Reader) (string, error) {
	data, err := io.ReadAll(safefs.Limit(audio, maxAudio, errTooLarge))
	extension := audioExtension(name, data)
	switch {
	case errors.Is(err, errTooLarge):
		return "", &Error{Kind: Invalid, Detail: "the recording is over 25 MB: send a shorter one"}
	case err != nil:
		return "", fmt.Errorf("read the recording: %w", err)
	case len(data) == 0:
		return "", &Error{Kind: Invalid, Detail: "the recording is empty"}
	case extension == "silk" || extension == "amr":
		return "", &Error{Kind: Invalid, Detail: "transcription models do not take " + strings.ToUpper(extension) + " audio: send it as MP3, Ogg or WAV"}
	case extension == "":
		return "", &Error{Kind: Invalid, Detail: "the recording is in no known audio format: send it as MP3, Ogg or WAV"}
	}
	var response openai.AudioResponse
	quote := estimated(audioTokens(extension, len(data)))
	_, err = c.call(ctx, transcription, quote, func(ctx context.Context, r *recorder) (err error) {
		response, err = r.openAI().CreateTranscription(ctx, openai.AudioRequest{
			Model: c.cfg.Model, FilePath: "audio." + extension, Reader: bytes.NewReader(data),
		})
		return err
	})
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(response.Text), nil
}

// audioTokens estimates a recording by its size, at a low bit rate for its format.
func audioTokens(extension string, size int) int {
	bytesPerSecond := cmp.Or(map[string]int{"wav": 16000, "flac": 8000, "mp3": 4000}[extension], 2000)
	return (size/bytesPerSecond + 1) * TokensPerSecond
}

// audioExtension returns the extension by which providers know a recording's format, or "".
func audioExtension(name string, data []byte) string {
	has := func(at int, magic string) bool { return bytes.HasPrefix(data[min(at, len(data)):], []byte(magic)) }
	switch {
	case has(0, "#!SILK"), has(1, "#!SILK"): // QQ puts a byte in front
		return "silk"
	case has(0, "#!AMR"):
		return "amr"
	case has(0, "OggS"):
		return "ogg"
	case has(0, "RIFF") && has(8, "WAVE"):
		return "wav"
	case has(0, "fLaC"):
		return "flac"
	case has(4, "ftyp"):
		return "m4a"
	case has(0, "\x1a\x45\xdf\xa3"):
		return "webm"
	case has(0, "\xff\xf1"), has(0, "\xff\xf9"):
		return "aac"
	case has(0, "ID3"), len(data) > 1 && data[0] == 0xff && data[1] >= 0xe0:
		return "mp3"
	}
	switch extension := strings.ToLower(strings.TrimPrefix(path.Ext(name), ".")); extension {
	case "oga", "opus":
		return "ogg"
	case "aac", "amr", "flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "ogg", "silk", "wav", "webm":
		return extension
	}
	return ""
}

// Speak returns text read aloud, in the format "opus" or "mp3". A text over
// 4,096 characters is cut to the sentences that fit. Its errors are like Complete's.
func (c *Client) Speak(ctx context.Context, text, voice, format string) ([]byte, error) {
	switch {
	case format != "opus" && format != "mp3":
		return nil, &Error{Kind: Invalid, Detail: `the format of speech must be "opus" or "mp3"`}
	case blank(text):
		return nil, &Error{Kind: Invalid, Detail: "there is no text to speak"}
	}
	request := openai.CreateSpeechRequest{
		Model: openai.SpeechModel(c.cfg.Model), Input: trimForSpeech(text),
		Voice: openai.SpeechVoice(voice), ResponseFormat: openai.SpeechResponseFormat(format),
	}
	quote := Quote{Prompt: utf8.RuneCountInString(request.Input)}
	audio, err := c.call(ctx, speech, quote, func(ctx context.Context, r *recorder) error {
		response, err := r.openAI().CreateSpeech(ctx, request)
		if err != nil {
			return err
		}
		return response.Close()
	})
	if json.Valid(audio) {
		return nil, &Error{Kind: Invalid, Detail: notAudioAPI}
	}
	return audio, err
}

// trimForSpeech cuts text to maxSpoken characters: after a sentence if one ends in the second half, or else after a word.
func trimForSpeech(text string) string {
	runes := []rune(strings.TrimSpace(text))
	if len(runes) <= maxSpoken {
		return string(runes)
	}
	word := 0
	for end := maxSpoken; end > maxSpoken/2; end-- {
		last, space := runes[end-1], unicode.IsSpace(runes[end])
		if runes[end] == '\n' || strings.ContainsRune("。！？", last) || space && strings.ContainsRune(".!?", last) {
			return strings.TrimSpace(string(runes[:end]))
		}
		if space {
			word = max(word, end)
		}
	}
	return string(runes[:cmp.Or(word, maxSpoken)])
}
