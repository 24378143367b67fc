package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	testKey = "sk-proj-Zq81Lm4Tx7Vb2Nc9Rw5k"
	testURL = "https://llm.test/v1"
	me      = "m@llm.test"
)

// answer is the fake server's response to one request.
type answer func(*http.Request) (*http.Response, error)

// server is an in-memory provider. Its last answer repeats.
type server struct {
	answers []answer
	times   []time.Time
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.times = append(s.times, time.Now())
	return s.answers[min(len(s.times), len(s.answers))-1](r)
}

func serve(baseURL string, answers ...answer) (*Client, *server) {
	return serveAs(Config{BaseURL: baseURL}, answers...)
}

func serveAs(cfg Config, answers ...answer) (*Client, *server) {
	s := &server{answers: answers}
	cfg.BaseURL, cfg.APIKey, cfg.Model, cfg.HTTP = cmp.Or(cfg.BaseURL, testURL), testKey, cmp.Or(cfg.Model, "m"), &http.Client{Transport: s}
	return New(cfg), s
}

// recorded keeps the body of each request that a answers.
func recorded(bodies *[]string, a answer) answer {
	return func(r *http.Request) (*http.Response, error) {
		body, _ := io.ReadAll(r.Body)
		*bodies = append(*bodies, string(body))
		return a(r)
	}
}

func ask(t *testing.T, client *Client, r Request) Reply {
	t.Helper()
	reply, err := client.Complete(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func bodyOf(t *testing.T, client *Client, r Request) string {
	t.Helper()
	body, err := client.encode(r)
	if err != nil || !json.Valid(body) {
		t.Fatalf("%v in %s", err, body)
	}
	return string(body)
}

func holds(t *testing.T, body, want string) {
	t.Helper()
	if !strings.Contains(body, want) {
		t.Errorf("want %s\nin   %s", want, body)
	}
}

func respond(status int, body string, header ...string) answer {
	return func(*http.Request) (*http.Response, error) {
		h := http.Header{}
		if len(header) == 2 {
			h.Set(header[0], header[1])
		}
		return &http.Response{StatusCode: status, Header: h, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func ok(body string) answer { return respond(http.StatusOK, body) }

// drip sends a piece after each pause, and then holds the stream open.
func drip(pause time.Duration, pieces ...string) answer {
	return func(r *http.Request) (*http.Response, error) {
		body, w := io.Pipe()
		context.AfterFunc(r.Context(), func() { w.CloseWithError(r.Context().Err()) })
		go func() {
			for _, piece := range pieces {
				select {
				case <-time.After(pause):
					_, _ = io.WriteString(w, piece)
				case <-r.Context().Done():
					return
				}
			}
		}()
		return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
	}
}

func event(data string) string  { return "data: " + data + "\n\n" }
func says(delta string) string  { return event(`{"choices":[{"delta":` + delta + `}]}`) }
func text(piece string) string  { return says(`{"content":` + string(toJSON(piece)) + `}`) }
func calls(delta string) string { return says(`{"tool_calls":[` + delta + `]}`) }
func finish(why string) string  { return event(`{"choices":[{"finish_reason":"` + why + `"}]}`) }

const done = "data: [DONE]\n\n"

var (
	stop  = finish("stop") + done
	hello = ok(text("hello") + stop)
)

// complete returns the reply to a request that is answered with the stream.
func complete(t *testing.T, r Request, stream string) Reply {
	t.Helper()
	client, s := serve("", ok(stream))
	reply, err := client.Complete(t.Context(), r)
	if err != nil || len(s.times) != 1 {
		t.Fatalf("after %d tries: %v", len(s.times), err)
	}
	return reply
}

// fail returns, on a fake clock, the error of a request and how often it was sent.
func fail(t *testing.T, baseURL string, a answer) (failed *Error, tries int) {
	t.Helper()
	return failAs(t, Config{BaseURL: baseURL}, a)
}

func failAs(t *testing.T, cfg Config, a answer) (failed *Error, tries int) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		client, s := serveAs(cfg, a)
		reply, err := client.Complete(t.Context(), Request{})
		if !errors.As(err, &failed) || reply.Text != "" || len(reply.Calls) > 0 {
			t.Fatalf("got %+v, %v; want only an *Error", reply, err)
		}
		tries = len(s.times)
	})
	return failed, tries
}

// textMessage is a message without pictures, as a server reads it.
type textMessage struct {
	message
	Content *string `json:"content"`
}

// sent returns the body that a client sends, whole and as its messages.
func sent(t *testing.T, client *Client, r Request) (string, []textMessage) {
	t.Helper()
	body, err := client.encode(r)
	var request struct{ Messages []textMessage }
	if err = cmp.Or(err, json.Unmarshal(body, &request)); err != nil {
		t.Fatal(err)
	}
	return string(body), request.Messages
}
