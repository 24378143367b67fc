package search

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A day is a date, counted from 1970.
type day int32

const secondsPerDay = 24 * 60 * 60

// dayOf is the date of a time in its own zone.
func dayOf(t time.Time) day { return date(t.Date()) }

func (d day) year() int { return time.Unix(int64(d)*secondsPerDay, 0).UTC().Year() }

func date(year int, month time.Month, monthDay int) day {
	return day(time.Date(year, month, monthDay, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
}

// A span is a run of days, both ends included.
type span struct{ from, to day }

// A calendarDate is a date as it was written; a part that was left out is zero.
type calendarDate struct{ year, month, day int }

// in returns the days that the date covers in a year.
func (c calendarDate) in(year int) span {
	month := time.Month(c.month)
	switch {
	case c.month == 0:
		return span{date(year, 1, 1), date(year, 12, 31)}
	case c.day == 0:
		return span{date(year, month, 1), date(year, month+1, 0)}
	}
	return span{date(year, month, c.day), date(year, month, c.day)}
}

const monthPrefixes = "jan feb mar apr may jun jul aug sep oct nov dec"

// datePatterns are the ways to write a date, the most exact first.
var datePatterns = sync.OnceValue(func() []*regexp.Regexp {
	parts := strings.NewReplacer(
		"YEAR", `(?P<year>(?:19|20)\d\d)`,
		"MONTH", `(?P<month>1[0-2]|0?[1-9])`,
		"NAME", `(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|`+
			`sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?`,
		"DAY", `(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?`,
	)
	var patterns []*regexp.Regexp
	for _, pattern := range []string{
		`\bYEAR[-/.]MONTH(?:[-/.]DAY)?(?:\b|t)`,
		`\b(?:YEAR ?年 ?)?MONTH ?月(?: ?DAY ?[日号號])?`,
		`\bDAY (?:of )?NAME(?:,? ?YEAR\b)?`,
		`\bNAME DAY\b(?:,? ?YEAR\b)?`,
		`\bNAME,? (?:of )?YEAR\b`,
		`\b(?:in|of|during|last|this|early|late|mid)[ -]NAME`, // alone, "may" and "march" are verbs
		`\bYEAR\b`,
	} {
		patterns = append(patterns, regexp.MustCompile(parts.Replace(pattern)))
	}
	return patterns
})

// findDate returns the most exact date in a folded text, and the words that give it.
func findDate(text string) (calendarDate, string) {
	for _, pattern := range datePatterns() {
		found := pattern.FindStringSubmatch(text)
		if found == nil {
			continue
		}
		var c calendarDate
		for i, name := range pattern.SubexpNames() {
			n, err := strconv.Atoi(found[i])
			switch {
			case name == "year":
				c.year = n
			case name == "day":
				c.day = n
			case name == "month" && err == nil:
				c.month = n
			case name == "month":
				c.month = strings.Index(monthPrefixes, found[i][:3])/4 + 1
			}
		}
		return c, found[0]
	}
	return calendarDate{}, ""
}

// findRecent returns the days that a word such as "yesterday" in a folded text means, and that word.
// Weeks start on Monday.
func findRecent(text string, now time.Time) (span, string) {
	year, month, _ := now.Date()
	today := dayOf(now)
	monday := today - day(now.Weekday()+6)%7
	for _, period := range []struct {
		words string
		span
	}{
		{"day before yesterday,前天,一昨日", span{today - 2, today - 2}},
		{"yesterday,last night,昨天,昨晚,昨日", span{today - 1, today - 1}},
		{"today,this morning,今天,今日", span{today, today}},
		{"last week,上周,上星期,上个星期,先週", span{monday - 7, monday - 1}},
		{"this week,这周,本周,这个星期,今週", span{monday, today}},
		{"last month,上个月,先月", span{date(year, month-1, 1), date(year, month, 0)}},
		{"this month,这个月,本月,今月", span{date(year, month, 1), today}},
		{"last year,去年", calendarDate{}.in(year - 1)},
		{"this year,今年", calendarDate{}.in(year)},
	} {
		for word := range strings.SplitSeq(period.words, ",") {
			if strings.Contains(text, word) {
				return period.span, word
			}
		}
	}
	return span{}, ""
}

// nearness is 1 for a doc from the days asked about, less for one from the week after, when people
// still talk about those days, and otherwise 0.
func (s span) nearness(doc span) float32 {
	switch {
	case doc.to < s.from || doc.from > s.to+7:
		return 0
	case doc.from > s.to:
		return inexact
	}
	return 1
}
