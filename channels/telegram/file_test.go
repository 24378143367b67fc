package telegram

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"magpie/channels"
	"magpie/store"
)

func TestEveryKindOfFileHasAName(t *testing.T) {
	const file = `{"file_id":"id","file_size":9`
	for fields, name := range map[string]string{
		`"document":` + file + `,"mime_type":"application/pdf"}`:                   "document-5.pdf",
		`"document":` + file + `,"mime_type":"text/plain"}`:                        "document-5.txt",
		`"document":` + file + `,"mime_type":"a/../x"}`:                            "document-5",
		`"photo":[{"width":9,"height":9},` + file + `,"width":90,"height":90},{}]`: "photo-5.jpg",
		`"animation":` + file + `},"document":` + file + `}`:                       "animation-5.mp4",
		`"audio":` + file + `,"file_name":"song.flac"}`:                            "song.flac",
		`"audio":` + file + `,"mime_type":"audio/mp4"}`:                            "audio-5.m4a",
		`"voice":` + file + `}`:                                                    "voice-5.ogg",
		`"voice":` + file + `,"mime_type":"audio/mpeg"}`:                           "voice-5.mp3",
		`"video":` + file + `,"mime_type":"video/quicktime"}`:                      "video-5.mov",
		`"video_note":` + file + `}`:                                               "video-5.mp4",
	} {
		spoken := strings.HasPrefix(fields, `"voice"`) || strings.HasPrefix(fields, `"video_note"`)
		same(t, arrives(t, inPrivate, fromAnn, fields).Files, []store.Attachment{{Name: name, Size: 9, Ref: "id", Voice: spoken}})
	}
	same(t, arrives(t, inPrivate, fromAnn, `"live_photo":{"file_id":"clip","photo":[{"file_id":"still"}]}`).Files,
		[]store.Attachment{{Name: "photo-5.jpg", Ref: "still"}, {Name: "video-5.mp4", Ref: "clip"}})
}

func fetch(t *testing.T, f *fake, file store.Attachment) ([]byte, error) {
	body, err := f.adapter(t).Open(t.Context(), file)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func TestChineseFileNameGoesInAndComesBack(t *testing.T) {
	const name = "季度 报告（终）.xlsx"
	f := newFake()
	f.files = map[string][]byte{"a #1?%": []byte("cells")}
	file := arrives(t, inPrivate, fromAnn, `"document":{"file_id":"a #1?%","file_name":"`+name+`"}`).Files[0]
	data, err := fetch(t, f, file)
	same(t, err, nil)
	same(t, string(data), "cells")
	same(t, f.adapter(t).Send(t.Context(), channels.Part{To: ann, File: fileOf(file.Name, data)}), nil)
	same(t, f.sent, []sent{{Method: "sendDocument", Chat: "1001", Name: name, Size: 5}})
}

func TestOversizedVideoKeepsItsCaption(t *testing.T) {
	m := arrives(t, inPrivate, fromAnn, `"caption":"summarise","video":{"file_id":"id","file_size":36700160}`)
	same(t, m.Text, "summarise")
	// By these two the hub refuses it without a call.
	same(t, m.Files[0].Size, 35<<20)
	same(t, newFake().adapter(t).Limits().MaxDownload, 20<<20)
}

func TestOpenFailures(t *testing.T) {
	for _, c := range []struct {
		method string
		answer http.HandlerFunc
		kind   channels.FailureKind
		phrase string
	}{
		{"getFile", refuse(400, "Bad Request: file is too big", nil), channels.TooLarge, "too big"},
		{"getFile", refuse(400, "Bad Request: invalid file_id", nil), channels.Refused, "file_id"},
		{"getFile", hang, channels.Transient, "deadline"},
		{"getFile", page(502), channels.Transient, "502"},
		{"getFile", succeed(object{"file_path": "/srv/42:" + secret + "/a"}), channels.Refused, "--local"},
		{"id", page(404), channels.Refused, "404"},
		{"id", page(503), channels.Transient, "503"},
		{"id", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "%zz"+r.URL.Path)
			w.WriteHeader(http.StatusFound)
		}, channels.Transient, "[redacted]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFake()
			f.files = map[string][]byte{"id": {1}}
			f.next(c.method, c.answer)
			_, err := fetch(t, f, store.Attachment{Ref: "id"})
			failed(t, err, c.kind, c.phrase)
		})
	}
}
