package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	sendRoute = "/send"
	// maxSendText, in bytes, is already dozens of messages on any platform.
	maxSendText = 64 << 10
	maxSendKey  = 200
)

// sendKeys holds, by chat and key, that a message was queued.
const sendKeys = store.Kind[bool]("send.key")

// parcel is what `send` asks for. In a request, the file's content follows it.
type parcel struct {
	To       store.Address `json:"to"`
	Text     string        `json:"text"`
	Markdown bool          `json:"markdown"`
	File     store.File    `json:"file"`
	Key      string        `json:"key"`
}

func sendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "send --to CHANNEL:ID [TEXT | -]",
		Short: "Put a message or a file into a chat's outbox",
		Long: "Put a message or a file into a chat's outbox, and note it in that chat's history. - reads the text from standard input. " +
			"A running daemon delivers it at once, and otherwise the next one does.",
		Example: `  magpie send --to telegram:1001 "The backup is done"
  df -h | magpie send --to discord:4200 --group --key "disk-$(date +%F)" -
  magpie send --to telegram:1001 --file report.pdf "This week's report"`,
	}
	var p parcel
	flags := command.Flags()
	to := flags.String("to", "", "the person or group, as `CHANNEL:ID`; /whoami shows it")
	flags.BoolVar(&p.To.Group, "group", false, "the chat is a group; needed only if the bot has not talked there")
	flags.StringVar(&p.To.Thread, "thread", "", "the `ID` of a topic or thread in the chat")
	path := flags.String("file", "", "send a `FILE`, with the text as its caption; - is standard input")
	flags.BoolVar(&p.Markdown, "markdown", false, "render the text as Markdown")
	flags.StringVar(&p.Key, "key", "", "send nothing if this `KEY` was used for the chat in the last 7 days")
	_ = command.RegisterFlagCompletionFunc("to", completeChannel) // the flag exists
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) (err error) {
		chat, thread, _ := strings.Cut(*to, "/")
		p.To.Channel, p.To.Chat = store.ID(chat).Split()
		p.To.Thread, p.Text = cmp.Or(p.To.Thread, thread), strings.Join(flags.Args(), " ")
		if p.To.Channel == "" || p.To.Chat == "" || strings.ContainsAny(p.To.Key(), " \t\r\n") {
			return fmt.Errorf("--to must name a person or a group as /whoami shows it, such as telegram:1001, not %q", *to)
		}
		if p.Text == "-" {
			if *path == "-" {
				return errors.New("standard input can be the text or the file, not both")
			}
			text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxSendText+1))
			if p.Text = string(text); err != nil {
				return err
			}
		}
		var file terminal.File
		if *path != "" {
			if file, err = readFile(cmd, *path); err != nil {
				return err
			}
		}
		p.File = store.File{Name: file.Name, Size: int64(len(file.Content))}
		if err := p.check(); err != nil {
			return err
		}
		p.Text = strings.TrimRight(p.Text, "\r\n")
		head, _ := json.Marshal(p) // of plain fields
		defer showWork(cmd, "Queueing")()
		return relay(cmd, cfg, http.MethodPost, sendRoute, io.MultiReader(bytes.NewReader(head), bytes.NewReader(file.Content)))
	})
	return command
}

func (p parcel) check() error {
	switch {
	case strings.TrimSpace(p.Text) == "" && p.File.Size == 0:
		return errors.New("the message is empty; give a text, - for standard input, or --file")
	case len(p.Text) > maxSendText:
		return fmt.Errorf("the text is over %d KB; send it with --file", maxSendText>>10)
	case !utf8.ValidString(p.Text):
		return errors.New("the text is not UTF-8; send it with --file")
	case len(p.Key) > maxSendKey:
		return fmt.Errorf("--key may have at most %d bytes", maxSendKey)
	}
	return nil
}

func (w *wiring) serveSend(out http.ResponseWriter, r *http.Request) {
	var p parcel
	head := json.NewDecoder(r.Body)
	err := head.Decode(&p)
	if err == nil {
		err = w.queue(r.Context(), p, io.MultiReader(head.Buffered(), r.Body))
	}
	_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the answer
	switch {
	case errors.Is(err, store.ErrConflict):
		fmt.Fprintf(out, "Not queued again for %s: that key was used.\n", p.To.Key())
	case err != nil:
		http.Error(out, err.Error(), http.StatusUnprocessableEntity)
	case p.To.Channel != terminal.Name && !w.cfg.Channels[p.To.Channel].on():
		fmt.Fprintf(out, "Queued for %s. It waits for a daemon that has the channel's credentials.\n", p.To.Key())
	default:
		fmt.Fprintf(out, "Queued for %s.\n", p.To.Key())
	}
}

// queue writes the letter, its note and its key at once. It fails with ErrConflict if the key was used.
func (w *wiring) queue(ctx context.Context, p parcel, content io.Reader) error {
	// A channel that is off here is accepted, as a script often lacks the credentials that the service has.
	if known := slices.Sorted(maps.Keys(w.cfg.Channels)); !slices.Contains(known, p.To.Channel) && p.To.Key() != string(terminal.Operator) {
		return fmt.Errorf("%s is on no channel of the configuration; it has: %s", p.To.Key(), strings.Join(append(known, string(terminal.Operator)), ", "))
	}
	if limit := w.hub.Limits(p.To.Channel).MaxUpload; p.File.Size > limit {
		return fmt.Errorf("%s has %s, and %s takes at most %s", p.File.Name, workspace.Size(p.File.Size), p.To.Channel, workspace.Size(limit))
	}
	origin, err := w.recognise(ctx, p.To)
	if err != nil {
		return err
	}
	letter, note := origin.Reply(w.secrets.Hide(p.Text)), w.secrets.Hide(p.Text)
	if letter.Markdown = p.Markdown; p.File.Size > 0 {
		if p.File.Copy, err = w.hub.Spool.Add(content); err != nil {
			return err
		}
		letter.File, note = &p.File, strings.TrimSpace(fmt.Sprintf("[The file %q]\n%s", p.File.Name, note))
	}
	effects := store.Effects{Outbox: []store.Letter{letter}, Inbox: []store.Input{origin.Note(note)}}
	if p.Key != "" {
		effects.Records = []store.Record{sendKeys.Put(store.ID(p.To.Key()), p.Key, true).If(0).For(store.KeepArrivals)}
	}
	if err = w.store.Apply(ctx, effects); errors.Is(err, store.ErrConflict) && letter.File != nil {
		_ = w.hub.Spool.Remove(p.File.Copy) // the sweep takes what this leaves
	}
	return err
}

// recognise completes an address from what the store holds of its chat. The origin is its person's, or nobody's in a group.
func (w *wiring) recognise(ctx context.Context, to store.Address) (store.Origin, error) {
	chat := store.SessionID(to.ID())
	threads, threadsErr := w.store.Sessions(ctx, string(chat)+"/", "", 10)
	jobs, err := w.store.Jobs(ctx, to.ID())
	err = errors.Join(err, threadsErr)
	learn := func(from store.Address) {
		if from.ID() == to.ID() {
			to.Group, to.Route = to.Group || from.Group, cmp.Or(to.Route, from.Route)
		}
	}
	for _, job := range jobs {
		learn(job.Origin.Address)
	}
	for _, id := range append(threads, chat) {
		inbox, inboxErr := w.store.Inbox(ctx, id)
		for _, input := range inbox {
			learn(input.Origin.Address)
		}
		conversations, listErr := w.store.Conversations(ctx, id)
		if err = errors.Join(err, inboxErr, listErr); len(conversations) > 0 {
			// In a private chat only the person speaks, under the chat's own id.
			entries, _, readErr := w.store.Transcript(ctx, id, conversations[0].Number, math.MaxInt32, 200)
			to.Group = to.Group || slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Account != "" && e.Account != to.ID() })
			err = errors.Join(err, readErr)
		}
	}
	if to.Group || err != nil {
		return store.Origin{Address: to}, err
	}
	accounts, err := w.router.Accounts(ctx, to.ID())
	if err != nil {
		return store.Origin{}, err
	}
	origin := accounts[slices.IndexFunc(accounts, func(o store.Origin) bool { return o.Account == to.ID() })]
	learn(origin.Address)
	origin.Address = to
	return origin, nil
}
