package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/channels"
	"magpie/store"
	"magpie/store/bolt"
)

// Model asks for one word, and then checks the window, of which configured is the context_window or 0.
// It offers a tool, since a server that refuses tools fails every turn.
func Model(ctx context.Context, client *model.Client, configured int) Findings {
	began := time.Now()
	_, err := client.Complete(ctx, model.Request{
		Entries: []store.Entry{{Role: store.User, Text: "This is a connection test. Answer with the word OK."}},
		Tools:   []model.Tool{{Name: "wait", Doc: "Do nothing.", Schema: json.RawMessage(`{"type":"object","properties":{}}`)}},
	})
	found := answered(began, err)
	if refusal, ok := errors.AsType[*model.Error](err); ok && refusal.Kind == model.BadKey {
		return found
	} else if ok && refusal.Kind == model.BadCall {
		found = Found(Warn, "answered with a tool call that cannot be read", "turn on tool calling at the server, or choose a stronger model")
	}
	server, _ := client.Probe(ctx) // now that the request has had the model loaded; a server that is down has failed above
	return append(found, window(server, configured)...)
}

// window fails one that is too small, or that is configured larger than the server's.
func window(server model.Server, configured int) Findings {
	enlarge := fmt.Sprintf("in %s, set %s to 32768, or at least 8192, and restart it", server.Name, server.Setting)
	switch {
	case 0 < server.Window && server.Window < model.MinWindow:
		return Found(Fail, fmt.Sprintf("the server's context window of %d tokens is too small for Magpie's prompt and a conversation", server.Window), enlarge)
	case 0 < server.Window && server.Window < configured:
		return Found(Fail, fmt.Sprintf("context_window is %d, but the server's is %d tokens, so long requests are cut or refused", configured, server.Window),
			fmt.Sprintf("remove context_window, so that the server is asked; or in %s, set %s to %d", server.Name, server.Setting, configured))
	case 0 < configured && configured < model.MinWindow:
		return Found(Fail, fmt.Sprintf("a context_window of %d tokens is too small for Magpie's prompt and a conversation", configured),
			"remove context_window, or give the model at least 8192 tokens and set that")
	case server.Window > 0:
		return Found(OK, fmt.Sprintf("the server's context window is %d tokens", server.Window), "")
	}
	return nil
}

// Models lists a server's models. Not every server has a list, so it finds fault only with what no choice of a model can mend.
func Models(ctx context.Context, client *model.Client) ([]string, Findings) {
	began := time.Now()
	names, err := client.List(ctx)
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		unreachable := refusal.Kind.Transient() && refusal.Status == 0 && refusal.Kind != model.Garbled
		if unreachable || refusal.Kind == model.BadTLS || refusal.Kind == model.BadKey {
			return nil, answered(began, err)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name != Plain(name) }), nil
}

// Embedding asks for one vector.
func Embedding(ctx context.Context, client *model.Client) Findings {
	began := time.Now()
	_, _, err := client.Embed(ctx, []string{"OK"})
	return answered(began, err)
}

// Speech has one word read aloud.
func Speech(ctx context.Context, client *model.Client, voice string) Findings {
	began := time.Now()
	_, err := client.Speak(ctx, "OK", voice, "mp3")
	return answered(began, err)
}

// Transcription sends a second of silence.
func Transcription(ctx context.Context, client *model.Client) Findings {
	const header = "RIFF\x24\x7d\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data\x00\x7d\x00\x00" // mono, 16 kHz, 16 bits
	began := time.Now()
	_, err := client.Transcribe(ctx, "silence.wav", bytes.NewReader(append([]byte(header), make([]byte, 32000)...)))
	return answered(began, err)
}

func answered(began time.Time, err error) Findings {
	if err == nil {
		return Found(OK, fmt.Sprintf("answered in %.1f s", time.Since(began).Seconds()), "")
	}
	fix := "check the base URL and the network; where the provider is blocked, set the model's proxy or HTTPS_PROXY"
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		switch refusal.Kind {
		case model.BadKey:
			fix = "copy the whole API key from the provider's console"
		case model.NoCredit:
			fix = "top up the account at the provider"
		case model.NotFound:
			fix = "check the model's name, and the base URL, which often ends in /v1"
		case model.BadTLS:
			fix = "check whether the base URL should begin with http or https, and the server's certificate; SSL_CERT_FILE names a private authority's"
		case model.RateLimited, model.OverRate:
			fix = "wait a minute, or raise the account's rate limit at the provider"
		case model.Unavailable:
			fix = "try again later; if the server is your own, read its log"
		case model.Garbled:
			fix = "check the model's api and base URL"
		case model.Invalid, model.Overflow, model.Filtered:
			fix = "choose a model that can do this (for chat, one that takes tools), and check its api, max_tokens, temperature and extra"
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Found(Fail, fmt.Sprint("no answer within ", patience), fix)
	}
	return Found(Fail, strings.TrimPrefix(err.Error(), "model: "), fix)
}

// Channel grades what a channels.Checker has returned.
func Channel(checkup channels.Checkup, err error) Findings {
	if err != nil {
		if channels.Classify(err).Kind == channels.Unauthorized {
			return Found(Fail, err.Error(), "correct the credentials, or the bot's settings at the platform, as the message says")
		}
		return Found(Fail, err.Error(), "check the network and the channel's api_url; where the platform is blocked, set its proxy or HTTPS_PROXY")
	}
	found := Found(OK, checkup.Bot, "")
	for _, flaw := range checkup.Flaws {
		found = append(found, Found(Warn, flaw.Problem, flaw.Fix)...)
	}
	return found
}

// Connection grades a running daemon's connection to a channel.
func Connection(health channels.Health) Findings {
	switch health.State {
	case channels.Up:
		return Found(OK, "the daemon is connected", "")
	case channels.Down:
		return Found(Fail, "the daemon is not connected: "+health.Cause, "mend that, and restart the daemon to have it try at once")
	case channels.Standby:
		return Found(OK, "another daemon has the connection", "")
	}
	return Found(Warn, "the daemon is still connecting", "try again in a minute; a bridge or webhook must be able to reach the channel's listen")
}

// Store writes to the store and counts its work.
func Store(ctx context.Context, db store.Store) Findings {
	probe := store.Kind[bool]("doctor").Put("", "probe", true).For(time.Minute)
	backlog, err := db.Backlog(ctx)
	if err := errors.Join(err, db.Apply(ctx, store.Effects{Records: []store.Record{probe}})); err != nil {
		return BrokenStore(err)
	}
	return Found(OK, fmt.Sprintf("takes writes; turns: %d running, %d waiting; unsent messages: %d; tasks: %d",
		backlog.Running, backlog.Waiting, backlog.Letters, backlog.Jobs), "")
}

// BrokenStore is the finding for a store that cannot be opened or written.
func BrokenStore(err error) Findings {
	if damage, ok := errors.AsType[bolt.DamageError](err); ok {
		return Found(Fail, "is damaged: "+damage.What,
			"stop Magpie, and go back to its last daily snapshot with `magpie store rollback`, or to a backup with `magpie restore --force FILE`")
	}
	if errors.Is(err, bolt.ErrHeader) {
		return Found(Fail, err.Error(), "check the disk that holds data_dir")
	}
	return Found(Fail, err.Error(), "run this as the daemon's user, and check that the disk has room; if the store is damaged, restore a backup")
}
