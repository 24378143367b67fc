package memory

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"magpie/internal/charset"
	"magpie/store"
)

// MaxImport is the size of the largest file that Import takes.
const MaxImport = 64 << 20

// Sizes in bytes.
const (
	maxImportedText = 8000
	maxID           = 200
	maxWhen         = 200
)

// Import returns the writes that add JSON lines of id, text and when to a scope, and how many
// records those are. A record replaces the one that has its id. One bad line refuses them all.
func (m *Memory) Import(ctx context.Context, scope store.ID, file io.Reader) (effects store.Effects, count int, err error) {
	data, err := io.ReadAll(io.LimitReader(file, MaxImport+1))
	if err != nil {
		return effects, 0, err
	}
	if len(data) > MaxImport {
		return effects, 0, fmt.Errorf("the file has more than %d MB; split it", MaxImport>>20)
	}
	text, ok := charset.Decode(data)
	if !ok {
		return effects, 0, errors.New("the file is not text; save it as UTF-8")
	}
	var all []Record
	of := strings.ToLower(rand.Text()[:6])
	number := 0
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\r", "\n"), "\n") {
		number++
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) // joined files keep their marks
		if line == "" {
			continue
		}
		r, err := m.readLine(line)
		if err != nil {
			return effects, 0, fmt.Errorf("line %d: %w; nothing was imported", number, err)
		}
		r.Of = of
		all = append(all, r)
	}
	if len(all) == 0 {
		return effects, 0, errors.New("the file is empty")
	}
	effects, err = m.write(ctx, scope, func(d *draft) error {
		for _, r := range all {
			d.put(r)
		}
		count = len(d.writes)
		return nil
	})
	return effects, count, err
}

// scalar is a string, or a number as it was written.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '-' || '0' <= data[0] && data[0] <= '9' {
		*s = scalar(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}

func (m *Memory) readLine(line string) (Record, error) {
	var fields struct{ ID, Text, When scalar }
	if err := json.Unmarshal([]byte(line), &fields); err != nil {
		return Record{}, fmt.Errorf(`each line must be one JSON object such as {"id": "1", "text": "…", "when": "…"} (%w)`, err)
	}
	id := string(fields.ID)
	when := charset.OneLine(string(fields.When))
	switch {
	case strings.TrimSpace(id) == "":
		return Record{}, errors.New("the id is missing")
	case len(id) > maxID || strings.ContainsFunc(id, unicode.IsControl):
		return Record{}, fmt.Errorf("an id has at most %d bytes, on one line", maxID)
	case len(when) > maxWhen:
		return Record{}, fmt.Errorf("when has more than %d bytes", maxWhen)
	}
	text, err := m.clean(string(fields.Text), maxImportedText)
	return Record{ID: id, Text: text, When: m.hide(when), Kind: General, Source: Imported}, err
}
