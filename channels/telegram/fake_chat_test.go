package telegram

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"image"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

func bad(why string) http.HandlerFunc { return refuse(400, "Bad Request: "+why, nil) }

func unknownMethod(w http.ResponseWriter, r *http.Request) {
	refuse(404, "Not Found: method not found", nil)(w, r)
}

// chat serves the methods that act in a chat.
func (f *fake) chat(method string, r *http.Request) http.HandlerFunc {
	s := sent{Method: method, Chat: r.FormValue("chat_id"), Thread: r.FormValue("message_thread_id")}
	if to := f.moved[s.Chat]; to != 0 {
		return refuse(400, "Bad Request: group chat was upgraded to a supergroup chat", object{"migrate_to_chat_id": to})
	}
	switch method {
	case "sendMessage", "sendPhoto", "sendDocument", "sendVoice":
		return f.send(s, r)
	case "editMessageText":
		return f.edit(s, r)
	case "sendMessageDraft":
		return f.draft(s, r)
	case "deleteMessage":
		old := f.find(r)
		if old == nil {
			return bad("message to delete not found")
		}
		old.Deleted = true
	case "sendChatAction":
		f.typing = append(f.typing, s.Chat+" "+s.Thread+" "+r.FormValue("action"))
	case "answerCallbackQuery":
		f.answered = append(f.answered, r.FormValue("callback_query_id"))
	case "getChatMember":
		if status := f.statuses[r.FormValue("user_id")]; status != "" {
			return succeed(object{"status": status})
		}
		return bad("member not found")
	case "setMyCommands":
		return f.setMenu(r)
	default:
		return unknownMethod
	}
	return succeed(true)
}

func (f *fake) send(s sent, r *http.Request) http.HandlerFunc {
	var reply struct {
		ID       int  `json:"message_id"`
		Optional bool `json:"allow_sending_without_reply"`
	}
	_ = json.Unmarshal([]byte(r.FormValue("reply_parameters")), &reply)
	if strconv.Itoa(reply.ID) != f.deleted {
		s.Quotes = reply.ID
	} else if !reply.Optional {
		return bad("message to be replied not found")
	}
	if s.Method != "sendMessage" {
		file, header, err := r.FormFile(strings.ToLower(strings.TrimPrefix(s.Method, "send")))
		if err != nil || header.Size == 0 {
			return bad("file must be non-empty")
		}
		magic := make([]byte, 4)
		if _, _ = file.ReadAt(magic, 0); s.Method == "sendVoice" && string(magic) != "OggS" {
			return bad("wrong type of the voice")
		}
		size, _, err := image.DecodeConfig(file)
		if w, h := size.Width, size.Height; s.Method == "sendPhoto" && (err != nil || header.Size > 10<<20 || w+h > 10000 || w > 20*h || h > 20*w) {
			return bad("PHOTO_INVALID_DIMENSIONS")
		}
		s.Name, s.Size = header.Filename, int(header.Size)
	}
	if why := s.read(r); why != "" {
		return bad(why)
	}
	f.sent = append(f.sent, s)
	return succeed(object{"message_id": len(f.sent), "date": 1})
}

// find goes by the number alone, as if another chat had a message with the same.
func (f *fake) find(r *http.Request) *sent {
	if id, _ := strconv.Atoi(r.FormValue("message_id")); id >= 1 && id <= len(f.sent) && !f.sent[id-1].Deleted {
		return &f.sent[id-1]
	}
	return nil
}

func (f *fake) edit(s sent, r *http.Request) http.HandlerFunc {
	switch why, old := s.read(r), f.find(r); {
	case why != "":
		return bad(why)
	case old == nil:
		return bad("message to edit not found")
	case old.Text == s.Text && old.Buttons == s.Buttons:
		return bad("message is not modified: specified new message content and reply markup are exactly the same")
	default:
		old.Text, old.Buttons = s.Text, s.Buttons
		return succeed(object{"message_id": 1, "date": 1})
	}
}

func (f *fake) draft(s sent, r *http.Request) http.HandlerFunc {
	s.Name = r.FormValue("draft_id")
	if id, _ := strconv.Atoi(s.Name); id == 0 || strings.HasPrefix(s.Chat, "-") {
		return bad("TEXTDRAFT_PEER_INVALID")
	}
	if why := s.read(r); why != "" {
		return bad(why)
	}
	if r.FormValue("can_stop") == "true" {
		s.Buttons = "stop"
	}
	f.drafts = append(f.drafts, s)
	return succeed(true)
}

// read takes the text and the buttons from a request, or says why they are refused.
func (s *sent) read(r *http.Request) (why string) {
	field, limit, ok := "text", 4096, true
	if s.Size > 0 {
		field, limit = "caption", 1024
	}
	if s.Text = r.FormValue(field); r.FormValue("parse_mode") == "HTML" {
		s.Text, ok = visible(s.Text)
	}
	switch hasLinkPreview := s.Method == "sendMessage" || s.Method == "editMessageText"; {
	case !ok:
		return "can't parse entities"
	case len(utf16.Encode([]rune(s.Text))) > limit:
		return "message is too long"
	case hasLinkPreview && s.Text == "":
		return "message text is empty"
	case hasLinkPreview && r.FormValue("link_preview_options") != `{"is_disabled":true}`:
		return "this fake wants link previews off"
	}
	return s.readButtons(r.FormValue("reply_markup"))
}

func (s *sent) readButtons(markup string) (why string) {
	var keyboard struct {
		Rows [][]map[string]string `json:"inline_keyboard"`
	}
	if markup != "" && (json.Unmarshal([]byte(markup), &keyboard) != nil || keyboard.Rows == nil) {
		return "can't parse reply keyboard markup JSON object"
	}
	var rows []string
	for _, row := range keyboard.Rows {
		var keys []string
		for _, key := range row {
			if data := key["callback_data"]; data == "" || len(data) > 64 {
				return "BUTTON_DATA_INVALID"
			}
			keys = append(keys, key["text"]+"="+key["callback_data"])
		}
		rows = append(rows, strings.Join(keys, ","))
	}
	if s.Buttons = strings.Join(rows, "|"); len(rows) > 100 {
		return "reply markup is too long"
	}
	return ""
}

func visible(html string) (string, bool) {
	var text strings.Builder
	for decoder := xml.NewDecoder(strings.NewReader(html)); ; {
		token, err := decoder.Token()
		if err != nil {
			return text.String(), errors.Is(err, io.EOF)
		}
		if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
}

func (f *fake) setMenu(r *http.Request) http.HandlerFunc {
	var menu []object
	_ = json.Unmarshal([]byte(r.FormValue("commands")), &menu)
	for _, command := range menu {
		name, help := command["command"].(string), command["description"].(string)
		if !regexp.MustCompile(`^[a-z0-9_]{1,32}$`).MatchString(name) || help == "" || len([]rune(help)) > 256 {
			return bad("BOT_COMMAND_INVALID")
		}
	}
	if f.menus == nil {
		f.menus = map[string][]object{}
	}
	f.menus[r.FormValue("language_code")] = menu
	return succeed(true)
}

func (f *fake) setWebhook(r *http.Request) http.HandlerFunc {
	if !strings.HasPrefix(r.FormValue("url"), "https://") {
		return bad("bad webhook: An HTTPS URL must be provided for webhook")
	}
	if !regexp.MustCompile(`^[\w-]{1,256}$`).MatchString(r.FormValue("secret_token")) {
		return bad("secret token contains unallowed characters")
	}
	f.webhook = r.Form
	return succeed(true)
}
