package channels

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"magpie/store"
)

// burst is how many sends may follow one another at once. Platforms limit the lasting pace.
const burst = 3

// Typing marks are bounded whatever the pace: a crowd's would earn a 429, which holds up the answers too.
const (
	typingPerSecond = 10
	typingBurst     = 30
)

// pacer spaces an account's sends.
type pacer struct {
	limits  Limits
	account *rate.Limiter
	typing  *rate.Limiter

	mu      sync.Mutex
	chats   map[string]*rate.Limiter
	pruneAt int
	resume  time.Time
}

func newPacer(limits Limits) *pacer {
	return &pacer{
		limits:  limits,
		account: rate.NewLimiter(rate.Every(limits.AccountEvery), burst),
		typing:  rate.NewLimiter(typingPerSecond, typingBurst),
		chats:   map[string]*rate.Limiter{},
	}
}

// pause makes every send wait.
func (p *pacer) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.resume) {
		p.resume = until
	}
}

// wait returns when a chat may be sent to, or with false when ctx has ended.
func (p *pacer) wait(ctx context.Context, to store.Address) bool {
	for store.Sleep(ctx, p.paused()) && p.chat(to).Wait(ctx) == nil && p.account.Wait(ctx) == nil {
		if p.paused() <= 0 { // a pause may have begun while this send waited for its turn
			return true
		}
	}
	return false
}

// spare takes a turn for something that is not worth a wait, if one remains for the letter that may follow.
func (p *pacer) spare(to store.Address) bool {
	free := func(l *rate.Limiter) bool { return l.Limit() == rate.Inf || l.Tokens() >= 2 }
	chat := p.chat(to)
	return p.paused() <= 0 && free(chat) && free(p.account) && chat.Allow() && p.account.Allow()
}

// mayType takes a turn for a typing mark, if there is one.
func (p *pacer) mayType() bool { return p.paused() <= 0 && p.typing.Allow() }

func (p *pacer) paused() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.resume)
}

func (p *pacer) chat(to store.Address) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.chats) >= p.pruneAt {
		// A limiter that has filled up again is no different from a new one.
		maps.DeleteFunc(p.chats, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= burst })
		p.pruneAt = 2*len(p.chats) + 64
	}
	if p.chats[to.Chat] == nil {
		every := p.limits.PrivateEvery
		if to.Group {
			every = p.limits.GroupEvery
		}
		p.chats[to.Chat] = rate.NewLimiter(rate.Every(every), burst)
	}
	return p.chats[to.Chat]
}
