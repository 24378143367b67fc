package console

import (
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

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

// tryFreely is try for a secret that cannot be guessed. A right guess always passes, so that nobody who shares its address, as behind a proxy, can shut it out.
func (g *guesses) tryFreely(r *http.Request, secret string, guess func() error) error {
	err := guess()
	if err == nil {
		return nil
	}
	return g.try(r, secret, func() error { return err })
}

// try makes a guess, which is wrong if its failure is a 401. Once the allowance is spent even a right one is refused, or guessing could go on.
func (g *guesses) try(r *http.Request, secret string, guess func() error) error {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // peers without one count as one
	address := peer.Addr().Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64))

	g.mu.Lock()
	defer g.mu.Unlock()
	who := guesser{network, secret}
	if len(g.spent) >= maxGuessers && g.spent[who] == nil {
		if maps.DeleteFunc(g.spent, func(_ guesser, left *rate.Limiter) bool { return left.Tokens() >= freeGuesses }); len(g.spent) >= maxGuessers {
			who.network = netip.Prefix{}
		}
	}
	left := g.spent[who]
	if left != nil && left.Tokens() < 1 {
		return &failure{http.StatusTooManyRequests, "there were too many wrong attempts from this address", "wait a minute"}
	}
	err := guess()
	if failed, ok := errors.AsType[*failure](err); ok && failed.status == http.StatusUnauthorized {
		if g.spent == nil {
			g.spent = map[guesser]*rate.Limiter{}
		}
		if left == nil {
			left = rate.NewLimiter(rate.Every(guessEvery), freeGuesses)
			g.spent[who] = left
		}
		left.Allow()
	}
	return err
}
