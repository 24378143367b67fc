// Package upgrade rewrites stored values from format 1 to format 2, for all drivers.
//
// It works on the JSON alone and imports no type of the program's, since both formats are fixed and the program is not.
// In format 2, a run names its kind of work and keeps features' state under their own keys,
// and an entry has fields for the facts that format 1 read from its text.
package upgrade

import (
	"encoding/json"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"magpie/internal/lazyregexp"
)

// Tables lists those whose values change. Each value belongs to a session.
func Tables() []string { return []string{"sessions", "inbox", "journal"} }

// Format2 rewrites a store's values. It must be given each once, and a journal's entries in order.
// A driver that stops halfway saves it as JSON.
type Format2 struct {
	// Recalls says, for each call of the last reply, whether its result may show memories.
	Recalls []bool `json:"recalls,omitempty"`
}

// Rewrite returns a value's new JSON, or nil if it stays as it is. A damaged one does, for whoever reads it to report.
func (f *Format2) Rewrite(table, session string, data []byte) []byte {
	var value object
	if json.Unmarshal(data, &value) != nil || value == nil {
		return nil
	}
	var changed bool
	switch table {
	case "sessions":
		changed = upgradeSession(session, value)
	case "inbox":
		changed = upgradeRun(session, value, object{})
	default:
		changed = f.upgradeEntry(session, value)
	}
	if !changed {
		return nil
	}
	data, _ = json.Marshal(value) // it holds only JSON
	return data
}

// object is a JSON object whose other fields pass through untouched.
type object map[string]json.RawMessage

func get[T any](o object, key string) (value T) {
	_ = json.Unmarshal(o[key], &value) // an absent field is zero
	return value
}

// set leaves out a zero value, as the program does.
func (o object) set(key string, value any) {
	data, _ := json.Marshal(value) // it holds only JSON, strings and numbers
	o[key] = data
	if slices.Contains([]string{"null", `""`, "false", "{}"}, string(data)) {
		delete(o, key)
	}
}

// take removes a field, and returns it or nil.
func (o object) take(key string) json.RawMessage {
	defer delete(o, key)
	return o[key]
}

// extract removes fields, and returns those that were there.
func (o object) extract(keys ...string) object {
	taken := object{}
	for _, key := range keys {
		taken.set(key, o.take(key))
	}
	return taken
}

// workSession splits the id of a session that is no chat's, as "channel/sort/key".
func workSession(id string) (sort, key string) {
	channel, rest, _ := strings.Cut(id, "/")
	if strings.Contains(channel, ":") {
		return "", ""
	}
	sort, key, _ = strings.Cut(rest, "/")
	return sort, key
}

func upgradeSession(id string, session object) (changed bool) {
	turn := get[object](session, "turn")
	if turn == nil {
		return false
	}
	state, call := object{}, object{}
	state.set("routine", turn.take("script"))
	upgradeRun(id, turn, state)

	if plan := get[object](turn, "plan"); plan != nil {
		steps := get[[]object](plan, "steps")
		for _, step := range steps {
			if get[string](step, "tool") == "memory" {
				step.set("citations", citations(get[string](step, "result")))
			}
		}
		plan.set("steps", steps)
		call.set("plan", plan)
		delete(turn, "plan")
	}
	var sessions []string
	children := get[[]object](turn, "children")
	for _, child := range children {
		sessions = append(sessions, get[string](child, "session"))
		upgradeRun(get[string](child, "session"), child, object{})
	}
	call.set("children", children)
	turn.set("children", sessions)
	turn.set("call", call)
	session.set("turn", turn)
	return true
}

// upgradeRun rewrites the run of a turn, an input or a child, and adds to the state that it will have.
func upgradeRun(session string, holder, state object) (changed bool) {
	run := get[object](holder, "run")
	if run == nil {
		return false
	}
	old := run.extract("mode", "chore", "watcher", "paid_by")
	mode := get[string](old, "mode")
	kind := mode // which is right for "routine", "compact" and "command"
	switch sort, key := workSession(session); {
	case mode == "chore":
		kind = strings.Replace(get[string](old, "chore"), "memory.wipe", "wipe", 1)
	case mode == "command":
		command := run.extract("admin", "unsafe", "postponed")
		command.set("name", run.take("command"))
		state.set("command", command)
	case mode == "subtask":
		kind = "subagent"
		if get[string](run, "parent") == "" {
			kind = "background"
		}
		if get[bool](old, "watcher") {
			run.set("needs", "components")
		} else if task := get[string](old, "paid_by"); task != "" {
			run.set("needs", "schedule")
			run.set("job", task)
		}
		state.set("subagent", run.extract("shape", "worktree"))
	case sort == "job":
		kind = "job." + mode
	case sort == "watch":
		kind = "watcher." + mode
		state.set("subscription", key)
	case sort == "hook":
		kind = "hook." + mode
		state.set("hook", key)
	}
	if address := get[object](get[object](holder, "origin"), "address"); mode == "routine" && get[bool](address, "group") {
		run.set("member", true)
	}
	state.set("reported", run.take("reported"))
	state.set("routine.handed_over", run.take("handed_over"))
	run.set("kind", kind)
	run.set("state", state)
	holder.set("run", run)
	return true
}

func (f *Format2) upgradeEntry(session string, entry object) (changed bool) {
	before := maps.Clone(entry)
	text, cited := get[string](entry, "text"), citations(get[string](entry, "notes"))
	switch get[string](entry, "role") {
	case "user":
		if sort, _ := workSession(session); sort == "" && entry["account"] != nil {
			said, stopped := ownWords(text, get[string](entry, "account"))
			entry.set("said", said)
			entry.set("stopped", stopped)
		}
		for line := range strings.SplitSeq(text, "\n") {
			if strings.HasPrefix(line, "[Thread: ") {
				entry.set("opening", line)
			}
		}
	case "assistant":
		f.Recalls = nil
		for _, call := range get[[]object](entry, "calls") {
			name := get[string](call, "name")
			f.Recalls = append(f.Recalls, name == "memory" || name == "plan" && strings.Contains(get[string](call, "args"), `"memory"`))
		}
		byModel := entry["model"] != nil || entry["usage"] != nil
		entry.set("failed", !byModel && strings.HasPrefix(text, "["))
	case "tool":
		failed := get[bool](entry, "failed") || entry["failed"] == nil && strings.HasPrefix(text, "error: ")
		entry.set("failed", failed)
		entry.set("refused", failed && strings.HasPrefix(text, "error: this call was held back: "))
		if i := get[int](entry, "answers"); i < len(f.Recalls) && f.Recalls[i] {
			cited = citations(text)
		}
	}
	entry.set("citations", cited)
	return !maps.EqualFunc(before, entry, slices.Equal[json.RawMessage])
}

type citation struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Version  uint32   `json:"version"`
	Start    string   `json:"start"`
	Keywords []string `json:"keywords,omitempty"`
}

const quoted = `"(?:[^"\\]|\\.)*"`

var (
	// geneLine gives the line's start, the gene's name and version, and its triggers.
	geneLine = lazyregexp.New(`^(\[Gene (\S+) v(\d+) for )([^:]*)`)
	// memoryLine gives the line's start, its bracket if it has one, the memory's id, and its statement.
	memoryLine = lazyregexp.New(`^((\[?)(.+?) · (?:profile|project|issue|general|document|user|assistant|result) · \d{4}-\d\d-\d\d · )(.*)$`)
	// lineHead gives what precedes a message's words: any marks in brackets and, in a group, the speaker's account.
	lineHead = lazyregexp.New(`^((?:\[(?:` + quoted + `|[^\]"])*\] ?)*)(?:` + quoted + ` \(([^)]*)\): )?`)
)

// citations lists the genes and the memories that a text's lines show.
func citations(text string) (cited []citation) {
	for line := range strings.SplitSeq(text, "\n") {
		if m := geneLine().FindStringSubmatch(line); m != nil {
			version, _ := strconv.ParseUint(m[3], 10, 32)
			cited = append(cited, citation{"gene", m[2], uint32(version), m[1], strings.Split(m[4], ", ")})
		} else if m := memoryLine().FindStringSubmatch(line); m != nil {
			statement := m[4]
			if m[2] != "" {
				statement = strings.TrimSuffix(statement, "]")
			}
			cited = append(cited, citation{"memory", m[3], crc32.ChecksumIEEE([]byte(statement)), m[1], nil})
		}
	}
	return cited
}

// ownWords returns what an account has written in a user entry, without what was overheard, quoted or forwarded,
// and the first line of its last message that /stop withdrew.
func ownWords(text, account string) (said, stopped string) {
	var lines []string
	inGroup, skipping := false, false // skipping is true within a message that asks nothing
	for line := range strings.SplitSeq(text, "\n") {
		head := lineHead().FindStringSubmatch(line)
		marks, speaker, words := head[1], head[2], line[len(head[0]):]
		inGroup = inGroup || speaker != "" // where each message starts with its speaker
		theirs := !inGroup || speaker == account
		overheard := strings.HasPrefix(marks, "[Overheard]")
		withdrawn := strings.HasPrefix(marks, "[Stopped by its sender;")
		if !overheard && strings.Contains(marks, "[Forwarded; its author is ") {
			break // nothing shows where it ends
		}
		if withdrawn && theirs {
			stopped = words
		}
		continues := strings.HasPrefix(line, "  ") || !theirs
		skipping = overheard || withdrawn || skipping && continues
		if !skipping && words != "" {
			lines = append(lines, words)
		}
	}
	return strings.TrimSpace(strings.Join(lines, "\n")), stopped
}
