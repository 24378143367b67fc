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
	"magpie/internal/redact"
)

var errCancelled = errors.New("cancelled")

// ask shows one question, in the terminal's own colours.
func (w *Wizard) ask(field huh.Field) error {
	ctx := w.cmd.Context()
	// An interrupted form is closed under its reader, while one that quits waits for it. It counts as aborted either way.
	gently := tea.WithFilter(func(_ tea.Model, message tea.Msg) tea.Msg {
		if _, interrupt := message.(tea.InterruptMsg); interrupt {
			return tea.QuitMsg{}
		}
		return message
	})
	form := huh.NewForm(huh.NewGroup(field)).WithProgramOptions(gently).WithOutput(os.Stdout).WithTheme(huh.ThemeFunc(huh.ThemeBase))
	if width, _, _ := term.GetSize(int(os.Stdout.Fd())); width == 0 { // as on a serial line, where a drawn form would be blank
		form.WithAccessible(true)
	}
	err := form.RunWithContext(ctx)
	if errors.Is(err, huh.ErrUserAborted) || ctx.Err() != nil {
		return errCancelled
	}
	return err
}

// choose starts at the option that choice holds, or else at the first.
func (w *Wizard) choose(title, help string, choice *string, options ...string) error {
	if !slices.Contains(options, *choice) {
		*choice = options[0]
	}
	field := huh.NewSelect[string]().Title(title).Description(help).Options(huh.NewOptions(options...)...).Value(choice)
	if len(options) > 12 {
		field.Height(14)
	}
	return w.ask(field)
}

// enter asks for a value. An empty answer keeps the value, which is not shown if it is a secret.
func (w *Wizard) enter(q *question, help string, optional bool) error {
	typed := *q.value
	field := huh.NewInput().Title(q.title)
	if q.secret() {
		field.EchoMode(huh.EchoModePassword)
		typed = ""
		if *q.value != "" {
			help = strings.TrimSpace(help + "\nEnter keeps the one from " + q.source + ".")
		}
	}
	err := w.ask(field.Description(help).Value(&typed).Validate(func(text string) error {
		if !optional && *q.value == "" && strings.TrimSpace(text) == "" {
			return errors.New("this is needed")
		}
		return nil
	}))
	typed = strings.TrimSpace(typed)
	if typed != "" {
		*q.value, q.source = typed, "the last try"
	}
	return err
}

// askPlace is for a file that exists. It changes the path, or reports that the file may be replaced.
func (w *Wizard) askPlace() (replace bool, err error) {
	const elsewhere, leave = "Write another file", "Leave"
	over := "Replace it, and keep it as " + filepath.Base(w.path) + ".old"
	help := ""
	if Exists(filepath.Join(filepath.Dir(w.path), ".git")) {
		help = "It is in a git checkout, where your keys might be committed."
	}
	options, choice := []string{elsewhere, over, leave}, ""
	own := ownConfigPath()
	if own != "" && !Exists(own) {
		options = slices.Insert(options, 0, "Write "+own)
	}
	if err := w.choose(w.path+" exists already", help, &choice, options...); err != nil {
		return false, err
	}
	switch choice {
	case over:
		return true, nil
	case leave:
		return false, errCancelled
	case elsewhere:
		w.path = ""
		return false, w.enter(&question{value: &w.path, title: "The new file's path"}, "Its data goes in a folder beside it.", false)
	}
	w.path = own
	return false, nil
}

// ownConfigPath is where the wizard offers to write when the working folder has a configuration, or "".
func ownConfigPath() string {
	folder, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "magpie", "config.yaml")
}

// interview asks for the model, and then for platforms until the person has enough.
func (w *Wizard) interview() error {
	if err := w.askModel(); err != nil {
		return err
	}
	left := slices.Clone(w.platforms)
	for len(left) > 0 {
		i, err := w.choosePlatform(left)
		if err != nil {
			return err
		}
		if i < 0 {
			break
		}
		if err := w.askPlatform(left[i]); err != nil {
			return err
		}
		if left[i].given() {
			left = slices.Delete(left, i, i+1)
		}
	}
	for _, p := range left {
		p.leaveOut()
	}
	return nil
}

// choosePlatform starts at the first that has credentials. It returns the index of the choice, or -1 for none.
func (w *Wizard) choosePlatform(left []*channelDraft) (int, error) {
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
	err := w.choose(title, "", &choice, append(options, enough)...)
	return slices.Index(options, choice), err
}

// What can follow a failed test.
const (
	correctIt = "Correct it, or try again"
	keepIt    = "Keep it as it is"
	dropIt    = "Leave this platform out"
)

// afterTest returns keepIt, unless the test has failed and the person wants otherwise. What has a mistake in its form cannot be kept.
func (w *Wizard) afterTest(found doctor.Findings, mistake error, more ...string) (choice string, err error) {
	if found.Count(doctor.Fail) == 0 {
		return keepIt, nil
	}
	if mistake == nil {
		more = append([]string{keepIt}, more...)
	}
	err = w.choose("That did not work", "", &choice, append([]string{correctIt}, more...)...)
	return choice, err
}

func (w *Wizard) askPlatform(p *channelDraft) error {
	for {
		for _, q := range p.asked() {
			if err := w.enter(q, p.Platform.Where, false); err != nil {
				return err
			}
		}
		choice, err := w.afterTest(w.testPlatform(p), p.mistake(), dropIt)
		if choice == dropIt {
			p.leaveOut()
		}
		if choice != correctIt || err != nil {
			return err
		}
	}
}

func (w *Wizard) askModel() error {
	for {
		choice, err := w.tryModel()
		if err != nil || choice != correctIt {
			return err
		}
	}
}

// tryModel asks for a server and one of its models, testing each, and returns what is to follow.
func (w *Wizard) tryModel() (choice string, err error) {
	if err := w.askServer(); err != nil {
		return "", err
	}
	var names []string
	m, mistake := w.checkedModel()
	found := w.test("model", mistake, func(ctx context.Context, _ *redact.Secrets) (found doctor.Findings) {
		names, found = doctor.Models(ctx, m.Client())
		return found
	})
	if choice, err := w.afterTest(found, mistake); err != nil || choice != keepIt {
		return choice, err
	}
	if err := w.askModelName(names); err != nil {
		return "", err
	}
	return w.afterTest(w.testModel(), nil)
}

func (w *Wizard) askServer() error {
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
	if err := w.choose("Which model provider?", "", &choice, append(options, custom)...); err != nil {
		return err
	}
	var chosen model.Provider
	if i := slices.Index(options, choice); i >= 0 {
		chosen = providers[i]
	}
	if chosen.ID != m.Provider && (m.Provider != "" || m.BaseURL != "") {
		*m = config.Model{} // one provider's key must not go to another
	}
	m.Provider = chosen.ID
	w.usualKey()
	if chosen.KeyVariable == "" || m.BaseURL != "" {
		m.BaseURL = cmp.Or(m.BaseURL, chosen.BaseURL)
		if err := w.enter(w.address, "Up to /chat/completions, such as http://localhost:8000/v1", false); err != nil {
			return err
		}
	}
	if chosen.KeyURL == "" {
		return w.enter(w.key, "A local server may need none.", true)
	}
	return w.enter(w.key, "Get one at "+chosen.KeyURL, false)
}

func (w *Wizard) askModelName(names []string) error {
	const another = "Another: type its name"
	m := w.model
	m.Model = cmp.Or(m.Model, config.ProviderNamed(m.Provider).Model)
	if len(names) == 0 {
		return w.enter(w.modelName, "The server gave no list to choose from.", false)
	}
	if i := slices.Index(names, m.Model); i > 0 { // on top, as a long list shows nothing above where it starts
		names = slices.Insert(slices.Delete(names, i, i+1), 0, m.Model)
	}
	choice := m.Model
	if err := w.choose("Which model?", "It must be able to call tools. Press / to search.", &choice, append(names, another)...); err != nil {
		return err
	}
	if choice == another {
		return w.enter(w.modelName, "", false)
	}
	m.Model = choice
	return nil
}

// Offer returns the configuration to run with, or nil if there is nothing more to do.
func (w *Wizard) Offer(cfg *config.Config) (*config.Config, error) {
	const begin, without = "Set it up now", "Go on without a model"
	options, choice := []string{begin, without}, ""
	own := ownConfigPath()
	if Exists(own) && own != cfg.Path {
		options = slices.Insert(options, 0, "Run with "+own)
	}
	switch err := w.choose("Magpie has no model and no chat platform yet", "", &choice, options...); {
	case err != nil:
		return nil, err
	case choice == begin:
		return w.Run()
	case choice == without:
		return cfg, nil
	}
	return config.Load(own, daemon.Platforms())
}
