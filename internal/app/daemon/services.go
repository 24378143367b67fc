package daemon

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"

	"magpie/agent/budget"
	"magpie/agent/model"
	"magpie/agent/tools/web"
	"magpie/store"
)

// searchTokens is what one paid search counts as.
const searchTokens = 1000

// The list prices in US dollars: of a million characters, of a minute, and of a search.
var (
	speechPrices        = map[string]float64{"tts-1": 15, "tts-1-hd": 30}
	transcriptionPrices = map[string]float64{"whisper-1": 0.006, "gpt-4o-transcribe": 0.006, "gpt-4o-mini-transcribe": 0.003}
	searchPrices        = map[string]float64{"brave": 0.005, "tavily": 0.008}
)

// service is an agent.Service that is neither a chat model nor one for embeddings.
type service struct {
	name  string
	price model.Price
}

func (s service) Name() string       { return s.name }
func (s service) Price() model.Price { return s.price }

func micros(dollars float64) int64 { return int64(math.Ceil(dollars * 1e6)) }

// newMeter returns the meter with the configured limits, and what it must know of the models' prices.
func (w *wiring) newMeter(owners func(context.Context) ([]store.Origin, error)) *budget.Meter {
	cfg, limits := w.cfg, w.cfg.Budget
	meter := &budget.Meter{Store: w.store, Zone: cfg.Zone(), Owners: owners, Log: w.log,
		Member: store.Limit{Tokens: int64(limits.MemberTokensPerDay), Micros: micros(limits.MemberCostPerDay)},
		Shared: store.Limit{Tokens: int64(limits.SharedTokensPerDay)},
		Daemon: store.Limit{Tokens: int64(limits.TokensPerDay), Micros: micros(limits.CostPerDay)}}
	models := cfg.Models
	if embedding := cfg.Memory.Embedding; embedding.On() {
		models = append(slices.Clone(models), embedding.AsModel())
	}
	for _, m := range models {
		if name := cmp.Or(m.Name, m.Model); m.Priced() {
			meter.Priced = append(meter.Priced, name)
		} else {
			meter.Unpriced = name
		}
	}
	return meter
}

// service prices a unit that counts as so many tokens: as configured, or else as listed.
// Under a limit in money, one that is not listed is taken to cost as much as the dearest that is.
func (w *wiring) service(name string, configured *float64, list map[string]float64, tokens float64) service {
	price, known := list[name]
	if configured != nil {
		price, known = *configured, true
	} else if !known && w.cfg.Budget.CountsMoney() {
		for _, listed := range list {
			price = max(price, listed)
		}
	}
	if meter := w.agent.Meter; known {
		meter.Priced = append(meter.Priced, name)
	} else if price == 0 {
		meter.Unpriced = name
	}
	return service{name, model.Price{Input: price * 1e6 / tokens}}
}

func (w *wiring) wireVoice() {
	assistant := w.agent
	if ear := w.cfg.Voice.Transcription; ear.On() {
		client, paid := ear.Client(), w.service(ear.Model, ear.KnownPrice(ear.Price), transcriptionPrices, 60*model.TokensPerSecond)
		assistant.Transcribe = func(ctx context.Context, name string, audio io.Reader) (text string, err error) {
			err = assistant.Charge(ctx, paid, func(ctx context.Context) (err error) {
				text, err = client.Transcribe(ctx, name, audio)
				return err
			})
			return text, err
		}
	}
	if mouth := w.cfg.Voice.Speech; mouth.On() {
		client, paid := mouth.Client(), w.service(mouth.Model, mouth.KnownPrice(mouth.Price), speechPrices, 1e6)
		w.router.Speak = func(ctx context.Context, text, format string) (audio []byte, err error) {
			err = assistant.Charge(ctx, paid, func(ctx context.Context) (err error) {
				audio, err = client.Speak(ctx, text, mouth.Voice, format)
				return err
			})
			return audio, err
		}
	}
}

// searchMeters charges the providers that take a key or have a price.
func (w *wiring) searchMeters() map[web.Provider]web.Meter {
	meters, assistant := map[web.Provider]web.Meter{}, w.agent
	for _, c := range w.cfg.Web.Search {
		if c.APIKey == "" && c.Price == nil {
			continue
		}
		paid := w.service(c.Provider, c.Price, searchPrices, searchTokens)
		meters[c.Service()] = func(ctx context.Context, search func() (billed bool)) error {
			return assistant.Charge(ctx, paid, func(ctx context.Context) error {
				return model.Metered(ctx, model.Quote{Prompt: searchTokens}, func(int) model.Bill { return model.Bill{Free: !search()} })
			})
		}
	}
	return meters
}
