package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"magpie/store"
)

// Chore is work that nobody waits for. A scope's chores run one at a time, survive a kill, and
// stop when their person is no longer allowed. The effects are committed once; after a conflict
// the chore runs again. After an error it is dropped.
type Chore func(ctx context.Context, ask Ask, input store.Input) (store.Effects, error)

// Ask makes one housekeeping request, which offers no tools and is charged to whoever caused it.
type Ask func(ctx context.Context, instructions, text string) (answer string, err error)

// Chores is the session in which a scope's chores run.
func Chores(scope store.ID) store.SessionID {
	channel, id := scope.Split()
	return store.SessionID(channel + "/chores/" + id)
}

// Queue is the input that starts the chore of that name. The chore gets its subject back with Subject.
func Queue[T any](name string, origin store.Origin, subject T) store.Input {
	return store.Input{
		Session: Chores(origin.Scope()), Kind: store.Task, Origin: origin, At: time.Now(),
		Text: JSON(subject), Run: store.Run{Mode: store.Chore, Chore: name},
	}
}

// Subject returns what a chore was queued with.
func Subject[T any](input store.Input) (subject T, err error) {
	if err := json.Unmarshal([]byte(input.Text), &subject); err != nil {
		return subject, fmt.Errorf("reading the input of the chore %s: %w", input.Run.Chore, err)
	}
	return subject, nil
}

// JSON encodes a value made of strings and finite numbers, which cannot fail.
func JSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Object reads the first JSON object that has any field, among whatever a model has put around it.
// If a field has the wrong type, the others are returned with the error.
func Object[T any](answer string) (object T, err error) {
	const maxTries = 20 // each may read all of the answer
	for range maxTries {
		start := strings.IndexByte(answer, '{')
		if start < 0 {
			break
		}
		var raw json.RawMessage
		if json.NewDecoder(strings.NewReader(answer[start:])).Decode(&raw) == nil && string(raw) != "{}" {
			err := json.Unmarshal(raw, &object)
			return object, err
		}
		answer = answer[start+1:]
	}
	return object, errors.New("the model's answer holds no JSON object")
}
