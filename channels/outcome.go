package channels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/channels/render"
	"magpie/store"
)

const (
	// retryFor is how long a part may keep failing, and holdFor how long a message may wait for its chat.
	retryFor = 24 * time.Hour
	holdFor  = 30 * 24 * time.Hour
	// A held message is also tried this often, since some quotas reset even if the chat stays silent.
	holdRetry = time.Hour
	// minSplit is the length below which a text is not split further.
	minSplit = 200
)

// outcomeOf decides what to do after an attempt at a message's next part.
func (c *channel) outcomeOf(ctx context.Context, msg store.Outgoing, part Part, err error) store.Outcome {
	if err == nil {
		return c.advance(msg, part)
	}
	failure, now := Classify(err), time.Now()
	msg.Held = failure.Kind == Held
	switch failure.Kind {
	case Held:
		if now.Sub(msg.Created) < holdFor {
			msg.NotBefore = now.Add(cmp.Or(failure.After, holdRetry))
			msg.FailingSince = time.Time{}
			return store.Outcome{Message: msg, Effects: c.forward(ctx, msg.To)}
		}
	case Unauthorized:
		c.hourly.Do(func() { c.log.Warn("sending is paused", "error", err) })
		c.pace.pause(time.Minute)
		msg.FailingSince = time.Time{}
		return store.Outcome{Message: msg}
	case TooLong:
		if plain := msg.Parts[0].Plain; render.Length(plain) > minSplit {
			smaller := render.Literal(plain, c.limits.Dialect, render.Length(plain)*2/3)
			msg.Parts = slices.Concat(smaller, msg.Parts[1:])
			return store.Outcome{Message: msg}
		}
	case Transient, Throttled, Moved:
		if outcome, again := c.retry(ctx, msg, part, failure); again {
			return outcome
		}
	}
	outcome := c.advance(msg, part)
	effects, keptFile := c.giveUp(ctx, msg, failure)
	if outcome.Add(effects); keptFile {
		outcome.Message.File = nil
	}
	return outcome
}

// retry schedules the next attempt after a temporary failure, or reports that it is time to give up.
func (c *channel) retry(ctx context.Context, msg store.Outgoing, part Part, failure *Failure) (outcome store.Outcome, again bool) {
	switch failure.Kind {
	case Throttled:
		c.pace.pause(failure.After)
	case Moved:
		_ = c.Moved(ctx, part.To.Chat, failure.MovedTo) // if this fails, the next attempt gets the same error
	}
	now := time.Now()
	msg.Tries++
	if msg.FailingSince.IsZero() {
		msg.FailingSince = now
		c.log.Warn("a send failed and will be tried again", "to", msg.To.Key(), "error", failure)
	}
	if c.wasOffline(msg) {
		msg.FailingSince = now
	}
	sendsFile := msg.File != nil && part.First
	if sendsFile && failure.Kind == Transient && msg.Tries >= fileTries {
		if msg.Passed {
			return outcome, false // texts get through, so the fault is the file's
		}
		if c.blocksTexts(ctx, msg) {
			msg.Passed, msg.Tries = true, 0
			return store.Outcome{Message: msg, Requeue: true, Effects: useSerial(msg, part)}, true
		}
	}
	msg.NotBefore = now.Add(max(retryBackoff.Delay(msg.Tries), failure.After))
	// Without the limit on age, a chat that always fails would collect messages faster than they are given up.
	return store.Outcome{Message: msg}, now.Sub(msg.FailingSince) < retryFor && now.Sub(msg.Created) < holdFor
}

// wasOffline reports whether time spent failing should not count against a message: the platform is disconnected,
// or the attempt is long overdue because the daemon was off or the clock has jumped.
func (c *channel) wasOffline(msg store.Outgoing) bool {
	if health := c.health.Load(); health != nil && health.State != Up {
		return true
	}
	return !msg.NotBefore.IsZero() && time.Since(msg.NotBefore) > store.FarOff
}

// advance moves a message past its next part.
func (c *channel) advance(msg store.Outgoing, part Part) store.Outcome {
	msg.Parts, msg.Done = msg.Parts[1:], msg.Done+1
	msg.Tries = 0
	msg.FailingSince = time.Time{}
	msg.NotBefore = time.Time{}
	msg.Held = false
	return store.Outcome{Message: msg, Finished: len(msg.Parts) == 0, Effects: useSerial(msg, part)}
}

// useSerial records a part's serial as used, if it has one.
func useSerial(msg store.Outgoing, part Part) (effects store.Effects) {
	if part.Serial != 0 {
		effects.Records = []store.Record{serials.Put("", msg.To.Key(), part.Serial).For(replyStateTTL)}
	}
	return effects
}

const (
	// answerPoll is how often a held message checks whether the turn that it waits for has ended without an answer.
	answerPoll = 10 * time.Second
	// fileTries is how many times a file may fail before later texts overtake it. After as many more, it is given up.
	fileTries = 3
)

// release prepares a held message for another try. An incoming message allows only a few replies, and its own
// answer needs one. So held messages are sent after that answer, merged into as few parts as possible.
func (c *channel) release(ctx context.Context, msg store.Outgoing) store.Outcome {
	commands, commandsErr := c.Store.Session(ctx, msg.To.Commands()) // read first: a turn adds its answer to the outbox as it ends
	queue, queueErr := c.Store.Outbox(ctx, msg.To)
	session, sessionErr := c.Store.Session(ctx, msg.To.Session())
	if commandsErr != nil || queueErr != nil || sessionErr != nil || len(queue) == 0 { // then it is sent without merging
		msg.Held = false
		return store.Outcome{Message: msg}
	}
	isAnswer := func(l store.Outgoing) bool { return c.limits.LimitedReplies && l.ReplyTo != "" && !l.Held }
	outcome := store.Outcome{Message: msg, Effects: c.forward(ctx, msg.To)}
	for _, next := range queue[1:] {
		if !mergeable(msg) || !mergeable(next) || isAnswer(next) {
			break
		}
		outcome.Message.Parts = c.merge(outcome.Message.Parts, c.parts(next))
		outcome.Absorbed = append(outcome.Absorbed, next.Seq)
	}
	switch {
	case slices.ContainsFunc(queue, isAnswer):
		outcome.Requeue = true
	case c.limits.LimitedReplies && (session.Busy || commands.Busy):
		outcome.Message.NotBefore = time.Now().Add(answerPoll)
	default:
		outcome.Message.Held = false
	}
	return outcome
}

func mergeable(msg store.Outgoing) bool {
	return msg.File == nil && len(msg.Buttons) == 0 && msg.Preview == nil
}

// merge appends parts, joining them where they fit in one message.
// It drops a duplicate, such as a reminder that has fired again.
func (c *channel) merge(parts, more []store.Part) []store.Part {
	const gap = "\n\n"
	parts = slices.Clone(parts)
	for _, part := range more {
		contains := func(p store.Part) bool { return strings.Contains(gap+p.Markup+gap, gap+part.Markup+gap) }
		if len(more) == 1 && slices.ContainsFunc(parts, contains) {
			continue
		}
		if n := len(parts) - 1; n >= 0 {
			joined := store.Part{Markup: parts[n].Markup + gap + part.Markup, Plain: parts[n].Plain + gap + part.Plain}
			if max(render.Length(joined.Markup), render.Length(joined.Plain)) <= c.limits.MaxText {
				parts[n] = joined
				continue
			}
		}
		parts = append(parts, part)
	}
	return parts
}

// forwarded holds, by address, the creation time of the newest message that forward has copied.
const forwarded = store.Kind[time.Time]("forwarded")

// forward copies held messages that are meant for one person to their private chats on other channels.
// If the store fails, it copies nothing until the next attempt.
func (c *channel) forward(ctx context.Context, to store.Address) (effects store.Effects) {
	queue, queueErr := c.Store.Outbox(ctx, to)
	since, _, err := forwarded.Get(ctx, c.Store, "", to.Key())
	if queueErr != nil || err != nil {
		return effects
	}
	newest := since
	for _, msg := range queue {
		if msg.For == "" || !msg.Created.After(since) {
			continue
		}
		accounts, err := c.host.Accounts(ctx, msg.For)
		if err != nil {
			return store.Effects{}
		}
		for _, account := range accounts {
			if account.Address.Channel != c.name {
				copied := account.Reply(msg.Text)
				copied.Markdown = msg.Markdown
				effects.Outbox = append(effects.Outbox, copied)
			}
		}
		if msg.Created.After(newest) {
			newest = msg.Created
			effects.Records = []store.Record{forwarded.Put("", to.Key(), newest).For(holdFor)}
		}
	}
	return effects
}

// blocksTexts reports whether a text waits behind a message.
func (c *channel) blocksTexts(ctx context.Context, msg store.Outgoing) bool {
	queue, _ := c.Store.Outbox(ctx, msg.To)
	return slices.ContainsFunc(queue, func(l store.Outgoing) bool { return l.File == nil })
}

// Undelivered is a chat's record of the parts that could not be delivered.
type Undelivered struct {
	To    store.Address     `json:"to"`
	Parts []UndeliveredPart `json:"parts"` // oldest first
	// Dropped counts the parts before those, for which there was no room.
	Dropped int `json:"dropped,omitempty"`
	// Announced is how many of the dropped parts the owners have been told of.
	Announced int       `json:"announced,omitempty"`
	Told      time.Time `json:"told"` // when the owners were last told
}

// UndeliveredPart is a part that was given up.
type UndeliveredPart struct {
	At    time.Time `json:"at"`
	Text  string    `json:"text,omitempty"`
	File  string    `json:"file,omitempty"`
	Cause string    `json:"cause"`
	// Kept is the copy of File, for sending it again.
	Kept *store.File `json:"kept,omitempty"`
}

// UndeliveredByChat holds an Undelivered by address key, for holdFor after its last failure.
const UndeliveredByChat = store.Kind[Undelivered]("undelivered")

// keptFiles lists the spooled files that belong to an Undelivered. Each record is named after its file and holds
// the address key, so that the file can be deleted whether the Undelivered is erased, trimmed or expires.
const keptFiles = store.Kind[string]("undelivered-file")

// The limits of one chat's record. Beyond them the oldest parts are dropped, and the owners are told.
const (
	maxDeadParts = 1000
	maxDeadText  = 1 << 20
	maxDeadFiles = 500 << 20
)

func (u *Undelivered) add(part UndeliveredPart) {
	u.Parts = append(u.Parts, part)
	var kept, text int
	var files int64
	for _, part := range slices.Backward(u.Parts) {
		if text += len(part.Text); part.Kept != nil {
			files += part.Kept.Size
		}
		if kept > 0 && (kept == maxDeadParts || text > maxDeadText || files > maxDeadFiles) {
			break
		}
		kept++
	}
	u.Dropped += len(u.Parts) - kept
	u.Parts = u.Parts[len(u.Parts)-kept:]
}

// Shown returns the parts for a listing. If any were dropped, a first entry says how many.
func (u Undelivered) Shown() (parts []UndeliveredPart) {
	if u.Dropped > 0 {
		parts = append(parts, UndeliveredPart{At: u.Parts[0].At, Cause: fmt.Sprintf("%d earlier messages are not kept, as there were too many", u.Dropped)})
	}
	for _, part := range u.Parts {
		part.Kept = nil
		parts = append(parts, part)
	}
	return parts
}

// Resend returns the writes that queue the parts again, with their files. The caller deletes the record in the same commit.
func (u Undelivered) Resend() (effects store.Effects) {
	for _, part := range u.Parts {
		if part.Kept != nil {
			effects.Records = append(effects.Records, keptFiles.Delete("", part.Kept.Copy))
		}
		if part.Text != "" || part.Kept != nil {
			effects.Outbox = append(effects.Outbox, store.Outgoing{To: u.To, Text: part.Text, File: part.Kept})
		}
	}
	return effects
}

// SweepUndelivered deletes the files of undelivered parts that have been deleted or have expired.
func (h *Hub) SweepUndelivered(ctx context.Context) error {
	files, err := h.Store.Records(ctx, string(keptFiles), "")
	if err != nil {
		return err
	}
	for _, file := range files {
		chat, err := keptFiles.Decode(file)
		record, _, getErr := UndeliveredByChat.Get(ctx, h.Store, "", chat)
		if err := errors.Join(err, getErr); err != nil {
			return err
		}
		if slices.ContainsFunc(record.Parts, func(part UndeliveredPart) bool { return part.Kept != nil && part.Kept.Copy == file.Name }) {
			continue
		}
		// A conflict means that the file is being sent again.
		switch err := h.Store.Apply(ctx, store.Effects{Records: []store.Record{keptFiles.Delete("", file.Name).If(file.Version)}}); {
		case err == nil:
			_ = h.Spool.Remove(file.Name) // if this fails, Sweep removes it later
		case !errors.Is(err, store.ErrConflict):
			return err
		}
	}
	return nil
}

// giveUp records a part as undelivered, tells the chat if possible, and tells the owners at most once a day.
// It reports whether the record now owns the message's file.
func (c *channel) giveUp(ctx context.Context, msg store.Outgoing, failure *Failure) (effects store.Effects, keptFile bool) {
	dead := UndeliveredPart{At: time.Now(), Text: msg.Parts[0].Plain, Cause: c.Secrets.Hide(failure.Error())}
	if msg.File != nil && msg.Done == 0 {
		dead.File, dead.Kept = msg.File.Name, msg.File
	}
	c.log.Error("a message could not be delivered", "to", msg.To.Key(), "error", failure)
	if msg.Notice {
		return effects, false
	}
	notify := func(notice store.Outgoing) {
		notice.Notice = true
		effects.Outbox = append(effects.Outbox, notice)
	}
	chat := store.Origin{Address: msg.To, Message: msg.ReplyTo, Lang: msg.Lang}
	switch {
	case dead.File != "" && msg.File.Instead != "" && failure.Kind != Refused:
		instead := chat.Reply(msg.File.Instead)
		instead.Markdown = true
		return store.Effects{Outbox: []store.Outgoing{instead}}, false
	case failure.Kind == TooLarge:
		notify(chat.Say("%s is too large to send here. Ask for a smaller or split version.", dead.File))
	case failure.Kind != Refused && failure.Kind != Held:
		notify(chat.Say("A message of mine could not be delivered: %s", dead.Cause))
	}

	// Without the old record or the owners the failure is still logged and recorded, so these errors are ignored.
	record, _, _ := UndeliveredByChat.Get(ctx, c.Store, "", msg.To.Key())
	record.To = msg.To
	record.add(dead)
	daily := time.Since(record.Told) >= 24*time.Hour
	dropped := record.Dropped > record.Announced && (daily || record.Announced == 0)
	if owners, err := c.host.Owners(ctx); err == nil && (daily || dropped) {
		record.Told, record.Announced = dead.At, record.Dropped
		for _, owner := range owners {
			switch {
			case owner.Address.ID() == msg.To.ID():
			case dropped:
				notify(owner.Say("So many messages to %s could not be delivered that the oldest are no longer kept. Dropped so far: %d", msg.To.Key(), record.Dropped))
			default:
				notify(owner.Say("A message to %s could not be delivered: %s", msg.To.Key(), dead.Cause))
			}
		}
	}
	effects.Records = []store.Record{UndeliveredByChat.Put("", msg.To.Key(), record).For(holdFor)}
	if dead.Kept != nil {
		effects.Records = append(effects.Records, keptFiles.Put("", dead.Kept.Copy, msg.To.Key()))
	}
	return effects, dead.Kept != nil
}
