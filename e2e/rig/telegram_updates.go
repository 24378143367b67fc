//go:build unix

package rig

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"
)

func telegramUser(id int64) object {
	return object{"id": id, "is_bot": false, "first_name": fmt.Sprint("Person", id), "language_code": "en"}
}

func telegramChat(room Room) object {
	if room.Group {
		return object{"id": telegramGroupBase - room.ID, "type": "supergroup", "title": "Team"}
	}
	return object{"id": room.ID, "type": "private"}
}

// Deliver implements Platform.
func (f *Telegram) Deliver(in Incoming) { f.update("message", f.message(in)) }

func (f *Telegram) message(in Incoming) object {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serial++
	chat := telegramChat(in.Room())
	message := object{"message_id": f.serial, "date": time.Now().Unix(), "chat": chat, "from": telegramUser(in.From)}
	textKey, entitiesKey := "text", "entities"
	if in.File != nil {
		textKey, entitiesKey = "caption", "caption_entities"
		id := fmt.Sprint("file", f.serial)
		f.files[id] = in.File.Data
		file := object{"file_id": id, "file_unique_id": "u" + id, "file_size": len(in.File.Data)}
		switch {
		case in.Voice:
			file["duration"], file["mime_type"] = 2, "audio/ogg"
			message["voice"] = file
		case in.Photo:
			file["width"], file["height"] = 64, 64
			message["photo"] = []object{file}
		default:
			file["file_name"] = in.File.Name
			message["document"] = file
		}
	}
	text := in.Text
	switch {
	case in.Mention:
		text = "🙂 @rig_bot " + text // the emoji makes UTF-16 offsets differ from rune offsets
		message[entitiesKey] = []object{{"type": "mention", "offset": 3, "length": 8}}
	case strings.HasPrefix(text, "/"):
		message[entitiesKey] = []object{{"type": "bot_command", "offset": 0, "length": utf16Len(strings.Fields(text)[0])}}
	}
	if text != "" {
		message[textKey] = text
	}
	if in.Album != "" {
		message["media_group_id"] = in.Album
	}
	if in.Topic != 0 {
		chat["is_forum"] = true
		message["is_topic_message"] = true
		message["message_thread_id"] = in.Topic
	}
	if in.Quote != "" {
		message["reply_to_message"] = object{"message_id": 400000, "date": time.Now().Unix() - 60, "chat": chat, "from": telegramUser(Ben), "text": in.Quote}
	}
	return message
}

// Redeliver implements Platform.
func (f *Telegram) Redeliver() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.repeat = true
	f.wake()
}

func (f *Telegram) wake() {
	close(f.arrived)
	f.arrived = make(chan struct{})
}

// Webhook has updates posted instead of polled, as if through a TLS proxy. Call it before New.
func (f *Telegram) Webhook() Platform {
	f.listen = FreeAddress(f.t)
	return f
}

// Edit changes the text of the latest message.
func (f *Telegram) Edit(text string) {
	f.mu.Lock()
	message := maps.Clone(f.last["message"].(object))
	f.mu.Unlock()
	message["text"], message["edit_date"] = text, time.Now().Unix()
	f.update("edited_message", message)
}

// Press presses a button in a private chat.
func (f *Telegram) Press(under Sent, button Button) {
	f.update("callback_query", object{"id": Word(), "from": telegramUser(under.Room.ID), "chat_instance": "1", "data": button.Data,
		"message": object{"message_id": under.ID, "date": under.At.Unix(), "chat": telegramChat(under.Room), "from": telegramBot, "text": under.Text}})
}

func (f *Telegram) update(kind string, content object) {
	f.mu.Lock()
	f.updates++
	update, secret := object{"update_id": f.updates, kind: content}, f.hookSecret
	f.last = update
	if f.listen == "" {
		f.queue = append(f.queue, update)
		f.wake()
	}
	f.mu.Unlock()
	if f.listen != "" {
		body, _ := json.Marshal(update)
		f.post(f.listen, body, http.Header{"X-Telegram-Bot-Api-Secret-Token": {secret}})
	}
}
