package events

import (
	"fmt"
	"log/slog"
	"testing"
)

func TestBusStaysBoundedAndNeverBlocks(t *testing.T) {
	var bus Bus
	_, deaf := bus.Subscribe(t.Context())
	for i := range 5000 {
		bus.Publish(Event{Kind: Tool, Name: fmt.Sprint(i), Outcome: "ok", Millis: 2})
	}
	slog.New(slog.NewTextHandler(&bus, nil)).Warn("it broke", "why", "rain")
	recent, _ := bus.Subscribe(t.Context())
	last, totals := recent[len(recent)-1], bus.Totals()
	if len(recent) != keepRecent || last.Outcome != "warn" || last.Detail != `"it broke" why=rain` || (<-deaf).Name != "0" {
		t.Errorf("%d recent events, ending with %+v", len(recent), last)
	}
	if other := totals[Series{Tool, "other", "ok"}]; len(totals) > maxSeries+2 || other != (Total{Count: 4000, Millis: 8000}) {
		t.Errorf("%d series, and %+v beyond them", len(totals), other)
	}
}
