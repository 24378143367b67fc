package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sashabaranov/go-openai"

	"magpie/internal/safefs"
)

const (
	audioTries    = 3
	audioTimeout  = 2 * time.Minute // of one try
	maxAudio      = 25 << 20        // in either direction; OpenAI takes no more
	maxTranscript = 2 << 20
	maxSpoken     = 4096 // characters
)

// TokensPerSecond is what a recording counts as. Of speech, each character counts as a token.
const TokensPerSecond = 10

const notAudioAPI = "the reply is not in the format of OpenAI's audio API"

// Transcribe returns the words in a recording, which are empty if it has none.
// The name is used only where the bytes do not tell the format. It fails as Complete does, or with audio's error.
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
	var heard openai.AudioResponse
	quote := estimated(audioTokens(extension, len(data)))
	_, err = c.call(ctx, endpoint{audioTries, audioTimeout, maxTranscript, notAudioAPI}, quote, func(ctx context.Context, r *recorder) (err error) {
		heard, err = r.openAI().CreateTranscription(ctx, openai.AudioRequest{
			Model: c.cfg.Model, FilePath: "audio." + extension, Reader: bytes.NewReader(data),
		})
		return err
	})
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(heard.Text), nil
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

// Speak returns text read aloud, in the format "opus" or "mp3". Of a text over
// 4,096 characters it reads the sentences that fit. It fails as Complete does.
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
	audio, err := c.call(ctx, endpoint{audioTries, audioTimeout, maxAudio, notAudioAPI}, quote, func(ctx context.Context, r *recorder) error {
		speech, err := r.openAI().CreateSpeech(ctx, request)
		if err != nil {
			return err
		}
		return speech.Close()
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
