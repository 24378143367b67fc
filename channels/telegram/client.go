package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"magpie/channels"
)

const (
	// maxResponse holds a full poll of the longest messages.
	maxResponse   = 64 << 20
	callTimeout   = 30 * time.Second
	uploadTimeout = 5 * time.Minute
)

// client carries every call, the library's too. The library reads without a limit and
// puts response bodies into its errors, so it is shown only responses that are successes.
type client struct {
	http   http.Client
	secret string // the token after its colon, which reads the same in any escaping
}

// envelope is the form of every response.
type envelope struct {
	OK          bool   `json:"ok"`
	Code        int    `json:"error_code"`
	Description string `json:"description"`
	Parameters  struct {
		RetryAfter int   `json:"retry_after"`
		MigrateTo  int64 `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

// Do implements bot.HttpClient.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	timeout := callTimeout
	switch path.Base(request.URL.Path) {
	case "sendDocument", "sendPhoto", "sendVoice":
		timeout = uploadTimeout
	}
	body, err := c.call(request, timeout)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// call returns the body of a success. Any error is a *channels.Failure without the token.
func (c *client) call(request *http.Request, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	response, err := channels.Call(&c.http, request.WithContext(ctx), maxResponse)
	if err != nil {
		return nil, channels.Fail(channels.Transient, "cannot reach Telegram: %w", c.scrub(err))
	}
	var answer envelope
	if json.Unmarshal(response.Body, &answer) != nil || !answer.OK && answer.Code == 0 {
		return nil, foreignFailure(response.Status)
	}
	if !answer.OK {
		answer.Description = fmt.Sprintf("%.300s", c.hide(answer.Description))
		return nil, answer.failure()
	}
	return response.Body, nil
}

func (c *client) hide(text string) string { return strings.ReplaceAll(text, c.secret, "[redacted]") }

// scrub returns an error that does not hold the token, which is part of every URL.
func (c *client) scrub(err error) error {
	if hidden := c.hide(err.Error()); hidden != err.Error() {
		return errors.New(hidden)
	}
	return err
}

// bare strips the library's wording from around a failure.
func bare(err error) error {
	if err == nil {
		return nil
	}
	return channels.Classify(err)
}
