package router

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"magpie/internal/i18n"
	"magpie/store"
)

// chatSettings are a chat's settings, shared by all its topics and threads.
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

func (r *request) chatID() string { return string(r.Origin.Address.ID()) }

func (r *request) voice(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case r.Speak == nil:
		return i18n.Errorf("I have no voice. The bot's owner can set up a speech model under voice.speech in the configuration.")
	case word != "" && word != "on" && word != "off":
		return i18n.Errorf("Send /voice on or /voice off.")
	}
	return settings.Update(ctx, r.Store, &r.Effects, "", r.chatID(), func(chat *chatSettings) {
		chat.Voice = word == "on" || word == "" && !chat.Voice // without an argument, the command toggles
		if chat.Voice {
			r.Say("I will also speak my answers here.")
		} else {
			r.Say("I will answer in text only.")
		}
	})
}

func (r *request) plan(ctx context.Context) error {
	on := strings.EqualFold(r.args, "on")
	if on {
		r.Say("When I make a plan here, I will wait for your approval before I run it.")
	} else {
		r.Say("I will run my plans without asking.")
	}
	return settings.Update(ctx, r.Store, &r.Effects, "", r.chatID(), func(chat *chatSettings) { chat.Plans = on })
}

var errAnswerUsage = i18n.Errorf("In a group, send /answer always or /answer addressed.")

func (r *request) answer(ctx context.Context) error {
	word := strings.ToLower(r.args)
	switch {
	case !r.Origin.Address.Group:
		return errAnswerUsage
	case word == "addressed":
		r.Say("I will answer here only when I am mentioned or replied to.")
	case r.Hidden:
		r.Say("I will answer every message here, but the platform hides most from me. Make me an admin or let me read all messages to change that.")
	default:
		r.Say("I will answer every message here.")
	}
	return settings.Update(ctx, r.Store, &r.Effects, "", r.chatID(), func(chat *chatSettings) { chat.Always = word == "always" })
}

// spoken reports whether a chat wants its answers spoken.
func (r *Router) spoken(ctx context.Context, chat store.Address) bool {
	if r.Speak == nil {
		return false
	}
	wanted, err := r.settingsOf(ctx, chat)
	return err == nil && wanted.Voice
}

// modelFor names the model that a turn tries first: the task's, or else the chat's, if the person may use it. "" means the default.
func (r *Router) modelFor(isOwner bool, chat chatSettings, ofTask string) string {
	switch allowed := r.ModelsFor(isOwner); {
	case slices.Contains(allowed, ofTask):
		return ofTask
	case chat.ByOwner || slices.Contains(allowed, chat.Model):
		return chat.Model
	}
	return ""
}

// chooseModel takes a model's name, or else its number in the list.
func (r *request) chooseModel(ctx context.Context) error {
	models := r.ModelsFor(r.Owner)
	i := slices.IndexFunc(models, func(name string) bool { return strings.EqualFold(name, r.args) })
	if number, _ := strconv.Atoi(r.args); i < 0 && number <= len(models) {
		i = number - 1
	}
	if i < 0 {
		r.Say("That is not one of the models that you can choose.")
		return r.listModels(ctx)
	}
	r.Say("This chat now uses %s.", models[i])
	return settings.Update(ctx, r.Store, &r.Effects, "", r.chatID(), func(chat *chatSettings) { chat.Model, chat.ByOwner = models[i], r.Owner })
}

func (r *request) listModels(ctx context.Context) error {
	if len(r.Models) == 0 {
		r.Say("Model: none")
		return nil
	}
	chat, err := r.settingsOf(ctx, r.Origin.Address)
	current := r.Models[max(0, slices.Index(r.Models, r.modelFor(r.Owner, chat, "")))] // the first, if none is chosen or that one is gone
	var lines []string
	for i, name := range r.ModelsFor(r.Owner) {
		lines = append(lines, r.markCurrent(strconv.Itoa(i+1)+" · "+name, name == current))
	}
	r.Reply(append(lines, "", r.Origin.Lang.F("Send /model with one of these names or numbers."))...)
	return err
}
