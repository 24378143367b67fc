//go:build unix

package rig

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

const qqVoiceFile = 3

// qqFalseLink matches what QQ's filter takes for a link that leads to no URL.
var qqFalseLink = regexp.MustCompile(`\] ?\([^:)]*\)`)

// prepare starts a chunked upload, always of one part.
func (f *QQ) prepare(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Size json.Number `json:"file_size"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	id, size := Word(), body.Size.String()
	respond(w, http.StatusOK, object{"upload_id": id, "block_size": size,
		"parts": []object{{"index": 0, "presigned_url": f.url + "/part/" + id, "block_size": size}}})
}

func (f *QQ) upload(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Name   string `json:"file_name"`
		Data   string `json:"file_data"`
		Upload string `json:"upload_id"`
		Type   int    `json:"file_type"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	data, err := base64.StdEncoding.DecodeString(body.Data)
	f.state.Lock()
	defer f.state.Unlock()
	if body.Upload != "" {
		data = f.files["/part/"+body.Upload].Data
	}
	if err != nil || len(data) == 0 {
		qqFail(w, http.StatusBadRequest, 850019)
		return
	}
	f.serial++
	info := fmt.Sprint("info", f.serial)
	f.files[info], f.voices[info] = File{body.Name, data}, body.Type == qqVoiceFile
	respond(w, http.StatusOK, object{"file_uuid": info, "file_info": info, "ttl": 300})
}

type qqKeyboard struct {
	Content struct {
		Rows []struct {
			Buttons []struct {
				ID     string
				Look   struct{ Label string } `json:"render_data"`
				Action struct{ Data string }
			}
		}
	}
}

func (k qqKeyboard) buttons() (buttons []Button) {
	for _, row := range k.Content.Rows {
		for _, button := range row.Buttons {
			buttons = append(buttons, Button{button.ID, button.Look.Label, button.Action.Data})
		}
	}
	return buttons
}

func (f *QQ) send(w http.ResponseWriter, r *http.Request) {
	body := struct {
		Type     int `json:"msg_type"`
		Content  string
		Markdown struct{ Content string }
		Media    struct {
			Info string `json:"file_info"`
		}
		Answers  string `json:"msg_id"`
		Event    string `json:"event_id"`
		Seq      int    `json:"msg_seq"`
		Streamed string `json:"content_raw"`
		Keyboard qqKeyboard
	}{Seq: 1}
	_ = json.NewDecoder(r.Body).Decode(&body)
	if status := f.board.fault(); status != 0 {
		qqFail(w, status, 50055001)
		return
	}
	f.state.Lock()
	defer f.state.Unlock()
	room, text := qqRoom(r), body.Content+body.Markdown.Content+body.Streamed
	if i := slices.IndexFunc(f.links, func(link string) bool { return strings.Contains(text, link) }); i >= 0 {
		respond(w, http.StatusBadRequest, object{"code": 40034028, "message": "请求参数不允许包含url " + f.links[i]})
		return
	}
	var code int
	switch {
	case len([]rune(text)) > 5000:
		code = 40054007
	case body.Markdown.Content != "" && f.noMarkdown:
		code = 40034012
	case qqFalseLink.MatchString(body.Markdown.Content):
		code = 40034006
	default:
		if code = f.admit(room, body.Answers+body.Event, body.Seq); code != 0 {
			f.refused += text + "\n"
		}
	}
	var id int64
	switch {
	case code != 0:
		qqFail(w, http.StatusBadRequest, code)
		return
	case body.Type == 6: // typing uses up a reply too
		f.board.typing(room)
	case body.Type == 7:
		id = f.board.add(Sent{Room: room, Text: text, Files: []File{f.files[body.Media.Info]}, Voice: f.voices[body.Media.Info]})
	default:
		id = f.board.add(Sent{Room: room, Text: text, Buttons: body.Keyboard.buttons()})
	}
	respond(w, http.StatusOK, object{"id": fmt.Sprint(id), "timestamp": time.Now().Format(time.RFC3339)})
}

// admit returns the platform's error code for a send, or 0.
func (f *QQ) admit(room Room, answers string, seq int) int {
	ticket, allowed := f.tickets[answers], 4
	if room.Group {
		allowed = 5
	}
	switch {
	case answers == "" && f.noActive && room.Group:
		return 40034105
	case answers == "" && f.noActive:
		return 40034102
	case answers == "":
		return 0
	case ticket == nil || ticket.room != room:
		return 40034024
	case slices.Contains(ticket.used, seq):
		return 40054005
	case ticket.expired:
		return 40034031
	case len(ticket.used) >= allowed:
		return 40034128
	}
	ticket.used = append(ticket.used, seq)
	return 0
}
