package console

import (
	"errors"
	"time"

	"magpie/agent/budget"
	"magpie/channels"
	"magpie/store"
)

const (
	usageDays = 30
	maxRanked = 10
)

type overview struct {
	Days        []budget.Tally    `json:"days"`
	DailyTokens int64             `json:"daily_tokens,omitempty"`
	DailyMicros int64             `json:"daily_micros,omitempty"`
	Started     time.Time         `json:"started,omitzero"`
	Channels    []channels.Health `json:"channels,omitempty"`
	Backlog     *store.Backlog    `json:"backlog,omitempty"`
	People      []budget.Tally    `json:"people,omitempty"`
	Chats       []budget.Tally    `json:"chats,omitempty"`
	Tasks       []budget.Tally    `json:"tasks,omitempty"`
	Models      []budget.Tally    `json:"models,omitempty"`
}

func (c *call) overview() (any, error) {
	meter := c.Agent.Meter
	if c.viewer.role != operator {
		days, err := meter.Days(c.ctx, budget.Person+c.viewer.Person, usageDays)
		if c.Router.IsOwner(c.ctx, c.viewer.Origin) {
			return overview{Days: days}, err
		}
		own, limitErr := meter.Own(c.ctx, budget.Payer{Origin: c.viewer.Origin})
		return overview{Days: days, DailyTokens: own.Tokens, DailyMicros: own.Micros}, errors.Join(err, limitErr)
	}
	days, daysErr := meter.Days(c.ctx, budget.All, usageDays)
	total, limitErr := meter.Total(c.ctx)
	backlog, err := c.Store.Backlog(c.ctx)
	dearest := func(prefix store.ID) []budget.Tally {
		all, readErr := meter.Accounts(c.ctx, meter.Day(time.Now()), prefix)
		err = errors.Join(err, readErr)
		return all[:min(len(all), maxRanked)]
	}
	shown := overview{
		Days: days, DailyTokens: total.Tokens, DailyMicros: total.Micros,
		Started: c.Started, Channels: c.Router.Channels.Health(), Backlog: &backlog,
		People: dearest(budget.Person), Chats: dearest(budget.Chat), Tasks: dearest(budget.Job), Models: dearest(budget.Model),
	}
	return shown, errors.Join(daysErr, limitErr, err)
}
