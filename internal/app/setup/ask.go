package setup

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"charm.land/huh/v2"
	"golang.org/x/term"

	"magpie/agent/model"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/doctor"
)

var errCancelled = errors.New("cancelled")

// ask shows one question, in the terminal's own colours. Once one has failed or been cancelled, w.err is set and no more are shown.
func (w *Wizard) ask(field huh.Field) {
	if w.err != nil {
		return
	}
	ctx := w.cmd.Context()
	// On an interrupt, Bubble Tea closes the input while it is being read; on a quit, it waits. The form is aborted either way.
	quitOnInterrupt := tea.WithFilter(func(_ tea.Model, message tea.Msg) tea.Msg {
		if _, interrupt := message.(tea.InterruptMsg); interrupt {
			return tea.QuitMsg{}
		}
		return message
	})
	form := huh.NewForm(huh.NewGroup(field)).WithProgramOptions(quitOnInterrupt).WithOutput(os.Stdout).WithTheme(huh.ThemeFunc(huh.ThemeBase))
	if width, _, _ := term.GetSize(int(os.Stdout.Fd())); width == 0 { // as on a serial line, where a drawn form would be blank
		form.WithAccessible(true)
	}
	if w.err = form.RunWithContext(ctx); errors.Is(w.err, huh.ErrUserAborted) || ctx.Err() != nil {
		w.err = errCancelled
	}
}

// choose returns the option that the person picks, or "" if w.err is set. The cursor starts at choice, or else at the first option.
func (w *Wizard) choose(title, help, choice string, options ...string) string {
	if !slices.Contains(options, choice) {
		choice = options[0]
	}
	field := huh.NewSelect[string]().Title(title).Description(help).Options(huh.NewOptions(options...)...).Value(&choice)
	if len(options) > 12 {
		field.Height(14)
	}
	if w.ask(field); w.err != nil {
		return ""
	}
	return choice
}

// enter asks for a value. An empty answer keeps the value, which is not shown if it is a secret.
func (w *Wizard) enter(q *question, help string, optional bool) {
	typed := *q.value
	field := huh.NewInput().Title(q.title)
	if q.secret {
		field.EchoMode(huh.EchoModePassword)
		typed = ""
		if *q.value != "" {
			help = strings.TrimSpace(help + "\nEnter keeps the one from " + q.source + ".")
		}
	}
	w.ask(field.Description(help).Value(&typed).Validate(func(text string) error {
		if !optional && *q.value == "" && strings.TrimSpace(text) == "" {
			return errors.New("this is needed")
		}
		return nil
	}))
	if typed = strings.TrimSpace(typed); typed != "" {
		*q.value, q.source = typed, "the last try"
	}
}

// askPath asks what to do about a file that exists. It changes the path, or reports that the file may be replaced.
func (w *Wizard) askPath() (replace bool) {
	const elsewhere, leave = "Write another file", "Leave"
	over := "Replace it, and keep it as " + filepath.Base(w.path) + ".old"
	help := ""
	if exists(filepath.Join(filepath.Dir(w.path), ".git")) {
		help = "It is in a git checkout, where your keys might be committed."
	}
	options, own := []string{elsewhere, over, leave}, ownConfigPath()
	if own != "" && !exists(own) {
		options = slices.Insert(options, 0, "Write "+own)
	}
	choice := w.choose(w.path+" exists already", help, "", options...)
	switch choice {
	case leave:
		w.err = errCancelled
	case elsewhere:
		w.path = ""
		w.enter(&question{value: &w.path, title: "The new file's path"}, "Its data goes in a folder beside it.", false)
	case "Write " + own:
		w.path = own
	}
	return choice == over
}

// ownConfigPath is where the wizard offers to write when the working folder has a configuration, or "".
func ownConfigPath() string {
	folder, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "magpie", "config.yaml")
}

// interview asks for the model, and then for platforms until the person wants no more.
func (w *Wizard) interview() error {
	for again := true; again; {
		again = w.askModel() == correctIt
	}
	left := slices.Clone(w.platforms)
	for len(left) > 0 {
		i := w.choosePlatform(left)
		if i < 0 {
			break
		}
		if w.askPlatform(left[i]); left[i].given() {
			left = slices.Delete(left, i, i+1)
		}
	}
	for _, p := range left {
		p.leaveOut()
	}
	return w.err
}

// choosePlatform starts at the first that has credentials. It returns the index of the choice, or -1 for none.
func (w *Wizard) choosePlatform(left []*channelDraft) int {
	title, enough, choice := "Where will you talk to it?", "Only in this terminal", ""
	if len(left) < len(w.platforms) {
		title, enough = "Anywhere else?", "No, go on"
		choice = enough
	}
	if i := slices.IndexFunc(left, (*channelDraft).given); i >= 0 {
		choice = left[i].Platform.Title
	}
	var options []string
	for _, p := range left {
		options = append(options, p.Platform.Title)
	}
	return slices.Index(options, w.choose(title, "", choice, append(options, enough)...))
}

// What can follow a failed test.
const (
	correctIt = "Correct it, or try again"
	keepIt    = "Keep it as it is"
	dropIt    = "Leave this platform out"
)

// afterTest asks what to do if a test has failed, and otherwise returns keepIt. Answers that the configuration would reject cannot be kept.
func (w *Wizard) afterTest(found doctor.Findings, mistake error, more ...string) string {
	if found.Count(doctor.Fail) == 0 {
		return keepIt
	}
	if mistake == nil {
		more = append([]string{keepIt}, more...)
	}
	return w.choose("That did not work", "", "", append([]string{correctIt}, more...)...)
}

func (w *Wizard) askPlatform(p *channelDraft) {
	for next := correctIt; next == correctIt; {
		for _, q := range p.asked() {
			w.enter(q, p.Platform.Where, false)
		}
		if next = w.afterTest(w.testPlatform(p), p.mistake(), dropIt); next == dropIt {
			p.leaveOut()
		}
	}
}

// askModel asks for a server and one of its models, tests each, and returns what to do next.
func (w *Wizard) askModel() string {
	w.askServer()
	var names []string
	m, mistake := w.checkedModel()
	found := w.test("model", mistake, func(ctx context.Context) (found doctor.Findings) {
		names, found = doctor.Models(ctx, m.Client())
		return found
	})
	if next := w.afterTest(found, mistake); next != keepIt {
		return next
	}
	w.askModelName(names)
	return w.afterTest(w.testModel(), nil)
}

func (w *Wizard) askServer() {
	const custom = "Another server with OpenAI's API"
	providers, m := model.Providers(), w.model
	var options []string
	choice := config.ProviderNamed(m.Provider).Title
	if choice == "" && m.BaseURL != "" {
		choice = custom
	}
	for _, p := range providers {
		options = append(options, p.Title)
		if os.Getenv(p.KeyVariable) != "" {
			choice = cmp.Or(choice, p.Title)
		}
	}
	choice = w.choose("Which model provider?", "", choice, append(options, custom)...)
	var chosen model.Provider
	if i := slices.Index(options, choice); i >= 0 {
		chosen = providers[i]
	}
	if chosen.ID != m.Provider && (m.Provider != "" || m.BaseURL != "") {
		*m = config.Model{} // one provider's key must not go to another
	}
	m.Provider = chosen.ID
	w.useProviderKey()
	if chosen.KeyVariable == "" || m.BaseURL != "" {
		m.BaseURL = cmp.Or(m.BaseURL, chosen.BaseURL)
		w.enter(w.address, "Up to /chat/completions, such as http://localhost:8000/v1", false)
	}
	if chosen.KeyURL == "" {
		w.enter(w.key, "A local server may need none.", true)
	} else {
		w.enter(w.key, "Get one at "+chosen.KeyURL, false)
	}
}

func (w *Wizard) askModelName(names []string) {
	const another = "Another: type its name"
	m := w.model
	m.Model = cmp.Or(m.Model, config.ProviderNamed(m.Provider).Model)
	if len(names) == 0 {
		w.enter(w.modelName, "The server gave no list to choose from.", false)
		return
	}
	if i := slices.Index(names, m.Model); i > 0 { // to the top, as a long list hides what is above the cursor at first
		names = slices.Insert(slices.Delete(names, i, i+1), 0, m.Model)
	}
	if choice := w.choose("Which model?", "It must be able to call tools. Press / to search.", m.Model, append(names, another)...); choice == another {
		w.enter(w.modelName, "", false)
	} else {
		m.Model = choice
	}
}

// Offer asks whether to set up a Magpie that has a blank configuration. It returns the one to run with, or nil to exit.
func (w *Wizard) Offer(cfg *config.Config) (*config.Config, error) {
	const begin, without = "Set it up now", "Go on without a model"
	options, own := []string{begin, without}, ownConfigPath()
	if exists(own) && own != cfg.Path {
		options = slices.Insert(options, 0, "Run with "+own)
	}
	switch w.choose("Magpie has no model and no chat platform yet", "", "", options...) {
	case begin:
		return w.Run()
	case without:
		return cfg, nil
	case "Run with " + own:
		return config.Load(own, daemon.Platforms())
	}
	return nil, w.err
}
