package tools

import (
	"encoding/json"
	"errors"
)

// Object is an argument that is a JSON object with names of the model's choosing.
type Object struct{ text string }

// String is the object as JSON, or "" if it is absent.
func (o Object) String() string { return o.text }

// Decode reads the members into a map or a struct, which an absent object leaves as it is.
func (o Object) Decode(members any) error {
	if o.text == "" {
		return nil
	}
	return json.Unmarshal([]byte(o.text), members)
}

// UnmarshalJSON also takes the object as a string, which is how some models send one.
func (o *Object) UnmarshalJSON(data []byte) error {
	var (
		quoted  string
		members map[string]json.RawMessage
	)
	if json.Unmarshal(data, &quoted) == nil && quoted != "" {
		data = []byte(quoted)
	}
	if string(data) != `""` && json.Unmarshal(data, &members) != nil {
		return errors.New("an argument that must be a JSON object is not one")
	}
	if len(members) > 0 {
		o.text = string(data)
	}
	return nil
}
