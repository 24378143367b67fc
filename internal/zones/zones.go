// Package zones reads the names of time zones, and writes times as people are shown them.
package zones

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"magpie/internal/i18n"
)

// Find reads an IANA name in any case, or a whole-hour offset such as UTC+8 or UTC+08:00.
func Find(text string) (*time.Location, error) {
	text = strings.ReplaceAll(text, " ", "_")
	upper := strings.ToUpper(text)
	offset := strings.TrimPrefix(strings.TrimPrefix(upper, "UTC"), "GMT")
	if strings.HasPrefix(offset, "+") || strings.HasPrefix(offset, "-") {
		hours, err := strconv.Atoi(strings.TrimSuffix(offset, ":00"))
		if err != nil {
			return nil, err
		}
		return time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", -hours)) // these zones' names have the sign the other way round
	}
	titled := []rune(strings.ToLower(text))
	for i, c := range titled {
		if startsWord := i == 0 || titled[i-1] == '/' || titled[i-1] == '_'; startsWord {
			titled[i] = unicode.ToUpper(c)
		}
	}
	for _, name := range []string{text, string(titled), upper} {
		// Abbreviations such as EST name zones that ignore summer time, which is not what people mean.
		if zone, err := time.LoadLocation(name); err == nil && (strings.Contains(name, "/") || name == "UTC") {
			return zone, nil
		}
	}
	return nil, errors.New("unknown time zone")
}

// Local writes a time as people are shown it: "2031-07-01 10:00 Tue (America/Chicago)".
func Local(t time.Time, zone *time.Location) i18n.Phrase {
	weekdays := [...]i18n.Text{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"}
	return i18n.Words("%s %s (%s)", t.In(zone).Format("2006-01-02 15:04"), weekdays[t.In(zone).Weekday()], Name(t, zone))
}

// Name returns a zone's name, or its offset at t if the name is of no use: "Local"
// says nothing, and Etc/GMT-8 misleads, since it is eight hours ahead of UTC.
func Name(t time.Time, zone *time.Location) string {
	if name := zone.String(); name != "Local" && !strings.HasPrefix(name, "Etc/GMT") {
		return name
	}
	return t.In(zone).Format("UTC-07:00")
}
