package qq

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/store"
)

// The most characters that are kept of what a person did not type.
const (
	maxFace    = 40
	maxCard    = 500
	maxHistory = 4000
)

// words is an element's content as text.
func (e element) words() string {
	text := strings.TrimSpace(describeFaces(e.Content))
	switch e.Type {
	case cardMessage:
		return describeCard(e.Card, text)
	case historyMessage:
		return strings.TrimSpace("[chat history]\n" + render.Clip(cmp.Or(e.transcript(), text), maxHistory))
	}
	return text
}

// transcript lists the messages of a forwarded history, where QQ gives them one by one.
func (e element) transcript() string {
	var lines []string
	for _, said := range e.Elements {
		line := channels.WithFileNames(said.words(), said.files())
		if line == "" {
			continue
		}
		if said.Author.Name != "" {
			line = said.Author.Name + ": " + line
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// describeCard gives what a card says or, if its data tells nothing, the message's own text.
func describeCard(data json.RawMessage, text string) string {
	var card struct {
		Prompt string `json:"prompt"`
		Fields struct {
			Title   string `json:"title"`
			Desc    string `json:"desc"`
			Address string `json:"address"`
			Link    string `json:"jump_url"`
		} `json:"fields"`
	}
	_ = json.Unmarshal(data, &card) // each kind of card has its own fields, and those that fit will do
	f := card.Fields
	facts := slices.DeleteFunc([]string{cmp.Or(f.Title, card.Prompt), f.Desc, f.Address, f.Link}, func(s string) bool { return s == "" })
	return channels.Tag("card", render.Clip(cmp.Or(strings.Join(slices.Compact(facts), "; "), text), maxCard))
}

var (
	faceTag = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<faceType=(\d+)([^<>]*)>|<emoji:\d+>`) })
	faceExt = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`ext="([^"]*)"`) })
)

// describeFaces puts words for the tags of faces and stickers.
func describeFaces(text string) string {
	if !strings.Contains(text, "<faceType=") && !strings.Contains(text, "<emoji:") {
		return text
	}
	return faceTag().ReplaceAllStringFunc(text, func(tag string) string {
		match, kind := faceTag().FindStringSubmatch(tag), "emoji"
		if match[1] == "4" || match[1] == "6" { // from QQ's shop, or from the sender's pictures
			kind = "sticker"
		}
		var face struct {
			Name string `json:"text"`
		}
		if ext := faceExt().FindStringSubmatch(match[2]); ext != nil {
			data, _ := base64.StdEncoding.DecodeString(ext[1])
			_ = json.Unmarshal(data, &face) // a face can go without its name
		}
		return channels.Tag(kind, render.Clip(strings.Trim(face.Name, "[]/ "), maxFace))
	})
}

type attachment struct {
	URL        string `json:"url"`
	Name       string `json:"filename"`
	Type       string `json:"content_type"`
	Size       number `json:"size"`
	WAV        string `json:"voice_wav_url"`
	Transcript string `json:"asr_refer_text"`
}

func (e element) files() []store.Attachment {
	var files []store.Attachment
	for _, a := range e.Attachments {
		file := store.Attachment{
			// A nameless "image/png" becomes "image.png".
			Name: cmp.Or(a.Name, strings.ReplaceAll(a.Type, "/", "."), "file"),
			Size: int64(a.Size), Ref: a.URL,
			Voice: a.Type == "voice" || a.WAV != "", Transcript: strings.TrimSpace(a.Transcript),
		}
		if a.WAV != "" { // the original is SILK, which little else can read
			file.Name, file.Size, file.Ref = "voice.wav", 0, a.WAV
		}
		if file.Ref == "" {
			continue
		}
		if !strings.HasPrefix(file.Ref, "https://") && !strings.HasPrefix(file.Ref, "http://") {
			file.Ref = "https://" + strings.TrimPrefix(file.Ref, "//")
		}
		files = append(files, file)
	}
	return files
}
