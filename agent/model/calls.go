package model

import (
	"cmp"
	"slices"
	"strings"

	"magpie/store"
)

// maxCalls bounds the tool calls of one reply.
const maxCalls = 256

// callDelta is a piece of a tool call. Providers leave out, repeat or fix any of its fields.
type callDelta struct {
	Index    *int  `json:"index"`
	ID       loose `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments loose  `json:"arguments"`
	} `json:"function"`
	callOpaque
}

type callDraft struct {
	index    *int // a key, not a position
	id, name string
	args     strings.Builder
	callOpaque
}

type callDrafts []*callDraft

// add returns how many more bytes are kept.
func (cs *callDrafts) add(d callDelta) int {
	id := string(d.ID)
	name := d.Function.Name
	args := string(d.Function.Arguments)
	call := cs.find(id, name, d.Index)
	if call != nil && call.isFollowedBy(name, args) {
		if id != "" && name == call.name && args == call.args.String() {
			args = "" // the whole call once more, which must not run twice
		} else {
			call = nil
		}
	}
	size := len(args) + len(d.Extra)
	if call == nil {
		call = &callDraft{index: d.Index, id: id}
		*cs = append(*cs, call)
		size += len(id)
	}
	if call.name == "" {
		call.name = name
		size += len(name)
	}
	call.args.WriteString(args)
	if textOf(d.Extra) != "" {
		call.Extra = d.Extra
	}
	return size
}

// find returns the newest call whose id and index do not contradict a delta's, or nil if the delta opens one.
func (cs callDrafts) find(id, name string, index *int) *callDraft {
	for _, call := range slices.Backward(cs) {
		if (id == "" || id == call.id) && (index == nil || call.index == nil || *index == *call.index) {
			return call
		}
	}
	if id == "" && name == "" && len(cs) > 0 {
		return cs[len(cs)-1]
	}
	return nil
}

// isFollowedBy tells the next call from more of this one, where neither id nor index does.
func (c *callDraft) isFollowedBy(name, args string) bool {
	if name == "" || c.name == "" {
		return false
	}
	return name != c.name || strings.HasPrefix(args, "{") && isObject(c.args.String())
}

func (cs callDrafts) done() []store.Call {
	var calls []store.Call
	for _, c := range cs {
		args := strings.TrimSpace(c.args.String())
		if c.name == "" && args == "" {
			continue
		}
		call := store.Call{ID: c.id, Name: c.name, Args: cmp.Or(args, "{}")}
		if c.Extra != nil {
			call.Opaque = encoded(c.callOpaque)
		}
		calls = append(calls, call)
	}
	return calls
}
