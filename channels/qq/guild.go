package qq

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"magpie/channels"
)

func (a *Adapter) sendGuildText(ctx context.Context, to chat, part channels.Part, as form, text string) error {
	return a.deliver(ctx, to, part, as, func(cites string) body {
		return jsonBody(struct {
			Content string `json:"content"`
			citation
		}{escapeGuild(text), cite(cites)})
	})
}

func (a *Adapter) sendGuildImage(ctx context.Context, to chat, part channels.Part) error {
	if !strings.HasPrefix(part.File.ContentType(), "image/") {
		return channels.Fail(channels.Rejected, "a QQ guild takes no files but images: ask for this one in a private chat or a group")
	}
	send := func(part channels.Part, as form) error {
		return a.deliver(ctx, to, part, as, func(cites string) body { return imageForm(part.File, cite(cites)) })
	}
	err := send(part, plain)
	if unexplained(err, part) {
		err = send(part, plainest)
	}
	return orActively(err, part, func(part channels.Part) error { return send(part, plain) })
}

// imageForm is a multipart form that streams the image between its head and its tail.
func imageForm(image *channels.File, cites citation) body {
	var frame bytes.Buffer // to which no write can fail
	form := multipart.NewWriter(&frame)
	if cites.Message != "" {
		_ = form.WriteField("msg_id", cites.Message)
	}
	if cites.Event != "" {
		_ = form.WriteField("event_id", cites.Event)
	}
	_, _ = form.CreateFormFile("file_image", image.HeaderName())
	split := frame.Len()
	_ = form.Close()
	head := frame.Bytes()[:split]
	tail := frame.Bytes()[split:]
	return body{form.FormDataContentType(), int64(frame.Len()) + image.Size, func() io.Reader {
		return io.MultiReader(bytes.NewReader(head), image.Reader(), bytes.NewReader(tail))
	}}
}

// escapeGuild makes text show as it is in a guild.
func escapeGuild(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}

func unescapeGuild(text string) string {
	return strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">").Replace(text)
}

// lookupTimeout bounds the call that completes a message, since later ones wait behind it.
const lookupTimeout = 5 * time.Second

// fetchQuote adds what a message replies to, of which a guild gives only the id. Failing that, the message goes without.
func (a *Adapter) fetchQuote(ctx context.Context, b bot, m *channels.Message, path string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var answer struct {
		incoming
		Wrapped *incoming `json:"message"`
	}
	if err := a.call(ctx, http.MethodGet, path, body{}, &answer); err != nil {
		a.env.Log.Warn("a quoted message cannot be read", "error", err)
		return
	}
	quoted := cmp.Or(answer.Wrapped, &answer.incoming)
	quoted.Author.Nickname = quoted.Member.Nick
	b.quote(m, *quoted, []element{quoted.element})
}
