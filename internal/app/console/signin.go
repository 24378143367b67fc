package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// offerLink is /web.
func (c *Console) offerLink(_ context.Context, call *feature.Call, _ string) error {
	if call.Origin.Address.Group {
		return i18n.Errorf("/web works only in a private chat.")
	}
	code := rand.Text()
	call.Records = append(call.Records, links.Put("", c.digest(code), call.Origin.Account).For(linkLife))
	call.Say("This link works once, within ten minutes. Whoever opens it is signed in as you, so show it to nobody.\n%s", c.base()+"/#/link/"+code)
	return nil
}

func (c *Console) base() string {
	host, port, _ := net.SplitHostPort(c.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return cmp.Or(c.URL, "http://"+net.JoinHostPort(host, port))
}

func (c *call) signIn() (any, error) {
	var given struct{ Token, Code string }
	if err := c.Decode(&given); err != nil {
		return nil, err
	}
	if given.Code == "" {
		// People guess at the sign-in form, so here the rate limit applies even to a long token.
		if err := c.guesses.count(c.HTTP, "token", c.compare("token", c.Token, given.Token)); err != nil {
			return nil, err
		}
		return nil, c.beginSession(c.Router.Operator)
	}
	if err := c.redeem(given.Code); err != nil { // a valid code is never rate-limited, as codes cannot be guessed
		return nil, c.guesses.count(c.HTTP, "link", err)
	}
	return nil, nil
}

// beginSession stores a session, in one commit with the other records, and sets its cookie.
func (c *call) beginSession(account store.ID, others ...store.Record) error {
	cookie := rand.Text()
	session := signedIn.Put("", c.digest(cookie), account).For(sessionLife)
	if err := c.Store.Apply(c.ctx, store.Effects{Records: append(others, session)}); err != nil {
		return err
	}
	c.setCookie(cookie, int(sessionLife.Seconds()))
	return nil
}

var errBadLink = feature.Fail(http.StatusUnauthorized, "the link is wrong, used or too old", "send the bot /web for a new one")

// redeem exchanges the code of a /web link for a session.
func (c *call) redeem(code string) error {
	account, version, err := links.Get(c.ctx, c.Store, "", c.digest(code))
	if err != nil {
		return err
	}
	if account == "" {
		return errBadLink
	}
	if err := c.admits(account); err != nil {
		return err
	}
	err = c.beginSession(account, links.Delete("", c.digest(code)).If(version))
	if errors.Is(err, store.ErrConflict) {
		return errBadLink
	}
	return err
}

// admits returns an error if a link's account is not allowed, or if the link would replace another person's session.
// Otherwise a member could get the operator to open their link, and read what the operator then writes.
func (c *call) admits(account store.ID) error {
	next, err := c.rightsOf(c.HTTP, account)
	if err != nil {
		return err
	}
	if len(c.HTTP.CookiesNamed(cookieName)) == 0 {
		return nil
	}
	if now, err := c.identify(c.Console, c.HTTP); err == nil && now.Origin.Person != next.Origin.Person {
		return feature.Fail(http.StatusConflict, "this browser is signed in as someone else", "if the link is yours, sign out and open it again")
	}
	return nil
}

func (c *call) signOut() (any, error) {
	cookie, err := c.HTTP.Cookie(cookieName)
	if err != nil {
		return nil, nil // a token has no session
	}
	c.setCookie("", -1)
	c.Records = append(c.Records, signedIn.Delete("", c.digest(cookie.Value)))
	return nil, nil
}

func (c *call) setCookie(value string, seconds int) {
	http.SetCookie(c.Writer, &http.Cookie{Name: cookieName, Value: value, Path: Prefix, MaxAge: seconds,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: strings.HasPrefix(c.URL, "https:")})
}

func (c *call) me() (any, error) {
	role, off := "member", []feature.Group{}
	if c.Owner {
		role = "operator"
	}
	for _, group := range []feature.Group{feature.Files, feature.Memory, feature.Skills, feature.Components, feature.Schedules} {
		if slices.Contains(c.off, group) {
			off = append(off, group)
		}
	}
	return struct {
		Role    string          `json:"role"`
		Account store.ID        `json:"account"`
		Person  store.ID        `json:"person"`
		Lang    i18n.Lang       `json:"lang,omitempty"`
		Zone    string          `json:"zone"`
		Version string          `json:"version"`
		Off     []feature.Group `json:"off"`
	}{role, c.Origin.Account, c.Origin.Person, c.Origin.Lang, c.Origin.Location(c.Router.Zone).String(), c.Version, off}, nil
}
