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
	"magpie/channels/qqtext"
	"magpie/channels/render"
	"magpie/store"
)

const (
	maxSticker = 40     // characters of its name
	maxHistory = 16_000 // characters
	// maxForwardedFiles of a history's files are fetched. The others are only named.
	maxForwardedFiles = 10
)

// words is an element's content as text, with the messages that it holds, and apart from that its cards.
func (e element) words() (text, cards string) {
	text = strings.TrimSpace(describeFaces(e.Content))
	switch within := transcript(e.Elements); {
	case e.Type == historyMessage:
		if within != "" && e.Elements[0].Content != "" && strings.Contains(e.Content, e.Elements[0].Content) {
			text = "" // it says the same
		}
		text = channels.Lines("[chat history]", within, render.Clip(text, maxHistory))
	case e.Type == cardMessage || given(e.Card):
		text, cards = "", channels.Lines(qqtext.Card(e.Card), text) // which is QQ's summary of the card
	case within == "":
	case e.Type == quotingMessage:
		text = channels.Lines(channels.Tag("in reply to", within), text)
	default:
		text = channels.Lines(text, channels.Tag("messages", within))
	}
	for _, card := range append(e.Embeds, e.Template) {
		if given(card) {
			cards = channels.Lines(cards, qqtext.Card(card))
		}
	}
	return text, cards
}

func given(data json.RawMessage) bool {
	return len(data) > 0 && string(data) != "null" && string(data) != "{}"
}

// retold is words for an element within another message, where what is said in a recording counts as its text.
func (e element) retold() string {
	parts := []string{channels.Lines(e.words())}
	for _, a := range e.Attachments {
		if a.Transcript != "" {
			parts = append(parts, channels.Tag("voice", a.Transcript))
		}
	}
	return render.Clip(strings.TrimSpace(strings.Join(parts, " ")), maxHistory)
}

// transcript lists messages one to a line.
func transcript(messages []element) string {
	var lines []string
	for _, said := range messages {
		line := channels.WithFileNames(said.retold(), said.files())
		if line == "" {
			continue
		}
		if name := said.Author.shownName(); name != "" {
			line = name + ": " + line
		}
		lines = append(lines, line)
	}
	return render.Clip(strings.Join(lines, "\n"), maxHistory)
}

// filesIn returns the first files of messages, at any depth. A recording would pass for the sender's own voice.
func filesIn(messages []element) (files []store.Attachment) {
	for _, m := range messages {
		files = slices.Concat(files, slices.DeleteFunc(m.files(), func(f store.Attachment) bool { return f.Voice }), filesIn(m.Elements))
		if len(files) >= maxForwardedFiles {
			return files[:maxForwardedFiles]
		}
	}
	return files
}

var (
	faceTag = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`<faceType=(\d+)(?:, ?faceId="(\d*)")?([^<>]*)>|<emoji:(\d+)>`)
	})
	faceExt = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`ext="([^"]*)"`) })
)

// describeFaces puts words for the tags of faces and stickers.
func describeFaces(text string) string {
	if !strings.Contains(text, "<faceType=") && !strings.Contains(text, "<emoji:") {
		return text
	}
	return faceTag().ReplaceAllStringFunc(text, func(tag string) string {
		match := faceTag().FindStringSubmatch(tag)
		var face struct {
			Name string `json:"text"`
		}
		if ext := faceExt().FindStringSubmatch(match[3]); ext != nil {
			data, _ := base64.StdEncoding.DecodeString(ext[1])
			_ = json.Unmarshal(data, &face) // a face can go without its name
		}
		if match[1] == "4" || match[1] == "6" { // from QQ's shop, or from the sender's pictures
			return channels.Tag("sticker", render.Clip(strings.Trim(face.Name, "[]/ "), maxSticker))
		}
		return qqtext.Face(cmp.Or(match[2], match[4]), face.Name)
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
