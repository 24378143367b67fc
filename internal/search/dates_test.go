package search

import "testing"

func TestFindDate(t *testing.T) {
	for text, want := range map[string]calendarDate{
		"1:56 pm on 8 May, 2023": {2023, 5, 8},
		"the 21st of Sept. 2023": {2023, 9, 21},
		"October 25, 2022":       {2022, 10, 25},
		"2023-05-18T10:00:00Z":   {2023, 5, 18},
		"2023/12":                {2023, 12, 0},
		"在２０２３年１２月３１日":           {2023, 12, 31},
		"5月8号":                   {0, 5, 8},
		"in May 2023":            {2023, 5, 0},
		"in march":               {0, 3, 0},
		"1956年":                  {1956, 0, 0},
		"May I march in maybe?":  {},
		"code 120235":            {},
	} {
		if got, _ := findDate(Fold(text)); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestFindRecent(t *testing.T) {
	for text, want := range map[string]span{
		"the day before yesterday": {date(2025, 3, 10), date(2025, 3, 10)},
		"what was last week":       {date(2025, 3, 3), date(2025, 3, 9)},
		"这周":                       {date(2025, 3, 10), date(2025, 3, 12)},
		"上个月":                      {date(2025, 2, 1), date(2025, 2, 28)},
		"去年":                       {date(2024, 1, 1), date(2024, 12, 31)},
		"some day":                 {},
	} {
		if got, _ := findRecent(text, now); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}
