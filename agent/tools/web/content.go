package web

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/safefs"
	"magpie/internal/workspace"
)

const (
	sniffLen     = 512
	maxErrorPage = 256 << 10
	maxComplaint = 1000
)

// content returns a successful answer as text, or saves it and says where.
func (f *fetcher) content(ctx context.Context, call *feature.Call, response *http.Response, save string) (string, error) {
	if response.Request.Method == http.MethodHead {
		var headers strings.Builder
		err := response.Header.Write(&headers)
		return strings.ReplaceAll(headers.String(), "\r", ""), err
	}
	if response.ContentLength > f.maxDownload {
		return "", tooLarge(f.maxDownload)
	}
	body := safefs.Limit(response.Body, f.maxDownload, tooLarge(f.maxDownload))
	buffered := bufio.NewReader(body)
	head, err := buffered.Peek(sniffLen)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("the content broke off: %w", err)
	}
	kind := kindOf(response.Header, head)
	var start []byte
	if save == "" && strings.HasPrefix(kind, "text/") {
		if start, err = io.ReadAll(io.LimitReader(buffered, maxPage+1)); err != nil {
			return "", fmt.Errorf("the content broke off: %w", err)
		}
		if len(start) <= maxPage {
			if text, ok, err := f.text(ctx, call, response, kind, start); ok || err != nil {
				return text, err
			}
		}
	}
	whole := io.MultiReader(bytes.NewReader(start), buffered)
	if save == "" {
		save, err = call.Workspace.SaveFetched(fileName(response), whole)
	} else {
		err = call.Workspace.Write(save, whole)
	}
	if err != nil {
		return "", fmt.Errorf("nothing was saved: %w", err)
	}
	return fmt.Sprintf("Saved %s (%s) to %s.", workspace.Size(body.Count), cmp.Or(declaredType(response.Header), kind), save), nil
}

// complaint is the start of a failed answer's body, to follow its status.
func (f *fetcher) complaint(ctx context.Context, call *feature.Call, response *http.Response) string {
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorPage)) // what came is better than nothing
	text, _, err := f.text(ctx, call, response, kindOf(response.Header, data), data)
	if err != nil {
		text, _ = charset.Decode(data)
	}
	text = strings.TrimSpace(call.Secrets.Hide(text))
	if text == "" {
		return ""
	}
	return ": " + charset.Head(text, maxComplaint)
}

// text turns a body into UTF-8, and HTML into Markdown. ok is false if the body is not text after all.
func (f *fetcher) text(ctx context.Context, call *feature.Call, response *http.Response, kind string, data []byte) (text string, ok bool, err error) {
	contentType := response.Header.Get("Content-Type")
	if kind == "text/html" && len(data) > 0 {
		// Markdown's escapes would disguise a secret that has an underscore.
		data = []byte(call.Secrets.Hide(string(data)))
		base := *response.Request.URL
		base.User = nil // or every link would repeat the password
		if text, err = f.documents.HTML(ctx, data, contentType, base.String()); err != nil {
			return "", false, fmt.Errorf("the page cannot be read (%w); with save, it is stored as it is", err)
		}
		return cmp.Or(strings.TrimSpace(text), "The page has no text; it may need a browser to run its scripts."), true, nil
	}
	if encoding, err := htmlindex.Get(declaredCharset(contentType, data)); err == nil {
		if name, _ := htmlindex.Name(encoding); name != "utf-8" { // charset.Decode copes with a false claim of UTF-8
			data, _ = encoding.NewDecoder().Bytes(data) // it replaces what it cannot read
		}
	}
	text, ok = charset.Decode(data)
	return text, ok, nil
}

// kindOf is the media type by which to treat a body: one of text/ for whatever can be shown.
func kindOf(header http.Header, head []byte) string {
	declared := declaredType(header)
	sniffed, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch {
	case sniffed == "application/pdf": // often served as anything
		return sniffed
	case declared == "" || declared == "application/octet-stream":
		return sniffed
	case declared == "application/xhtml+xml":
		return "text/html"
	case strings.HasPrefix(declared, "text/"), strings.HasPrefix(declared, "image/"):
		return declared
	case strings.HasSuffix(declared, "json"), strings.HasSuffix(declared, "xml"), strings.HasPrefix(sniffed, "text/"):
		return "text/plain"
	}
	return declared
}

func declaredType(header http.Header) string {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// declaredCharset is the one that the header names, or else an XML declaration, or "".
func declaredCharset(contentType string, data []byte) string {
	if _, params, _ := mime.ParseMediaType(contentType); params["charset"] != "" {
		return params["charset"]
	}
	if !bytes.HasPrefix(data, []byte("<?xml")) {
		return ""
	}
	declaration, _, _ := strings.Cut(string(data[:min(len(data), sniffLen)]), "?>")
	_, rest, _ := strings.Cut(declaration, "encoding=")
	name, _, _ := strings.Cut(rest, " ")
	name = strings.Trim(name, `"'`)
	if strings.HasPrefix(strings.ToLower(name), "utf-16") {
		return "" // a declaration that reads as ASCII is wrong about this
	}
	return name
}

// fileName is the name that the server suggests, or else the URL's. The workspace makes it safe.
func fileName(response *http.Response) string {
	_, params, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	return cmp.Or(params["filename"], strings.Trim(path.Base(response.Request.URL.Path), "/."), "download")
}
