package discord

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	getServer   = "GET /guilds/7"
	getCommands = "GET /applications/4200/commands"
	putCommands = "PUT /applications/4200/commands"
)

func invalid(field, code string) fault {
	return fault{status: 400, body: fmt.Sprintf(`{"code":50035,"message":"Invalid Form Body","errors":{%q:{"_errors":[{"code":%q}]}}}`, field, code)}
}

func fits(text string, most int) bool { return text != "" && utf8.RuneCountInString(text) <= most }

// check returns the fault in the body of a message, an edit or a response, or nil.
func (f *fake) check(p post) any {
	if parse, ok := p.Mentions["parse"].([]any); !ok || len(parse) > 0 || p.Mentions["replied_user"] == true {
		f.Errorf("allowed_mentions %v can ping", p.Mentions)
	}
	if utf8.RuneCountInString(p.Content) > 2000 {
		return invalid("content", "BASE_TYPE_MAX_LENGTH")
	}
	if len(p.Nonce) > 25 {
		return invalid("nonce", "NONCE_TYPE_TOO_LONG")
	}
	ids := map[string]bool{}
	for i, row := range p.Components {
		for j, b := range row.Components {
			if i >= 5 || j >= 5 || row.Type != 1 || b.Type != 2 || b.Style < 1 || b.Style > 4 || !fits(b.Label, 80) || !fits(b.ID, 100) || ids[b.ID] {
				return invalid("components", "INVALID")
			}
			ids[b.ID] = true
		}
	}
	return nil
}

// page lists a channel's history, newest first and without the fields that only the gateway adds.
func (f *fake) page(channel string, r *http.Request) any {
	after, before := snowflake(r.FormValue("after")), snowflake(r.FormValue("before"))
	if after > 0 && before > 0 || r.FormValue("limit") != "100" {
		return apiError(http.StatusBadRequest, 50035)
	}
	page := []object{}
	for _, m := range slices.Backward(f.history) {
		if id := snowflake(m["id"].(string)); m["channel_id"] == channel && id > after && (before == 0 || id < before) {
			m = maps.Clone(m)
			delete(m, "guild_id")
			delete(m, "member")
			page = append(page, m)
		}
	}
	if after > 0 {
		return page[max(len(page)-100, 0):]
	}
	return page[:min(len(page), 100)]
}

// touch reads, edits or deletes a message of the history.
func (f *fake) touch(i int, r *http.Request) any {
	m := f.history[i]
	switch r.Method {
	case http.MethodDelete:
		f.history = slices.Delete(f.history, i, i+1)
		return fault{status: http.StatusNoContent}
	case http.MethodPatch:
		var p post
		_ = json.NewDecoder(r.Body).Decode(&p)
		if refused := f.check(p); refused != nil {
			return refused
		}
		m["content"], m["components"], m["edited_timestamp"] = strings.TrimSpace(p.Content), p.Components, time.Now()
		if p.Flags != nil {
			m["flags"] = p.Flags
		}
	}
	return m
}

// pending is an interaction that awaits its first response.
type pending struct {
	command, answered bool
	since             time.Time
}

func (f *fake) respond(call string, r *http.Request) any {
	var body struct {
		Type int
		Data post
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	switch i, ok := f.pending[call]; {
	case i.answered:
		return apiError(http.StatusBadRequest, 40060)
	case !ok, time.Since(i.since) > 3*time.Second:
		return apiError(http.StatusNotFound, 10062)
	case body.Type == 4 && (f.check(body.Data) != nil || body.Data.Content == ""), body.Type > 5 && i.command:
		return apiError(http.StatusBadRequest, 50035)
	}
	f.pending[call] = pending{answered: true}
	private := body.Data.Flags != nil && *body.Data.Flags == 64
	f.responses = append(f.responses, object{"type": body.Type, "content": body.Data.Content, "private": private})
	return fault{status: http.StatusNoContent}
}

// listCommands adds fields and changes the order, and leaves translations out unless they are asked for.
func (f *fake) listCommands(r *http.Request) any {
	listed := []object{}
	for _, command := range slices.Backward(f.commands) {
		command = maps.Clone(command)
		command["id"], command["type"], command["name_localizations"] = "1", 1, nil
		if r.FormValue("with_localizations") != "true" {
			delete(command, "description_localizations")
		}
		listed = append(listed, command)
	}
	return listed
}

func (f *fake) overwriteCommands(r *http.Request) any {
	var commands []object
	_ = json.NewDecoder(r.Body).Decode(&commands)
	for _, command := range commands {
		options, _ := command["options"].([]any)
		for _, named := range append([]any{command}, options...) {
			name, _ := named.(object)["name"].(string)
			description, _ := named.(object)["description"].(string)
			if !regexp.MustCompile(`^[-_a-z0-9]{1,32}$`).MatchString(name) || !fits(description, 100) {
				return apiError(http.StatusBadRequest, 50035)
			}
		}
	}
	f.commands = commands
	return commands
}
