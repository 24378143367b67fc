// Package browser offers package internal/browser to the model, as one tool.
package browser

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"magpie/internal/browser"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/web"
	"magpie/internal/workspace"
	"magpie/store"
)

const doc = "Use a real browser that keeps its logins. open, read and click give the page's outline, with references such as e12. " +
	"type replaces a field's text or chooses a select's option. script gives its last value. " +
	"qr finds a QR code on the page and sends it to the chat for logging in."

type args struct {
	Action    string `json:"action" enum:"open,read,click,type,scroll,script,screenshot,qr"`
	URL       string `json:"url,omitempty"`
	Ref       string `json:"ref,omitempty" description:"An element's reference, or a CSS selector. Optional for scroll, screenshot and qr."`
	Text      string `json:"text,omitempty" meant:"*" description:"What to type, or the caption of a picture that is sent."`
	Submit    bool   `json:"submit,omitempty" description:"Press Enter after typing."`
	Direction string `json:"direction,omitempty" enum:"up,down,top,bottom"`
	Script    string `json:"script,omitempty" meant:"*" description:"JavaScript; await works."`
	Offset    int64  `json:"offset,omitempty" description:"Where to read on."`
	Full      bool   `json:"full,omitempty" description:"Screenshot the whole page."`
	Send      bool   `json:"send,omitempty" description:"Send the screenshot to the chat."`
}

// Config is what the tool needs.
type Config struct {
	// Profiles is the folder of all profiles. They hold logins, so no sandbox may see it.
	Profiles string
	// Dial is the DialContext of fetch's web.Guard.
	Dial  web.Dial
	Spool workspace.Spool
}

// Browsers is the tool and the browsers that it has started.
type Browsers struct {
	*browser.Pool
	spool workspace.Spool
}

// New returns the tool. No browser is started until it is used.
func New(config Config) *Browsers {
	return &Browsers{browser.NewPool(config.Profiles, config.Dial), config.Spool}
}

// Feature provides the browser tool. The browsers are closed when its Run ends.
func (s *Browsers) Feature() feature.Feature {
	tool := feature.NewTool("browser", doc, feature.Unsafe, s.run).In(feature.Browser).OnDemand("log in to, click through and screenshot web pages")
	return feature.Feature{
		Name:  "browser",
		Tools: []feature.Tool{tool},
		Wipe:  func(ctx context.Context, scope store.ID) error { return s.Forget(ctx, string(scope)) },
		Run: func(ctx context.Context, _ string) {
			<-ctx.Done()
			s.Close()
		},
	}
}

func (s *Browsers) run(ctx context.Context, call *feature.Call, a args) (result string, err error) {
	if err := a.check(); err != nil {
		return "", err
	}
	use := s.Use
	if a.Action == "open" {
		use = s.Start
	}
	var notes string
	err = use(ctx, string(call.Origin.Scope()), func(ctx context.Context, b *browser.Browser) (err error) {
		result, err = s.act(ctx, call, b, a)
		notes = call.Secrets.Hide(strings.Join(b.Notes(), "\n"))
		return err
	})
	notes = charset.Head(notes, call.MaxResult/2)
	if notes != "" {
		notes += "\n"
	}
	if err != nil {
		return "", fmt.Errorf("%s%w", notes, err)
	}
	result = call.Secrets.Hide(result)
	if a.givesOutline() {
		result, err = feature.Page(result, a.Offset, call.MaxResult-len(notes), "read on")
	}
	return notes + result, err
}

// check validates the arguments, so that no browser is started for a bad call.
func (a args) check() error {
	switch {
	case !slices.Contains([]string{"open", "read", "click", "type", "scroll", "script", "screenshot", "qr"}, a.Action):
		return fmt.Errorf("there is no action %q; there are open, read, click, type, scroll, script, screenshot and qr", a.Action)
	case a.Offset != 0 && a.Action != "read":
		return errors.New("offset goes with the action read")
	case a.Action == "open":
		return browser.CheckURL(a.URL)
	case a.URL != "":
		return errors.New("url goes with the action open; the others work on the page that is open")
	case a.Ref == "" && (a.Action == "click" || a.Action == "type"):
		return fmt.Errorf("%s needs ref, such as e12 from the page's outline", a.Action)
	case a.Script == "" && a.Action == "script":
		return errors.New("the argument script is missing")
	}
	return nil
}

func (a args) givesOutline() bool {
	return slices.Contains([]string{"open", "read", "click"}, a.Action) || a.Action == "type" && a.Submit
}

func (s *Browsers) act(ctx context.Context, call *feature.Call, b *browser.Browser, a args) (result string, err error) {
	switch a.Action {
	case "open":
		err = b.Open(ctx, a.URL)
	case "click":
		err = b.Click(ctx, a.Ref)
	case "type":
		result, err = "Done.", b.Type(ctx, a.Ref, a.Text, a.Submit)
	case "scroll":
		return b.Scroll(ctx, a.Ref, a.Direction)
	case "script":
		return b.Script(ctx, a.Script)
	case "screenshot":
		return s.screenshot(ctx, call, b, a)
	case "qr":
		return s.qr(ctx, call, b, a)
	}
	if err == nil && a.givesOutline() {
		return b.Outline(ctx)
	}
	return result, err
}

func (s *Browsers) screenshot(ctx context.Context, call *feature.Call, b *browser.Browser, a args) (string, error) {
	picture, err := b.Screenshot(ctx, a.Ref, a.Full)
	if err != nil {
		return "", err
	}
	path, err := save(call, "page", picture)
	if err != nil {
		return "", err
	}
	if call.Vision {
		if err := call.Show(ctx, bytes.NewReader(picture), int64(len(picture))); err != nil {
			return "", fmt.Errorf("%s is saved, but cannot be shown: %w", path, err)
		}
	}
	if !a.Send {
		return fmt.Sprintf("Saved as %s.", path), nil
	}
	return fmt.Sprintf("Saved as %s, and on its way to the chat.", path), s.send(call, path, a.Text)
}

func (s *Browsers) qr(ctx context.Context, call *feature.Call, b *browser.Browser, a args) (string, error) {
	picture, count, err := b.QR(ctx, a.Ref)
	if err != nil {
		return "", err
	}
	path, err := save(call, "qr", picture)
	if err != nil {
		return "", err
	}
	result := fmt.Sprintf("The QR code (%s) is on its way to the chat. Read the page again once the person has scanned it.", path)
	if count > 1 {
		result += fmt.Sprintf(" It is the largest of %d; give ref for another.", count)
	}
	return result, s.send(call, path, a.Text)
}

// save writes a picture to the workspace. The name comes from its content, so it overwrites no other picture.
func save(call *feature.Call, kind string, picture []byte) (string, error) {
	sum := sha256.Sum256(picture)
	path := fmt.Sprintf("screenshots/%s-%x.png", kind, sum[:4])
	return path, call.Workspace.Write(path, bytes.NewReader(picture))
}

func (s *Browsers) send(call *feature.Call, path, caption string) error {
	file, err := s.spool.Take(call.Workspace, path, call.MaxUpload)
	if err != nil {
		return fmt.Errorf("the picture is saved but not sent; try a smaller part of the page: %w", err)
	}
	call.Send(file, caption)
	return nil
}
