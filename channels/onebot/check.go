package onebot

import (
	"context"

	"magpie/channels"
)

// Check implements channels.Checker. A bridge can be asked only over a connection of one's own,
// so for an account that a daemon has connected, go by that connection instead.
func (a *Adapter) Check(ctx context.Context) (channels.Checkup, error) {
	checkup := channels.Checkup{Bot: "the bridge takes the token", Reach: "add the bridge's QQ account as a friend"}
	if a.cfg.Listen != "" {
		checkup.Bot = "untested until the bridge dials a running daemon"
		return checkup, nil
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	greeted := &greeting{hangUp: hangUp}
	if err := a.connect(ctx, greeted); !greeted.done {
		return channels.Checkup{}, err
	}
	return checkup, nil
}

// greeting is a Sink for connect alone, which calls nothing but Connected.
type greeting struct {
	channels.Sink
	hangUp func()
	done   bool
}

func (g *greeting) Connected() {
	g.done = true
	g.hangUp()
}
