package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"magpie/internal/access"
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
	// homeThread is the web chat that hears of what a caller has set going outside any chat.
	homeThread = "main"
)

var errSignIn = feature.Fail(http.StatusUnauthorized, "you are not signed in", "send Authorization: Bearer with console.token, or get a link by sending the bot /web")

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
		return feature.Fail(http.StatusUnauthorized, "that is not the "+name, "copy it from the configuration, under console")
	}
	return nil
}

// identify finds who a request is from, with the rights that they have now.
func (c *Console) identify(r *http.Request) (access.Rights, error) {
	cookie, err := r.Cookie(cookieName)
	if bearer(r) != "" || err != nil {
		if err := c.checkToken(r); err != nil {
			return access.Rights{}, err
		}
		return c.rightsOf(r, c.Router.Operator)
	}
	account, _, err := signedIn.Get(r.Context(), c.Store, "", c.digest(cookie.Value))
	if err != nil {
		return access.Rights{}, err
	}
	if account == "" {
		return access.Rights{}, errSignIn
	}
	return c.rightsOf(r, account)
}

func (c *Console) rightsOf(r *http.Request, account store.ID) (access.Rights, error) {
	origin := store.Origin{Account: account, Address: store.PrivateChat(account), Lang: i18n.Parse(language(r))}
	if c.Web != nil {
		origin.Address = store.Address{Channel: c.Router.Web, Chat: string(account), Thread: homeThread}
	}
	rights, err := c.Router.Rights(r.Context(), origin, access.Owner)
	if err == nil && rights.Role == access.Stranger {
		err = feature.Fail(http.StatusUnauthorized, "this account may no longer use the bot", "ask its owner")
	}
	return rights, err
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
			return nil, feature.Fail(http.StatusMisdirectedRequest, "the console is not known by this host name", "set console.url to the address that you use")
		case changes && (r.Header.Get(csrfHeader) == "" || origins.Check(r) != nil):
			return nil, feature.Fail(http.StatusForbidden, "this may come from another site", "send a Bearer token or, from the console's own origin, the header "+csrfHeader+": 1")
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

const (
	// A network may guess wrong freeGuesses times at a secret, and then once in guessEvery.
	freeGuesses = 10
	guessEvery  = 10 * time.Second
	// maxGuessers bounds the table. Beyond it, newcomers share an allowance.
	maxGuessers = 4096
	// unguessable is the length of a secret that no rate of requests would find.
	unguessable = 32
)

// guesses limits the wrong guesses at each secret. The zero value is ready.
type guesses struct {
	mu    sync.Mutex
	spent map[guesser]*rate.Limiter
}

type guesser struct {
	network netip.Prefix
	secret  string // its name
}

// count returns the verdict on a guess at a secret, and counts it as wrong if that is a 401.
// Once the allowance is spent it refuses even a right one, or guessing could go on.
func (g *guesses) count(r *http.Request, secret string, verdict error) error {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // peers without one count as one
	address := peer.Addr().Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64))

	g.mu.Lock()
	defer g.mu.Unlock()
	who := guesser{network, secret}
	if g.spent[who] == nil && !g.makeRoom() {
		who.network = netip.Prefix{}
	}
	left := g.spent[who]
	if left != nil && left.Tokens() < 1 {
		return feature.Fail(http.StatusTooManyRequests, "there were too many wrong attempts from this address", "wait a minute")
	}
	if failed, ok := errors.AsType[*feature.Failure](verdict); !ok || failed.Status != http.StatusUnauthorized {
		return verdict
	}
	if g.spent == nil {
		g.spent = map[guesser]*rate.Limiter{}
	}
	if left == nil {
		left = rate.NewLimiter(rate.Every(guessEvery), freeGuesses)
		g.spent[who] = left
	}
	left.Allow()
	return verdict
}

// makeRoom reports whether the table takes a newcomer. A full one first forgets those whose allowance is whole again.
func (g *guesses) makeRoom() bool {
	if len(g.spent) >= maxGuessers {
		maps.DeleteFunc(g.spent, func(_ guesser, left *rate.Limiter) bool { return left.Tokens() >= freeGuesses })
	}
	return len(g.spent) < maxGuessers
}
