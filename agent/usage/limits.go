package usage

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/agent/budget"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// showLimits lists the limits for an owner. A member is shown their own usage instead.
func (m commands) showLimits(ctx context.Context, call *feature.Call, args string) error {
	lang := call.Origin.Lang
	switch {
	case !call.Owner:
		return m.usage(ctx, call, "")
	case args != "":
		call.Reply(howToChange(lang))
		return nil
	case call.Origin.Address.Group:
		return errNotPrivate
	}
	limits, err := m.Limits(ctx)
	if err != nil {
		return err
	}
	var lines []string
	for _, limit := range limits {
		line := limit.Name + ": " + budget.DescribeLimit(lang, limit.Today)
		if limit.Usual != limit.Today {
			line = lang.F("%s today, then %s", line, budget.DescribeLimit(lang, limit.Usual))
		}
		if limit.Today.Account != "" {
			balance, err := m.Balance(ctx, m.Day(time.Now()), limit.Today)
			if err != nil {
				return err
			}
			line = lang.F("%s; used: %s", line, balance.Used(lang))
		}
		lines = append(lines, line)
	}
	call.Reply(append(lines, "", howToChange(lang))...)
	return nil
}

func (m commands) setLimit(ctx context.Context, call *feature.Call, args string) error {
	name, to, always, ok := parseChange(strings.Fields(args))
	switch {
	case !ok:
		call.Reply(howToChange(call.Origin.Lang))
		return nil
	case to.Micros != nil && *to.Micros > 0 && m.Unpriced != "":
		return i18n.Errorf("A limit in money needs a price for %s. Set that in the configuration, or give a number of tokens.", m.Unpriced)
	}
	write, limit, err := m.ChangeLimit(ctx, name, to, always)
	if err != nil {
		return err
	}
	call.Records = append(call.Records, write)
	if now := budget.DescribeLimit(call.Origin.Lang, limit); always || to == (budget.Change{}) {
		call.Say("The daily limit for %s is now: %s.", name, now)
	} else {
		call.Say("For today, the limit for %s is: %s. To keep it, add the word always.", name, now)
	}
	if !strings.Contains(name, ":") || to == (budget.Change{}) {
		return nil
	}
	// The limit is set all the same, as it may be for someone who has yet to write.
	days, err := m.Days(ctx, budget.Person+store.ID(name), 30)
	if !slices.ContainsFunc(days, func(day budget.Tally) bool { return day.Requests > 0 }) {
		call.Outbox[len(call.Outbox)-1].Text += "\n" + call.Origin.Lang.F(
			"But %s has no usage in the last 30 days, so the id may be wrong. If it is, send /budget %s reset, and take the id from /usage all or from their /whoami.", name, name)
	}
	return err
}

func howToChange(lang i18n.Lang) string {
	return lang.F("To change a limit for today, send /budget shared 8m or /budget total $10. Add always to keep it. The limits are shared (all but owners' own messages), total, member (each member), or a person's id from /usage all. In place of an amount, off lifts the limit and reset returns to the configuration.")
}

// parseChange reads NAME AMOUNT, and perhaps today or always.
func parseChange(words []string) (name string, to budget.Change, always, ok bool) {
	name, term := words[0], "today"
	if len(words) == 3 {
		term, words = strings.ToLower(words[2]), words[:2]
	}
	channel, id, _ := strings.Cut(name, ":")
	if channel == "" || id == "" {
		if name = strings.ToLower(name); name != budget.TotalLimit && name != budget.SharedLimit && name != budget.MemberLimit {
			return "", to, false, false
		}
	}
	if len(words) != 2 || term != "today" && term != "always" {
		return "", to, false, false
	}
	to, ok = parseAmount(strings.ToLower(words[1]))
	return name, to, term == "always", ok
}

// parseAmount reads tokens as 500000, 500k or 0.5m, dollars as $5, off, or reset.
func parseAmount(text string) (to budget.Change, ok bool) {
	const most = 1e15
	field, unit := &to.Tokens, 1.0
	switch text = strings.NewReplacer(",", "", "_", "").Replace(text); {
	case text == "reset":
		return to, true
	case text == "off":
		return budget.Change{Tokens: new(int64), Micros: new(int64)}, true
	case strings.HasPrefix(text, "$"):
		field, unit, text = &to.Micros, 1e6, text[1:]
	case strings.HasSuffix(text, "k"):
		unit, text = 1e3, text[:len(text)-1]
	case strings.HasSuffix(text, "m"):
		unit, text = 1e6, text[:len(text)-1]
	}
	number, err := strconv.ParseFloat(text, 64)
	// Zero is refused, as it could mean nothing at all as well as no limit.
	if number = math.Round(number * unit); err == nil && 1 <= number && number <= most {
		*field = new(int64(number))
		return to, true
	}
	return to, false
}
