package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"magpie/internal/feature"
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

// checkToken tests a request's Bearer token.
func (c *Console) checkToken(r *http.Request) error {
	if bearer(r) == "" {
		return errSignIn
	}
	return c.check(r, "token", c.Token, bearer(r))
}

// check tests a program's guess at the secret of that name, and counts it if it is wrong.
func (c *Console) check(r *http.Request, name, secret, guess string) error {
	verdict := c.compare(name, secret, guess)
	if verdict == nil && len(secret) >= unguessable {
		return nil // nobody who shares its address, as behind a proxy, can shut it out
	}
	return c.guesses.count(r, name, verdict)
}

// compare takes constant time.
func (c *Console) compare(name, secret, guess string) error {
	if guess == "" || !hmac.Equal([]byte(c.digest(secret)), []byte(c.digest(guess))) {
		return &failure{http.StatusUnauthorized, "that is not the " + name, "copy it from the configuration, under console"}
	}
	return nil
}

// identify finds who a request is from, with the rights that they have now.
func (c *Console) identify(r *http.Request) (viewer, error) {
	cookie, err := r.Cookie(cookieName)
	if bearer(r) != "" || err != nil {
		if err := c.checkToken(r); err != nil {
			return viewer{}, err
		}
		return c.viewerOf(r, c.Router.Operator)
	}
	account, _, err := signedIn.Get(r.Context(), c.Store, "", c.digest(cookie.Value))
	if err != nil {
		return viewer{}, err
	}
	if account == "" {
		return viewer{}, errSignIn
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
	first, _, _ := strings.Cut(r.Header.Get("Accept-Language"), ",")
	tag, _, _ := strings.Cut(first, ";")
	return tag
}

// guardBrowsers refuses what another site has made a browser send. It has no need to where
// there is a Bearer token, which no browser adds by itself and without which no cookie is read.
func (c *Console) guardBrowsers(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	_ = origins.AddTrustedOrigin(c.URL) // refused only if it is empty
	return c.plain(func(_ http.ResponseWriter, r *http.Request) (any, error) {
		changes := r.Method != http.MethodGet && r.Method != http.MethodHead
		switch {
		case bearer(r) != "":
			return next, nil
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

func (c *call) me() (any, error) {
	off := []feature.Group{}
	for _, group := range []feature.Group{feature.Files, feature.Memory, feature.Skills, feature.Components, feature.Schedules} {
		if c.isOff(group) {
			off = append(off, group)
		}
	}
	return struct {
		Role    role            `json:"role"`
		Account store.ID        `json:"account"`
		Person  store.ID        `json:"person"`
		Lang    i18n.Lang       `json:"lang,omitempty"`
		Zone    string          `json:"zone"`
		Version string          `json:"version"`
		Off     []feature.Group `json:"off"`
	}{c.viewer.role, c.viewer.Account, c.viewer.Person, c.viewer.Lang, c.Router.Scheduler.ZoneOf(c.viewer.Origin).String(), c.Version, off}, nil
}
