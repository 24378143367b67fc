package console

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	// signedIn holds an account by the digest of its cookie, and links by that of the code from /web.
	signedIn = store.Kind[store.ID]("console.session")
	links    = store.Kind[store.ID]("console.link")

	sessionLife = 30 * 24 * time.Hour
	linkLife    = 10 * time.Minute
	cookieName  = "magpie_session"
	csrfHeader  = "X-Magpie-CSRF"
	// homeThread is the web chat that hears of what a viewer has set going outside any chat.
	homeThread = "main"
)

// viewer is who makes a call.
type viewer struct {
	store.Origin
	role role
}

var errSignIn = &failure{http.StatusUnauthorized, "you are not signed in", "send Authorization: Bearer with console.token, or get a link by sending the bot /web"}

// digest names the record of a cookie or a code. It is keyed by the token, so a new token ends every session and link.
func (c *Console) digest(secret string) string {
	mac := hmac.New(sha256.New, []byte(c.Token))
	mac.Write([]byte(secret))
	return hex.EncodeToString(mac.Sum(nil))
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// check tests the secret, which has a name, that a program has sent.
func (c *Console) check(r *http.Request, name, secret, guess string) error {
	if guess == "" {
		return errSignIn
	}
	if len(secret) >= unguessable {
		return c.guesses.tryFreely(r, name, c.compare(name, secret, guess))
	}
	return c.guesses.try(r, name, c.compare(name, secret, guess))
}

// compare returns a guess that takes constant time.
func (c *Console) compare(name, secret, guess string) func() error {
	return func() error {
		if guess == "" || !hmac.Equal([]byte(c.digest(secret)), []byte(c.digest(guess))) {
			return &failure{http.StatusUnauthorized, "that is not the " + name, "copy it from the configuration, under console"}
		}
		return nil
	}
}

// identify finds who a request is from, with the rights that they have now.
func (c *Console) identify(r *http.Request) (viewer, error) {
	cookie, err := r.Cookie(cookieName)
	if token := bearer(r); token != "" || err != nil {
		if err := c.check(r, "token", c.Token, token); err != nil {
			return viewer{}, err
		}
		return c.viewerOf(r, c.Router.Operator)
	}
	account, _, err := signedIn.Get(r.Context(), c.Store, "", c.digest(cookie.Value))
	if err != nil || account == "" {
		return viewer{}, cmp.Or(err, error(errSignIn))
	}
	return c.viewerOf(r, account)
}

func (c *Console) viewerOf(r *http.Request, account store.ID) (viewer, error) {
	origin := store.Origin{Account: account, Address: store.PrivateChat(account), Lang: i18n.Parse(language(r))}
	if c.Web != nil {
		origin.Address = store.Address{Channel: c.Router.Web, Chat: string(account), Thread: homeThread}
	}
	switch origin, allowed, err := c.Router.Allowed(r.Context(), origin); {
	case err != nil:
		return viewer{}, err
	case !allowed:
		return viewer{}, &failure{http.StatusUnauthorized, "this account may no longer use the bot", "ask its owner"}
	case account == c.Router.Operator:
		return viewer{origin, operator}, nil
	default:
		return viewer{origin, member}, nil
	}
}

// language is the tag of the browser's first choice.
func language(r *http.Request) string {
	choices := r.Header.Get("Accept-Language") + ","
	return choices[:strings.IndexAny(choices, ",;")]
}

// guardBrowsers refuses what another site has made a browser send. It has no need to where
// there is a Bearer token, which no browser adds by itself and without which no cookie is read.
func (c *Console) guardBrowsers(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	_ = origins.AddTrustedOrigin(c.URL) // refused only if it is empty
	return c.plain(func(_ http.ResponseWriter, r *http.Request) (any, error) {
		switch changes := r.Method != http.MethodGet && r.Method != http.MethodHead; {
		case bearer(r) != "":
		case !c.knowsHost(r.Host):
			return nil, &failure{http.StatusMisdirectedRequest, "the console is not known by this host name", "set console.url to the address that you use"}
		case changes && (r.Header.Get(csrfHeader) == "" || origins.Check(r) != nil):
			return nil, &failure{http.StatusForbidden, "this may come from another site", "send a Bearer token or, from the console's own origin, the header " + csrfHeader + ": 1"}
		}
		return next, nil
	})
}

// knowsHost is false for a name that someone else may have pointed at this machine.
func (c *Console) knowsHost(host string) bool {
	name := func(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }
	_, public, _ := strings.Cut(c.URL, "://")
	host = name(host)
	return net.ParseIP(host) != nil || host == "localhost" || host == name(public) || host == name(c.Listen)
}

// Command is /web.
func (c *Console) Command() tools.Command {
	return tools.Command{Name: "web", Help: i18n.Text("Get a link to the web console"), Run: func(_ context.Context, call *tools.Call, _ string) error {
		if call.Origin.Address.Group {
			call.Say("/web works only in a private chat.")
			return nil
		}
		code := rand.Text()
		call.Records = append(call.Records, links.Put("", c.digest(code), call.Origin.Account).For(linkLife))
		call.Say("This link works once, within ten minutes. Whoever opens it is signed in as you, so show it to nobody.\n%s", c.base()+"/#/link/"+code)
		return nil
	}}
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
	if err := c.decode(&given); err != nil {
		return nil, err
	}
	cookie := rand.Text()
	admit := func(account store.ID, more ...store.Record) error {
		return c.Store.Apply(c.ctx, store.Effects{Records: append(more, signedIn.Put("", c.digest(cookie), account).For(sessionLife))})
	}
	var err error
	if given.Code != "" {
		err = c.guesses.tryFreely(c.r, "link", func() error { return c.redeem(given.Code, admit) })
	} else if err = c.guesses.try(c.r, "token", c.compare("token", c.Token, given.Token)); err == nil {
		err = admit(c.Router.Operator)
	}
	if err == nil {
		c.setCookie(cookie, int(sessionLife.Seconds()))
	}
	return nil, err
}

func (c *call) redeem(code string, admit func(store.ID, ...store.Record) error) error {
	account, version, err := links.Get(c.ctx, c.Store, "", c.digest(code))
	if account != "" {
		err = c.admits(account)
		if err == nil {
			err = admit(account, links.Delete("", c.digest(code)).If(version))
		}
	}
	if account == "" && err == nil || errors.Is(err, store.ErrConflict) {
		return &failure{http.StatusUnauthorized, "the link is wrong, used or too old", "send the bot /web for a new one"}
	}
	return err
}

// admits fails if a link's account is shut out, or would replace another person's session:
// a member who had the operator open their link could read what the operator then wrote.
func (c *call) admits(account store.ID) error {
	next, err := c.viewerOf(c.r, account)
	if _, absent := c.r.Cookie(cookieName); err != nil || absent != nil {
		return err
	}
	if now, err := c.identify(c.Console, c.r); err == nil && now.Person != next.Person {
		return &failure{http.StatusConflict, "this browser is signed in as someone else", "if the link is yours, sign out and open it again"}
	}
	return nil
}

func (c *call) signOut() (any, error) {
	cookie, err := c.r.Cookie(cookieName)
	if err != nil {
		return nil, nil // a token has no session
	}
	c.setCookie("", -1)
	return c.commit(store.Effects{Records: []store.Record{signedIn.Delete("", c.digest(cookie.Value))}}, nil)
}

func (c *call) setCookie(value string, seconds int) {
	http.SetCookie(c.w, &http.Cookie{Name: cookieName, Value: value, Path: Prefix, MaxAge: seconds,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: strings.HasPrefix(c.URL, "https:")})
}

func (c *call) me() (any, error) {
	return struct {
		Role    role      `json:"role"`
		Account store.ID  `json:"account"`
		Person  store.ID  `json:"person"`
		Lang    i18n.Lang `json:"lang,omitempty"`
		Zone    string    `json:"zone"`
		Version string    `json:"version"`
	}{c.viewer.role, c.viewer.Account, c.viewer.Person, c.viewer.Lang, c.Router.Scheduler.ZoneOf(c.viewer.Origin).String(), c.Version}, nil
}
