package qq

import (
	"bytes"
	"cmp"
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
	secret      string // masked if the answer repeats it; if it is empty, the token is
}

// call makes a request as the bot, and repeats it once with a new token if that has lapsed.
// Answer may be nil.
func (a *Adapter) call(ctx context.Context, method, path string, content body, answer any) error {
	token, err := a.tokens.get(ctx, "")
	if err != nil {
		return err
	}
	r := request{method: method, url: a.cfg.APIURL + path, body: content, token: token}
	if err := r.exchange(ctx, a.env.HTTP, answer); remedyFor(err) != renewToken {
		return err
	}
	if r.token, err = a.tokens.get(ctx, token); err != nil {
		return err
	}
	return r.exchange(ctx, a.env.HTTP, answer)
}

func (a *Adapter) post(ctx context.Context, path string, content, answer any) error {
	return a.call(ctx, http.MethodPost, path, jsonBody(content), answer)
}

// exchange makes one request of the API. A refusal comes back as a *channels.Failure.
func (r request) exchange(ctx context.Context, client *http.Client, answer any) error {
	got, err := r.do(ctx, client)
	if err != nil {
		return err
	}
	var said complaint
	err = json.Unmarshal(got.Body, &said)
	misfit, _ := errors.AsType[*json.UnmarshalTypeError](err) // a guild's message comes under the key of a refusal's words
	unreadable := len(got.Body) > 0 && err != nil && (misfit == nil || misfit.Field != "message")
	if !succeeded(got) || said.Code != 0 || said.ErrCode != 0 {
		if secret := cmp.Or(r.secret, r.token); secret != "" {
			said.Message = strings.ReplaceAll(said.Message, secret, "[redacted]")
		}
		seconds, _ := strconv.ParseUint(got.Header.Get("Retry-After"), 10, 16) // zero if absent
		return said.failure(got.Status, time.Duration(seconds)*time.Second)
	}
	if unreadable || answer != nil && json.Unmarshal(got.Body, answer) != nil {
		return errors.New("the answer is not that of QQ's API: check api_url, token_url and the proxy")
	}
	return nil
}

func succeeded(r channels.Response) bool { return r.Status/100 == 2 }

// do sends the request. Its errors leave out the URL, which may be signed.
func (r request) do(ctx context.Context, client *http.Client) (channels.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+time.Duration(r.body.size/slowestUpload)*time.Second)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, r.method, r.url, nil)
	if err != nil {
		return channels.Response{}, fmt.Errorf("the address for QQ is not valid: %w", channels.WithoutURL(err))
	}
	if r.body.open != nil {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(r.body.open()), nil }
		out.Body = io.NopCloser(r.body.open())
		out.ContentLength = r.body.size
	}
	if r.body.kind != "" {
		out.Header.Set("Content-Type", r.body.kind)
	}
	if r.token != "" {
		out.Header.Set("Authorization", authorization(r.token))
	}
	got, err := channels.Call(client, out, maxAnswer)
	if err != nil {
		return got, fmt.Errorf("reaching QQ: %w", err)
	}
	return got, nil
}

func authorization(token string) string { return "QQBot " + token }
