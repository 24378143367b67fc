package qq

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"magpie/channels"
)

const (
	maxAnswer   = 1 << 20
	callTimeout = 30 * time.Second
	// slowestUpload, in bytes a second, is the rate at which a body still arrives in time.
	slowestUpload = 32 << 10
)

// number is an integer that QQ writes with or without quotes.
type number int64

func (n *number) UnmarshalJSON(data []byte) error {
	digits := strings.Trim(string(data), `"`)
	if digits == "" || digits == "null" {
		return nil
	}
	value, err := strconv.ParseInt(digits, 10, 64)
	*n = number(value)
	return err
}

// body is a request's content, which can be sent more than once.
type body struct {
	kind string
	size int64
	open func() io.Reader
}

// jsonBody encodes a struct of strings, numbers and bytes, which cannot fail.
func jsonBody(value any) body {
	data, _ := json.Marshal(value)
	return body{"application/json", int64(len(data)), func() io.Reader { return bytes.NewReader(data) }}
}

type request struct {
	method, url string
	body        body
	token       string // "" sends no authorization
	secret      string // masked if the answer repeats it
}

// call makes a request as the bot, and repeats it once with a new token if that has lapsed.
// Answer may be nil.
func (a *Adapter) call(ctx context.Context, method, path string, content body, answer any) error {
	for lapsed := ""; ; {
		token, err := a.tokens.get(ctx, lapsed)
		if err != nil {
			return err
		}
		err = exchange(ctx, a.env.HTTP, request{method, a.cfg.APIURL + path, content, token, token}, answer)
		if remedyFor(err) != renewToken || lapsed != "" {
			return err
		}
		lapsed = token
	}
}

func (a *Adapter) post(ctx context.Context, path string, content, answer any) error {
	return a.call(ctx, http.MethodPost, path, jsonBody(content), answer)
}

// exchange makes one request of the API. A refusal comes back as a *channels.Failure.
func exchange(ctx context.Context, client *http.Client, r request, answer any) error {
	got, err := r.do(ctx, client)
	if err != nil {
		return err
	}
	var said complaint
	unreadable := len(got.data) > 0 && json.Unmarshal(got.data, &said) != nil
	if !got.ok() || said.Code != 0 || said.ErrCode != 0 {
		if r.secret != "" {
			said.Message = strings.ReplaceAll(said.Message, r.secret, "[redacted]")
		}
		return said.failure(got.status, got.retryAfter)
	}
	if unreadable || answer != nil && json.Unmarshal(got.data, answer) != nil {
		return errors.New("the answer is not that of QQ's API: check api_url, token_url and the proxy")
	}
	return nil
}

type response struct {
	status     int
	retryAfter time.Duration
	data       []byte
}

func (r response) ok() bool { return r.status/100 == 2 }

// do sends the request. Its errors leave out the URL, which may be signed.
func (r request) do(ctx context.Context, client *http.Client) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+time.Duration(r.body.size/slowestUpload)*time.Second)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, r.method, r.url, nil)
	if err != nil {
		return response{}, fmt.Errorf("the address for QQ is not valid: %w", channels.WithoutURL(err))
	}
	if r.body.open != nil {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(r.body.open()), nil }
		out.Body, out.ContentLength = io.NopCloser(r.body.open()), r.body.size
	}
	if r.body.kind != "" {
		out.Header.Set("Content-Type", r.body.kind)
	}
	if r.token != "" {
		out.Header.Set("Authorization", authorization(r.token))
	}
	in, err := client.Do(out)
	if err != nil {
		return response{}, fmt.Errorf("reaching QQ: %w", channels.WithoutURL(err))
	}
	defer in.Body.Close()
	data, err := io.ReadAll(io.LimitReader(in.Body, maxAnswer))
	if err != nil {
		return response{}, fmt.Errorf("reading QQ's answer: %w", err)
	}
	seconds, _ := strconv.ParseUint(in.Header.Get("Retry-After"), 10, 16) // zero if absent
	return response{in.StatusCode, time.Duration(seconds) * time.Second, data}, nil
}

func authorization(token string) string { return "QQBot " + token }
