package model

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTranscribeNamesTheFormat(t *testing.T) {
	for _, c := range []struct{ name, audio, want string }{
		{"file_1.oga", "OggS..", "ogg"},
		{"a.mp3", "RIFF....WAVE", "wav"},
		{"a.amr", "ID3..", "mp3"},
		{"", "\xff\xfb..", "mp3"},
		{"a", "....ftypM4A ", "m4a"},
		{"a\"\r\n.ogg", "fLaC", "flac"},
		{"a.OPUS", "?", "ogg"},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := serve("", respond(503, ""), func(r *http.Request) (*http.Response, error) {
				file, header, err := r.FormFile("file")
				if err != nil {
					return nil, err
				}
				audio, _ := io.ReadAll(file)
				if r.URL.Path != "/v1/audio/transcriptions" || r.FormValue("model") != "m" || header.Filename != "audio."+c.want || string(audio) != c.audio {
					t.Errorf("%q went to %s as %s: %q", c.name, r.URL, header.Filename, audio)
				}
				return ok(`{"text":" 你好\n"}`)(r)
			})
			if got, err := client.Transcribe(t.Context(), c.name, strings.NewReader(c.audio)); got != "你好" || err != nil {
				t.Errorf("%q: got %q, %v", c.name, got, err)
			}
		})
	}
}

func TestBadAudioRequestsAreNotSent(t *testing.T) {
	client, s := serve("", hello)
	check := func(err error, want string) {
		t.Helper()
		if failed, is := errors.AsType[*Error](err); !is || failed.Kind != Invalid || !strings.Contains(failed.Detail, want) || len(s.times) > 0 {
			t.Errorf("got %v after %d requests, want %q", err, len(s.times), want)
		}
	}
	for audio, want := range map[string]string{
		"\x02#!SILK_V3": "SILK", "#!AMR\n": "AMR", "": "empty", "text": "no known", strings.Repeat("a", maxAudio+1): "25 MB",
	} {
		_, err := client.Transcribe(t.Context(), "voice", strings.NewReader(audio))
		check(err, want)
	}
	_, err := client.Speak(t.Context(), "a", "alloy", "wav")
	check(err, "opus")
	_, err = client.Speak(t.Context(), " ", "alloy", "mp3")
	check(err, "no text")
}

func TestSpeak(t *testing.T) {
	for text, want := range map[string]string{
		"Hello.":                           "Hello.",
		strings.Repeat("Pi is 3.1. ", 400): strings.Repeat("Pi is 3.1. ", 371) + "Pi is 3.1.",
		strings.Repeat("你好。", 2000):        strings.Repeat("你好。", 1365),
		strings.Repeat("word ", 1000):      strings.Repeat("word ", 818) + "word",
		strings.Repeat("字", 5000):          strings.Repeat("字", maxSpoken),
	} {
		client, _ := serve("", func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(r.Body)
			if r.URL.Path != "/v1/audio/speech" || string(body) != `{"model":"m","input":"`+want+`","voice":"nova","response_format":"opus"}` {
				t.Errorf("%.20s: sent %d bytes to %s", text, len(body), r.URL)
			}
			return ok("OggS")(r)
		})
		if got, err := client.Speak(t.Context(), text, "nova", "opus"); string(got) != "OggS" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
	client, _ := serve("", ok(`{"url":"elsewhere"}`))
	if got, err := client.Speak(t.Context(), "a", "nova", "mp3"); err == nil {
		t.Errorf("took %s for audio", got)
	}
}

func TestAudioFailures(t *testing.T) {
	for name, c := range map[string]struct {
		answer answer
		kind   Kind
		tries  int
	}{
		"key":          {respond(401, `{"error":{"message":"Incorrect API key `+testKey+`"}}`), BadKey, 1},
		"no such call": {respond(404, ""), NotFound, 1},
		"busy":         {respond(429, ""), RateLimited, transcription.tries},
		"error as 200": {ok(`{"base_resp":{"status_code":1008,"status_msg":"no"}}`), NoCredit, 1},
		"web page":     {ok("<html>"), NotFound, 1},
		"empty":        {ok(""), Garbled, transcription.tries},
		"silent":       {drip(time.Second, "O"), Silent, maxCostly},
		"too large":    {ok(strings.Repeat("a", maxAudio+1)), Runaway, maxCostly},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := serve("", c.answer)
			_, spoke := client.Speak(t.Context(), "a", "nova", "mp3")
			_, heard := client.Transcribe(t.Context(), "", strings.NewReader("OggS"))
			for _, err := range []error{spoke, heard} {
				if failed, is := errors.AsType[*Error](err); !is || failed.Kind != c.kind || len(s.times) != 2*c.tries || strings.Contains(err.Error(), testKey) {
					t.Errorf("%s: got %v after %d requests", name, err, len(s.times))
				}
			}
		})
	}
}

func TestAudioEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve("", drip(time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := client.Speak(ctx, "a", "nova", "mp3"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
