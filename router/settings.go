package router

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"magpie/store"
)

// chatSettings are those of a chat, in all its topics and threads.
type chatSettings struct {
	Always  bool   `json:"always,omitempty"`   // a group is answered without being addressed
	Voice   bool   `json:"voice,omitempty"`    // answers are spoken too
	Model   string `json:"model,omitempty"`    // chosen with /model
	ByOwner bool   `json:"by_owner,omitempty"` // an owner chose the model, so it holds for members too
	Plans   bool   `json:"plans,omitempty"`    // a plan waits for approval
}

const settings = store.Kind[chatSettings]("chat")

func (r *Router) settingsOf(ctx context.Context, chat store.Address) (chatSettings, error) {
	chosen, _, err := settings.Get(ctx, r.Store, "", string(chat.ID()))
	return chosen, err
}

func (r *request) changeChat(ctx context.Context, change func(*chatSettings)) error {
	chat, version, err := settings.Get(ctx, r.Store, "", string(r.origin.Address.ID()))
	change(&chat)
	r.Records = append(r.Records, settings.Put("", string(r.origin.Address.ID()), chat).If(version))
	return err
}

func (r *request) voice(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case r.Speak == nil:
		r.say("I have no voice. The bot's owner can set up a speech model under voice.speech in the configuration.")
	case word != "" && word != "on" && word != "off":
		r.say("Send /voice on or /voice off.")
	case r.needsAdmin():
		return r.changeChat(ctx, func(chat *chatSettings) {
			chat.Voice = word == "on" || word == "" && !chat.Voice // by itself, the command switches over
			if chat.Voice {
				r.say("I will also speak my answers here.")
			} else {
				r.say("I will answer in text only.")
			}
		})
	}
	return nil
}

func (r *request) plan(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case word != "on" && word != "off":
		r.say("Send /plan on or /plan off.")
		return nil
	case !r.needsAdmin():
		return nil
	case word == "on":
		r.say("When I make a plan here, I will wait for your approval before I run it.")
	default:
		r.say("I will run my plans without asking.")
	}
	return r.changeChat(ctx, func(chat *chatSettings) { chat.Plans = word == "on" })
}

func (r *request) answer(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case !r.origin.Address.Group || word != "always" && word != "addressed":
		r.say("In a group, send /answer always or /answer addressed.")
		return nil
	case !r.needsOwner():
		return nil
	case word == "addressed":
		r.say("I will answer here only when I am mentioned or replied to.")
	case r.message.Hidden:
		r.say("I will answer every message here, but the platform hides most from me. Make me an admin or let me read all messages to change that.")
	default:
		r.say("I will answer every message here.")
	}
	return r.changeChat(ctx, func(chat *chatSettings) { chat.Always = word == "always" })
}

// spoken reports whether a chat wants its answers spoken.
func (r *Router) spoken(ctx context.Context, chat store.Address) bool {
	if r.Speak == nil {
		return false
	}
	wanted, err := r.settingsOf(ctx, chat)
	return err == nil && wanted.Voice
}

// ModelsFor lists the models that an owner, or else a member, may choose.
func (r *Router) ModelsFor(isOwner bool) []string {
	return slices.DeleteFunc(slices.Clone(r.Models), func(name string) bool {
		return !isOwner && name != r.Models[0] && !slices.Contains(r.Offered, name)
	})
}

// modelFor names the model that a turn asks first: its task's or else its chat's, if its person may use that. Empty is the first.
func (r *Router) modelFor(isOwner bool, chat chatSettings, ofTask string) string {
	switch allowed := r.ModelsFor(isOwner); {
	case slices.Contains(allowed, ofTask):
		return ofTask
	case chat.ByOwner || slices.Contains(allowed, chat.Model):
		return chat.Model
	}
	return ""
}

func (r *request) model(ctx context.Context) error {
	name, known := findModel(r.ModelsFor(r.role == owner), r.args)
	switch {
	case len(r.Models) == 0:
		r.say("Model: none")
	case !known:
		return r.listModels(ctx)
	case r.needsAdmin():
		r.say("This chat now uses %s.", name)
		return r.changeChat(ctx, func(chat *chatSettings) { chat.Model, chat.ByOwner = name, r.role == owner })
	}
	return nil
}

// findModel reads a model's name, or else its number in the list.
func findModel(models []string, text string) (name string, known bool) {
	for _, name := range models {
		if strings.EqualFold(name, text) {
			return name, true
		}
	}
	if number, _ := strconv.Atoi(text); 1 <= number && number <= len(models) {
		return models[number-1], true
	}
	return "", false
}

func (r *request) listModels(ctx context.Context) error {
	chat, err := r.settingsOf(ctx, r.origin.Address)
	models := r.ModelsFor(r.role == owner)
	current := r.Models[max(0, slices.Index(r.Models, r.modelFor(r.role == owner, chat, "")))] // the first, if none is chosen or that one is gone
	var lines []string
	for i, name := range models {
		line := strconv.Itoa(i+1) + " · " + name
		if name == current {
			line = r.origin.Lang.F("%s (current)", line)
		}
		lines = append(lines, line)
	}
	r.showList(lines, len(lines), r.origin.Lang.F("Send /model with one of these names or numbers."))
	return err
}
