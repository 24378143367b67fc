package onebot

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"path"
	"strings"

	"magpie/channels"
	"magpie/store"
)

// voiceFormat is what the bridge converts QQ's SILK to, since no transcription model takes that.
const voiceFormat = "mp3"

// ref is an attachment's Ref.
type ref struct {
	Type  string `json:"type"` // of the segment
	ID    string `json:"id,omitempty"`
	URL   value  `json:"url,omitempty"`
	Group value  `json:"group,omitempty"`
}

// attachment returns the file that a segment carries. A sticker from QQ's shop is none, since its name says what it shows.
func (s segment) attachment(group value) (store.Attachment, bool) {
	d := s.Data
	file := store.Attachment{Size: max(0, d.Size.number())}
	at := ref{Type: s.Type, ID: string(cmp.Or(d.File, d.FileID)), URL: webLink(d.URL), Group: group}
	switch s.Type {
	case "image":
		if d.Emoji != "" || s.isSticker() && at.URL == "" {
			return file, false
		}
		file.Name = "picture.jpg"
		if ext := strings.ToLower(path.Ext(at.ID)); ext == ".png" || ext == ".gif" || ext == ".webp" {
			file.Name = "picture" + ext
		}
	case "video":
		file.Name = "video.mp4"
	case "record":
		file, at.URL = store.Attachment{Name: "voice." + voiceFormat, Voice: true}, ""
	case "file":
		// Never by its name, under which NapCat would find a file of any chat.
		file.Name = cmp.Or(d.fileName(), "file")
		at.ID = string(d.FileID)
	default:
		return file, false
	}
	encoded, _ := json.Marshal(at) // strings always encode
	file.Ref = string(encoded)
	return file, true
}

// webLink drops anything but an HTTP URL. Where a bridge has none, it puts a path on its own disk.
func webLink(link value) value {
	if strings.HasPrefix(string(link), "https://") || strings.HasPrefix(string(link), "http://") {
		return link
	}
	return ""
}

// source is where the bridge says that a file's content is.
type source struct {
	URL    value  `json:"url"`
	Base64 string `json:"base64"`
}

// Open fetches an attachment by its link and, as links expire, then asks the bridge for it.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	var at ref
	if json.Unmarshal([]byte(file.Ref), &at) != nil {
		return nil, channels.Fail(channels.Refused, "the file did not come from a OneBot bridge")
	}
	content, err := a.open(ctx, source{URL: at.URL})
	for _, lookup := range at.lookups() {
		if !channels.FailedAs(err, channels.Refused) {
			break
		}
		var found source
		if err = a.call(ctx, lookup.Action, lookup.Params, &found); err == nil {
			content, err = a.open(ctx, found)
		} else if refused(err) {
			err = &channels.Failure{Kind: channels.Refused, Err: err}
		}
	}
	return content, err
}

// lookups are the calls that may yield the file, best first.
func (r ref) lookups() []request {
	byID := request{Action: "get_file", Params: params{FileID: r.ID}}
	switch {
	case r.ID == "":
		return nil
	case r.Type == "record":
		return []request{{Action: "get_record", Params: params{File: r.ID, Format: voiceFormat}}}
	case r.Type == "image":
		return []request{{Action: "get_image", Params: params{File: r.ID}}}
	case r.Type == "video":
		return []request{byID}
	case r.Group != "":
		return []request{{Action: "get_group_file_url", Params: params{Group: r.Group, FileID: r.ID}}, byID}
	}
	return []request{{Action: "get_private_file_url", Params: params{FileID: r.ID}}, byID}
}

func (a *Adapter) open(ctx context.Context, from source) (io.ReadCloser, error) {
	switch {
	case from.Base64 != "":
		return io.NopCloser(base64.NewDecoder(base64.StdEncoding, strings.NewReader(from.Base64))), nil
	case webLink(from.URL) != "":
		return a.env.Download(ctx, string(from.URL))
	}
	return nil, channels.Fail(channels.Refused, "the bridge has the file only on its own disk: in NapCat, turn on enableLocalFile2Url")
}
