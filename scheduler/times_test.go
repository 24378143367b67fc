package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"
)

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	loaded, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1.5 Hours": 90 * time.Minute, "2d": 48 * time.Hour,
		"1 week 1 day": 192 * time.Hour, "20分钟": 20 * time.Minute,
		"": 0, "20": 0, "-5m": 0, "0s": 0, "100ms": 0, "soon": 0, "1 month": 0, "1..5h": 0, "99999999999w": 0,
	} {
		if got, err := parseDuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("parseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestReadReminder(t *testing.T) {
	scenario(t, func(r *rig) {
		for text, want := range map[string]Request{
			"20m tea\nwith  milk":           {In: "20m", Text: "tea\nwith  milk"},
			"in 1 hour 30 minutes call Ben": {In: "1hour30minutes", Text: "call Ben"},
			"1h 5 m":                        {In: "1h", Text: "5 m"},
			"20m 10 minutes of yoga":        {In: "20m", Text: "10 minutes of yoga"},
			"20分钟 喝水":                       {In: "20分钟", Text: "喝水"},
			"at 18:30 Dinner":               {At: "18:30", Text: "Dinner"},
			"8:30 pm call mum":              {At: "20:30", Text: "call mum"},
			"12am sleep":                    {At: "00:00", Text: "sleep"},
			"18:30 tomorrow call Ben":       {At: "2000-01-02 18:30", Text: "call Ben"},
			"Tomorrow at 9 AM run":          {At: "2000-01-02 09:00", Text: "run"},
			"2031-07-01 10:00 passport":     {At: "2031-07-01 10:00", Text: "passport"},
			"tea":                           {}, "20m": {}, "": {}, "tomorrow tea": {}, "18:30 pm tea": {}, "2031-07-01 tea": {},
		} {
			if got, ok := r.ReadReminder(ann, text); ok != (want != Request{}) || ok && got != want {
				r.Errorf("%q gave %+v, %v", text, got, ok)
			}
		}
	})
}

func runs(t *testing.T, line, zoneName, from string, n int) (shown []string) {
	t.Helper()
	parsed, err := parseCron(line)
	if err != nil {
		t.Fatal(err)
	}
	in := zone(t, zoneName)
	at, _ := time.ParseInLocation(time.DateTime, from+":00", in)
	for range n {
		at = parsed.next(at, in)
		shown = append(shown, at.In(in).Format("Mon 02 15:04 -07"))
	}
	return shown
}

func TestCronKeepsLocalTimeOverClockChanges(t *testing.T) {
	for _, c := range []struct {
		line, zone, from string
		want             []string
	}{
		{"15 7 * * 1-5", "Europe/Paris", "2026-03-27 00:00", []string{"Fri 27 07:15 +01", "Mon 30 07:15 +02", "Tue 31 07:15 +02"}},
		{"15 7 * * 1-5", "Europe/Paris", "2026-10-23 00:00", []string{"Fri 23 07:15 +02", "Mon 26 07:15 +01"}},
		{"30 2 * * *", "America/New_York", "2026-03-07 12:00", []string{"Sun 08 03:00 -04", "Mon 09 02:30 -04"}},
		{"30 1 * * *", "America/New_York", "2026-10-31 12:00", []string{"Sun 01 01:30 -04", "Mon 02 01:30 -05"}},
		{"30 * * * *", "America/New_York", "2026-11-01 00:45", []string{"Sun 01 01:30 -04", "Sun 01 01:30 -05", "Sun 01 02:30 -05"}},
		{"0 9 * * 7", "UTC", "2026-06-01 00:00", []string{"Sun 07 09:00 +00"}},
		{"0 9 * * 6-7", "UTC", "2026-06-01 00:00", []string{"Sat 06 09:00 +00", "Sun 07 09:00 +00", "Sat 13 09:00 +00"}},
		{"0 9 * * 4-7/2", "UTC", "2026-06-01 00:00", []string{"Thu 04 09:00 +00", "Sat 06 09:00 +00", "Thu 11 09:00 +00"}},
		{"@daily", "Asia/Shanghai", "2026-06-01 00:00", []string{"Tue 02 00:00 +08"}},
	} {
		if got := runs(t, c.line, c.zone, c.from, len(c.want)); !slices.Equal(got, c.want) {
			t.Errorf("%s in %s: %q, want %q", c.line, c.zone, got, c.want)
		}
	}
}

func TestInstantIsTheFirstTimeTheClockShowsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"Europe/Paris", "America/Santiago", "Australia/Lord_Howe"} {
		in := zone(t, name)
		_, change := time.Date(2026, 1, 1, 0, 0, 0, 0, in).ZoneBounds()
		_, second := change.ZoneBounds()
		for range 200 {
			near := []time.Time{change, second, time.Unix(1.8e9, 0)}[random.IntN(3)]
			wall := wallClock(near, in).Add(time.Duration(random.IntN(360)-180) * time.Minute)
			want := wall.Add(-15 * time.Hour).Truncate(time.Minute)
			for wallClock(want, in).Before(wall) {
				want = want.Add(time.Minute)
			}
			if got := instant(wall, in); !got.Equal(want) {
				t.Fatalf("%s in %s is %v, want %v", wall.Format(time.DateTime), name, got, want.In(in))
			}
		}
	}
}
