//go:build unix

package rig

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
)

// Recording returns a voice message in which the model hears these words.
func (m *Model) Recording(words string) *File {
	m.mu.Lock()
	defer m.mu.Unlock()
	data := "OggS\x00" + Word()
	m.heard[data] = words
	return &File{Name: "voice-message.ogg", Data: []byte(data)}
}

// transcribe goes by the file's extension, as providers do.
func (m *Model) transcribe(w http.ResponseWriter, r *http.Request) {
	files := uploads(r)
	if len(files) != 1 || path.Ext(files[0].Name) != ".ogg" || r.FormValue("model") == "" {
		respond(w, http.StatusBadRequest, object{"error": object{"message": "Invalid file format."}})
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	respond(w, http.StatusOK, object{"text": m.heard[string(files[0].Data)]})
}

// Speech is the audio that the model makes of a text, in the format opus or mp3.
func Speech(text, voice, format string) string {
	return map[string]string{"opus": "OggS", "mp3": "ID3"}[format] + "\x00" + voice + "\x00" + text
}

func speak(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Input, Voice string
		Format       string `json:"response_format"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	_, _ = io.WriteString(w, Speech(body.Input, body.Voice, body.Format))
}

// Picture is an image in a request.
type Picture struct {
	Type string // as declared
	Data []byte
}

// Pictures lists the images in a request.
func (r Request) Pictures() (pictures []Picture) {
	for _, m := range r.Messages {
		var parts []struct {
			Image struct{ URL string } `json:"image_url"`
		}
		_ = json.Unmarshal(m.Content, &parts) // a plain string has none
		for _, part := range parts {
			if kind, encoded, ok := strings.Cut(strings.TrimPrefix(part.Image.URL, "data:"), ";base64,"); ok {
				data, _ := base64.StdEncoding.DecodeString(encoded)
				pictures = append(pictures, Picture{kind, data})
			}
		}
	}
	return pictures
}
