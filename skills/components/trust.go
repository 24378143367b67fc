package components

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	// maxSource is how much text a request for trust shows. The tool creates no more, so all that it writes is shown.
	maxSource  = 48 << 10
	codeLength = 16 // of a hash, on a button

	// shown holds the hash that an owner was last shown. It is committed together with the message that shows it.
	shown = store.Kind[string]("component-shown")
	// swapped marks a name whose request a member has withdrawn. An owner who
	// sends /trust may have read that request, and not the one that took its place.
	swapped = store.Kind[bool]("component-swapped")
)

// requestTrust asks for trust in the given chats.
func (r *Registry) requestTrust(c component, files content, v version, chats ...store.Origin) (effects store.Effects) {
	source, omitted := listing(files)
	for _, chat := range chats {
		lines := []string{chat.Lang.F("The component %s needs an owner's trust. This is its source:", c.Name), source}
		if omitted != nil {
			lines = append(lines, chat.Lang.F("Not shown, as too long or not text: %s. Read them in %s.", charset.VisibleLine(strings.Join(omitted, ", ")), filepath.Join(r.Dir, c.Name)))
		}
		lines = append(lines, r.permissions(chat.Lang, c, v)...)
		lines = append(lines, chat.Lang.F("To let exactly these files run, send /trust %s", c.Name))
		message := chat.Reply(r.Secrets.Hide(strings.Join(lines, "\n")))
		message.Buttons = []store.Button{{Label: chat.Lang.F("Trust"), Text: "/trust " + c.Name + " " + v.hash[:codeLength]}}
		effects.Outbox = append(effects.Outbox, message)
		effects.Records = []store.Record{shown.Put("", c.Name, v.hash)}
	}
	return effects
}

// permissions says what trust would grant.
func (r *Registry) permissions(lang i18n.Lang, c component, v version) (lines []string) {
	list := func(items []string) string {
		if len(items) == 0 {
			return lang.F("none")
		}
		return charset.VisibleLine(strings.Join(items, ", "))
	}
	if c.Creator.Account != "" {
		lines = append(lines, lang.F("Created for: %s", c.Creator.Account))
	}
	if v.Network {
		lines = append(lines, lang.F("Network: all of it, the local network included"))
	} else {
		lines = append(lines, lang.F("Network: none"))
	}
	secrets := slices.Clone(v.Secrets)
	for i, name := range secrets {
		if r.secrets[name] == "" {
			secrets[i] = lang.F("%s (not set in components.secrets)", name)
		}
	}
	lines = append(lines, lang.F("Dependencies: %s", list(v.Dependencies.all())), lang.F("Secrets: %s", list(secrets)))
	if len(v.Tools) > 0 {
		lines = append(lines, lang.F("Every chat can call its tools, which then read and write that chat's files."))
	}
	if v.Watch != nil {
		lines = append(lines, lang.F("Every chat can subscribe to its watcher."))
	}
	if v.losesEvents() {
		lines = append(lines, lang.F("Its watcher is kept running without acknowledge: true, so it can lose an event if I am killed."))
	}
	return lines
}

// listing sets each line of source behind a bar, so that none can pass for the bot's own words.
func listing(files content) (text string, omitted []string) {
	var out strings.Builder
	room := maxSource
	others := slices.DeleteFunc(files.paths(), func(path string) bool { return path == manifestFile })
	for _, path := range append([]string{manifestFile}, others...) {
		data := files[path].data
		if len(data) > room || !utf8.Valid(data) {
			omitted = append(omitted, path)
			continue
		}
		room -= len(data)
		fmt.Fprintf(&out, "\n┌ %s\n", charset.VisibleLine(path))
		for line := range strings.Lines(string(data)) {
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\r\n"), "\n")
			fmt.Fprintf(&out, "│ %s\n", charset.VisibleLine(line))
		}
	}
	return out.String(), omitted
}

// trust is /trust NAME. A button adds the start of the hash of the version that its message shows.
func (r *Registry) trust(ctx context.Context, call *feature.Call, args string) error {
	name, code, _ := strings.Cut(charset.OneLine(args), " ")
	c, files, v, err := r.findTrustable(ctx, name)
	if err != nil {
		return err
	}
	seen, err := r.wasShown(ctx, c, v, code)
	if err != nil {
		return err
	} else if seen {
		return r.grant(ctx, call, c, v)
	}
	call.Say("Nothing is trusted yet, as %s may not be what you were shown. Read it as it is now.", name)
	call.Add(r.requestTrust(c, files, v, call.Origin))
	call.Records = append(call.Records, c.saveSeen(v)...)
	return nil
}

// findTrustable finds a component and reads its folder, or says why that could not run if it were trusted.
func (r *Registry) findTrustable(ctx context.Context, name string) (c component, files content, v version, err error) {
	if c, err = r.find(ctx, name); err != nil {
		return c, nil, v, err
	}
	files, v = r.read(name)
	if v.err != nil {
		return c, nil, v, i18n.Errorf("The component %s cannot run: %v.", name, v.err)
	}
	return c, files, v, r.checkToolNames(ctx, name, v)
}

// saveSeen returns the writes that save the record once an owner has seen a version.
func (c component) saveSeen(v version) []store.Record {
	c.Known = v.hash
	return []store.Record{c.save(), swapped.Delete("", c.Name)}
}

// wasShown reports whether this is the only version that the sender of a /trust can have read.
func (r *Registry) wasShown(ctx context.Context, c component, v version, code string) (bool, error) {
	last, _, err := shown.Get(ctx, r.Store, "", c.Name)
	if err != nil || v.hash != last && v.hash != c.Trusted {
		return false, err
	}
	if code != "" {
		return code == v.hash[:codeLength], nil
	}
	wasSwapped, _, err := swapped.Get(ctx, r.Store, "", c.Name)
	return !wasSwapped, err
}

// grant trusts a version, and tells whoever waits for that.
func (r *Registry) grant(ctx context.Context, call *feature.Call, c component, v version) (err error) {
	call.Say("The component %s is trusted, for as long as its files stay the same.", c.Name)
	if c.Creator.Account != "" && !c.runs(v) {
		err = r.tellCreator(ctx, call, c)
	} else if c.Creator.Account == "" && c.Trusted == "" && v.Watch != nil {
		// No chat has created it, so its events come here.
		if _, err := c.subscribe(call.Origin, v, nil); err != nil {
			call.Say("To start its watcher, ask me to subscribe to it: %v.", err)
		}
	}
	c.Trusted, c.Disabled, c.FollowUp = v.hash, false, ""
	call.Records = append(call.Records, c.saveSeen(v)...)
	return err
}

// tellCreator tells the chat that created a component that it is trusted, or has the model do its follow-up there.
func (r *Registry) tellCreator(ctx context.Context, call *feature.Call, c component) error {
	creator, allowed, err := r.Allowed(ctx, c.Creator)
	switch {
	case err != nil || !allowed:
	case c.FollowUp != "":
		text := fmt.Sprintf("[The component %s is now trusted. You left this to do next:]\n%s", c.Name, c.FollowUp)
		call.Inbox = append(call.Inbox, store.Input{Session: creator.Address.Session(), Kind: store.Message, Origin: creator, At: time.Now(), Text: text})
	case creator.Address.Key() != call.Origin.Address.Key():
		call.Outbox = append(call.Outbox, creator.Say("An owner has trusted the component %s.", c.Name))
	}
	return err
}

// withdraw marks a component as swapped if a member replaces or removes it while it awaits trust.
func withdraw(call *feature.Call, c component) []store.Record {
	if call.Owner || c.Known == c.Trusted {
		return nil
	}
	return []store.Record{swapped.Put("", c.Name, true).For(30 * 24 * time.Hour)}
}
