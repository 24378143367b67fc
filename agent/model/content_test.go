package model

import (
	"fmt"
	"strings"
	"testing"

	"magpie/store"
)

func TestPicturesAreEncoded(t *testing.T) {
	loaded, unloaded := store.Picture{Type: "image/png", Data: []byte("abc")}, store.Picture{Type: "image/png"}
	with := func(text string, pictures ...store.Picture) store.Entry {
		return store.Entry{Role: store.User, Text: text, Pictures: pictures}
	}
	const image = `{"type":"image_url","image_url":{"url":"data:image/png;base64,YWJj"}}`
	for name, c := range map[string]struct {
		vision  bool
		entries []store.Entry
		want    string
	}{
		"no picture": {true, []store.Entry{user("<a>"), user("b")}, `"<a>\n\nb"`},
		"alone":      {true, []store.Entry{with(" ", loaded)}, `[` + image + `]`},
		"merged": {true, []store.Entry{user("a"), with("b", loaded, loaded), with("c", unloaded)},
			`[{"type":"text","text":"a\n\nb"},` + image + `,` + image + `,{"type":"text","text":"c\n\n` + noPicture + `"}]`},
		"not loaded": {true, []store.Entry{with("", unloaded)}, `"` + noPicture + `"`},
		"no vision":  {false, []store.Entry{with("a", loaded)}, `"a\n\n` + noPicture + `"`},
	} {
		client := New(Config{BaseURL: testURL, Vision: c.vision})
		body, err := client.encode(Request{Entries: c.entries})
		if err != nil || client.Vision() != c.vision || !strings.HasSuffix(string(body), `[{"role":"user","content":`+c.want+`}]}`) {
			t.Errorf("%s: got %s, %v", name, body, err)
		}
	}
	if got := Tokens(with("a", loaded, unloaded)) - Tokens(user("a")); got != 2*pictureTokens {
		t.Errorf("two pictures count %d tokens", got)
	}
}

func TestModelTakesNoImages(t *testing.T) {
	for words, status := range map[string]int{
		"Invalid content type. image_url is only supported by certain models.": 400,
		"messages[1]: unknown variant `image_url`, expected `text`":            422,
		"No endpoints found that support image input":                          404,
		"image input is not supported":                                         500,
	} {
		failed, tries := fail(t, "", respond(status, `{"error":{"message":"`+words+`"}}`))
		if failed.Kind != Invalid || failed.Detail != noImages+": "+words || tries != 1 {
			t.Errorf("%s: got %v after %d tries", words, failed, tries)
		}
	}
	if failed, _ := fail(t, "", respond(400, `{"error":{"message":"image is too large"}}`)); strings.HasPrefix(failed.Detail, noImages) {
		t.Errorf("got %v", failed)
	}
}

func TestPicturesOfResultsFollowTheLastResult(t *testing.T) {
	picture := store.Picture{Type: "image/png", Data: []byte("abc")}
	entries := []store.Entry{
		user("look"),
		{Role: store.Assistant, Calls: []store.Call{{Name: "read_file"}, {Name: "shell"}, {Name: "browser"}}},
		{Role: store.Tool, Answers: 2, Text: "third", Pictures: []store.Picture{picture}},
		{Role: store.Tool, Answers: 0, Text: "first", Pictures: []store.Picture{picture}},
		{Role: store.Tool, Answers: 1, Text: "second"},
	}
	const image = `{"type":"image_url","image_url":{"url":"data:image/png;base64,YWJj"}}`
	first, third := fmt.Sprintf(toolPictures, 1, "read_file"), fmt.Sprintf(toolPictures, 3, "browser")
	for vision, want := range map[bool]string{
		true:  `[{"type":"text","text":"` + first + `"},` + image + `,{"type":"text","text":"` + third + `"},` + image + `]`,
		false: `"` + strings.Join([]string{first, noPicture, third, noPicture}, `\n\n`) + `"`,
	} {
		client := New(Config{BaseURL: testURL, Vision: vision})
		body, err := client.encode(Request{Entries: entries})
		if err != nil || !strings.HasSuffix(string(body), `"content":"third"},{"role":"user","content":`+want+`}]}`) {
			t.Errorf("with vision %t: got %s, %v", vision, body, err)
		}
		next, err := client.encode(Request{Entries: append(entries, store.Entry{Role: store.Assistant, Text: "A cat."}, user("thanks"))})
		if err != nil || !strings.HasPrefix(string(next), strings.TrimSuffix(string(body), "]}")) {
			t.Errorf("the next request does not extend the last: %s, %v", next, err)
		}
	}
	if got := Tokens(entries[2]) - Tokens(store.Entry{Role: store.Tool, Text: "third"}); got < pictureTokens+estimate(third) {
		t.Errorf("a result's picture counts %d tokens", got)
	}
}
