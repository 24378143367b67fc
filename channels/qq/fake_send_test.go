package qq

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

func (p *platform) message(path string, data []byte) any {
	var in struct {
		Type     int `json:"msg_type"`
		Content  string
		Markdown struct{ Content string }
		Media    map[string]string
		Cites    string `json:"msg_id"`
		Event    string `json:"event_id"`
		Seq      int    `json:"msg_seq"`
		Keyboard *sentKeyboard
		Typing   map[string]int `json:"input_notify"`
	}
	_ = json.Unmarshal(data, &in)
	m := shown{path, cited(in.Cites, in.Event), in.Seq, in.Type, in.Content + in.Markdown.Content, p.uploads[in.Media["file_info"]]}
	if in.Type == 7 && m.File.Path != path || in.Type == 2 && in.Content != "" || m.Cites != "" && in.Seq < 1 || in.Type != 2 && in.Keyboard != nil {
		p.t.Errorf("a malformed message: %s", data)
	}
	switch {
	case in.Type == 6:
		return p.mark(m, in.Typing)
	case in.Keyboard != nil:
		return p.withKeyboard(m, *in.Keyboard)
	}
	return p.admit(m)
}

// cited names a ticket. An event's id is no good as a message's, nor the other way round.
func cited(message, event string) string {
	if event != "" {
		return message + "the event " + event
	}
	return message
}

func (p *platform) guildMessage(path string, r *http.Request, data []byte) any {
	var in map[string]string // a number such as msg_seq does not fit
	if json.Unmarshal(data, &in) == nil {
		return p.admit(shown{Path: path, Cites: cited(in["msg_id"], in["event_id"]), Text: in["content"]})
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(data))
	image, header, err := r.FormFile("file_image")
	if err != nil {
		return refuse(50006)
	}
	content, _ := io.ReadAll(image)
	return p.admit(shown{Path: path, Cites: cited(r.FormValue("msg_id"), r.FormValue("event_id")), File: stored{Name: header.Filename, Data: string(content)}})
}

// admit takes the harsher reading of the rules: a message refused for its content uses up its msg_seq.
func (p *platform) admit(m shown) any {
	right := p.tickets[m.Cites]
	switch {
	case m.Cites == "" && p.noActive:
		return refuse(40034102)
	case m.Cites == "":
		right = &ticket{}
	case right == nil || right.path != m.Path:
		return refuse(40034024)
	case m.Seq != 0 && slices.Contains(right.seqs, m.Seq):
		return refuse(40054005)
	case time.Now().After(right.ends):
		return refuse(40034031)
	case right.left == 0:
		return refuse(40034128)
	}
	right.seqs = append(right.seqs, m.Seq)
	switch {
	case m.Type == 2 && p.noMarkdown:
		return refuse(40034012)
	case m.Type == 2 && (strings.Contains(m.Text, "](x") || strings.Contains(m.Text, "] (x")):
		return refuse(40034006)
	case p.refuses != nil && p.refuses(m) != fault{}:
		return p.refuses(m)
	}
	for _, link := range p.links {
		if strings.Contains(m.Text+m.File.Name, link) {
			return refusedLink(link)
		}
	}
	right.left--
	p.shown = append(p.shown, m)
	return object{"id": "sent", "timestamp": time.Now()}
}

func (p *platform) mark(m shown, notify map[string]int) any {
	if !strings.HasPrefix(m.Path, "/v2/users/") || notify["input_type"] != 1 || notify["input_second"] < 1 || notify["input_second"] > 60 || m.Cites == "" {
		p.t.Errorf("a malformed or active typing mark: %v, %v", m, notify)
	}
	if failed, ok := p.admit(m).(fault); ok {
		return failed
	}
	p.shown = p.shown[:len(p.shown)-1]
	p.marks++
	return object{}
}

type sentKeyboard struct {
	Content struct {
		Rows []struct{ Buttons []sentButton }
	}
}

type sentButton struct {
	ID   string
	Look struct {
		Label   string
		Visited string `json:"visited_label"`
	} `json:"render_data"`
	Action struct {
		Type       int
		Data       string
		Permission struct{ Type int }
	}
}

func (p *platform) withKeyboard(m shown, k sentKeyboard) any {
	var rows [][]sentButton
	ids, valid := map[string]bool{}, len(k.Content.Rows) <= 5
	for _, row := range k.Content.Rows {
		rows, valid = append(rows, row.Buttons), valid && len(row.Buttons) <= 5
		for _, b := range row.Buttons {
			valid = valid && !ids[b.ID] && b.Look.Visited != "" && utf8.RuneCountInString(b.Look.Label) <= 10
			ids[b.ID] = true
		}
	}
	if !valid || p.noKeyboards {
		if right := p.tickets[m.Cites]; right != nil {
			right.seqs = append(right.seqs, m.Seq)
		}
		return refuse(304037)
	}
	answer := p.admit(m)
	if _, failed := answer.(fault); !failed {
		p.keyboards = append(p.keyboards, rows)
	}
	return answer
}
