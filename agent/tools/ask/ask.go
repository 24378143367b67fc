// Package ask is the tool with which the model asks the person a question.
package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/store"
)

const maxOptions = 10

type askArgs struct {
	Question string   `json:"question"`
	Options  []string `json:"options,omitempty" description:"Short choices."`
}

// Feature provides the ask tool.
func Feature() feature.Feature {
	const doc = "Ask the person something that you need to go on. This ends your turn; their answer starts the next."
	return feature.Feature{Name: "ask", Tools: []feature.Tool{feature.NewTool("ask", doc, feature.Keyed, ask).Exclusively()}}
}

func ask(_ context.Context, call *feature.Call, args askArgs) (string, error) {
	options := slices.DeleteFunc(args.Options, func(option string) bool { return strings.TrimSpace(option) == "" })
	switch {
	case call.Unattended:
		return "", errors.New("a scheduled run gets no answer; decide by yourself, or say what is missing")
	case strings.TrimSpace(args.Question) == "":
		return "", errors.New("the question is empty")
	case len(options) > maxOptions:
		return "", fmt.Errorf("give at most %d options", maxOptions)
	}
	message := call.Origin.Reply(args.Question + "\n")
	message.Markdown = true
	for i, option := range options {
		// The person can answer by typing the number. It also keeps a button from ever sending a command.
		option = charset.OneLine(option)
		choice := fmt.Sprintf("%d. %s", i+1, option)
		message.Text += "\n" + choice
		message.Buttons = append(message.Buttons, store.Button{Label: option, Text: charset.Head(choice, store.MaxButtonText)})
	}
	call.Answer = &message
	if call.Origin.Address.Group {
		call.Records = append(call.Records, feature.Awaited.Put(call.Origin.Account, call.Origin.Address.Key(), true).For(10*time.Minute))
	}
	return "The question is shown, with its options numbered from 1.", nil
}
