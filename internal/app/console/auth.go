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
	// signedIn maps the digest of a session cookie to its account, and links does the same for a code from /web.
	signedIn = store.Kind[store.ID]("console.session")
	links    = store.Kind[store.ID]("console.link")

	sessionLife = 30 * 24 * time.Hour
	linkLife    = 10 * time.Minute
	cookieName  = "magpie_session"
	csrfHeader  = "X-Magpie-CSRF"
	// homeThread is the web chat that gets the messages about work that was started outside any chat.
	homeThread = "main"
)

var errSignIn = feature.Fail(http.StatusUnauthorized, "you are not signed in", "send Authorization: Bearer with console.token, or get a link by sending the bot /web")

// digest returns the record name for a cookie or a code. It is keyed by the token, so a new token ends every session and link.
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

// check compares a guess with the named secret, and limits the rate of wrong guesses.
func (c *Console) check(r *http.Request, name, secret, guess string) error {
	verdict := c.compare(name, secret, guess)
	if verdict == nil && len(secret) >= unguessable {
		return nil // so others at the same address, as behind a proxy, cannot lock this caller out
	}
	return c.guesses.count(r, name, verdict)
}

// compare checks a guess in constant time.
func (c *Console) compare(name, secret, guess string) error {
	if guess == "" || !hmac.Equal([]byte(c.digest(secret)), []byte(c.digest(guess))) {
		return feature.Fail(http.StatusUnauthorized, "that is not the "+name, "copy it from the configuration, under console")
	}
	return nil
}

// identify authenticates a request by its token or cookie, and returns the caller's current rights.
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

// language returns the tag of the browser's preferred language.
func language(r *http.Request) string {
	first, _, _ := strings.Cut(r.Header.Get("Accept-Language"), ",")
	tag, _, _ := strings.Cut(first, ";")
	return tag
}

// guardBrowsers refuses cross-site requests and unknown host names. Requests with a Bearer token
// are exempt: no browser adds one by itself, and their cookie is ignored.
func (c *Console) guardBrowsers(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	_ = origins.AddTrustedOrigin(c.URL) // fails only if the URL is empty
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

// knowsHost reports whether a Host header is one of ours. Any other name could be used for DNS rebinding.
func (c *Console) knowsHost(host string) bool {
	name := func(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }
	_, public, _ := strings.Cut(c.URL, "://")
	host = name(host)
	return net.ParseIP(host) != nil || host == "localhost" || host == name(public) || host == name(c.Listen)
}

const (
	// A network gets freeGuesses wrong guesses at a secret, and then one more per guessEvery.
	freeGuesses = 10
	guessEvery  = 10 * time.Second
	// maxGuessers bounds the table of networks. When it is full, new networks share one allowance.
	maxGuessers = 4096
	// unguessable is the length from which a secret cannot be found by guessing at any rate.
	unguessable = 32
)

// guesses limits the wrong guesses at each secret. The zero value is ready.
type guesses struct {
	mu    sync.Mutex
	spent map[guesser]*rate.Limiter
}

type guesser struct {
	network netip.Prefix
	secret  string // the secret's name
}

// count passes on verdict, the result of a guess, and counts a 401 as a wrong guess.
// Once the allowance is used up it refuses even a right guess, since guessing could otherwise go on.
func (g *guesses) count(r *http.Request, secret string, verdict error) error {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // all peers without an IP address share one allowance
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

// makeRoom reports whether the table has room for another network. If it is full, it first drops those whose allowance has refilled.
func (g *guesses) makeRoom() bool {
	if len(g.spent) >= maxGuessers {
		maps.DeleteFunc(g.spent, func(_ guesser, left *rate.Limiter) bool { return left.Tokens() >= freeGuesses })
	}
	return len(g.spent) < maxGuessers
}
