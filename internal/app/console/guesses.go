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
		return &failure{http.StatusTooManyRequests, "there were too many wrong attempts from this address", "wait a minute"}
	}
	if failed, ok := errors.AsType[*failure](verdict); !ok || failed.status != http.StatusUnauthorized {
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
