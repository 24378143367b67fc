package model

import (
	"bytes"
	"encoding/json"
	"strings"
)

// loose is a string, or any other JSON value as it was written.
type loose string

func (l *loose) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = loose(data)
	return nil
}

// textOf reads a value as loose does. An absent one is empty.
func textOf(raw json.RawMessage) string {
	var text loose
	_ = json.Unmarshal(raw, &text)
	return string(text)
}

// restore reads an Opaque field; a damaged one counts as absent. It undoes the escapes that
// encoding/json adds to raw JSON, so that the bytes sent are the same before and after storage.
func restore(opaque json.RawMessage, into any) {
	text := string(opaque)
	if strings.Contains(text, `\u`) {
		text = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&",
			`\u2028`, "\u2028", `\u2029`, "\u2029").Replace(text)
	}
	_ = json.Unmarshal([]byte(text), into)
}

// marshal is json.Marshal that leaves <, > and & as they are.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}

// encoded marshals what cannot fail: strings, and JSON that has been parsed.
func encoded(v any) json.RawMessage {
	data, _ := marshal(v)
	return data
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func isObject(text string) bool {
	text = strings.Trim(text, " \t\r\n")
	return strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") && json.Valid([]byte(text))
}

// merged returns the object base with patch applied as in RFC 7386: objects are merged, null removes a field,
// and any other value replaces it. The fields come out sorted, and so the same each time.
func merged(base, patch json.RawMessage) json.RawMessage {
	var changes map[string]json.RawMessage
	if json.Unmarshal(patch, &changes) != nil {
		return patch
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(base, &fields) != nil || fields == nil {
		fields = map[string]json.RawMessage{}
	}
	for name, value := range changes {
		if string(value) == "null" {
			delete(fields, name)
		} else {
			fields[name] = merged(fields[name], value)
		}
	}
	return encoded(fields)
}
