package discord

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
)

// named is anything that has a name, an address or both.
type named struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// labelled is "" without a value.
func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + ": " + value
}

// embed is a bot's card or a link's preview.
type embed struct {
	Provider    named                          `json:"provider"`
	Author      named                          `json:"author"`
	Title       string                         `json:"title"`
	URL         string                         `json:"url"`
	Description string                         `json:"description"`
	Fields      []struct{ Name, Value string } `json:"fields"`
	Image       named                          `json:"image"`
	Thumbnail   named                          `json:"thumbnail"`
	Video       named                          `json:"video"`
	Footer      discordgo.MessageEmbedFooter   `json:"footer"`
	Timestamp   string                         `json:"timestamp"`
	Color       int                            `json:"color"` // often all that says whether it is good news
}

func (e embed) text() string {
	details := []string{
		labelled("site", e.Provider.Name), labelled("author", channels.Link(e.Author.Name, e.Author.URL)),
		channels.Link(e.Title, e.URL), e.Description,
	}
	for _, field := range e.Fields {
		details = append(details, field.Name+": "+field.Value)
	}
	details = append(details, labelled("image", e.Image.URL), labelled("thumbnail", e.Thumbnail.URL), labelled("video", e.Video.URL),
		labelled("footer", e.Footer.Text), labelled("time", e.Timestamp))
	if e.Color != 0 {
		details = append(details, fmt.Sprintf("colour: #%06x", e.Color))
	}
	return channels.Tag("card", details...)
}

// component is a piece of layout, a text, a control, or an option or a picture within one.
// All kinds keep what they show in the same few fields, so new kinds read too.
type component struct {
	Content     string      `json:"content"`
	Emoji       named       `json:"emoji"`
	Label       string      `json:"label"`
	Placeholder string      `json:"placeholder"`
	Description string      `json:"description"`
	URL         string      `json:"url"`
	Name        string      `json:"name"` // a file's
	File        named       `json:"file"`
	Media       named       `json:"media"`
	Disabled    bool        `json:"disabled"`
	Default     bool        `json:"default"`
	Options     []component `json:"options"`
	Items       []component `json:"items"`
	Components  []component `json:"components"`
	Accessory   *component  `json:"accessory"`
}

// label is what a control or an option says.
func (c component) label() string {
	label := channels.Link(channels.Link(strings.TrimSpace(c.Emoji.Name+" "+c.Label+c.Placeholder), c.Description), c.URL)
	switch {
	case c.Disabled:
		return label + " (disabled)"
	case c.Default:
		return label + " (selected)"
	}
	return label
}

func (c component) text() string {
	switch {
	case c.Media.URL != "":
		return channels.Tag("media", c.Description, c.Media.URL)
	case c.File.URL != "":
		return channels.Tag("file", cmp.Or(c.Name, c.File.URL))
	case c.Options != nil || c.Placeholder != "":
		choices := []string{c.label()}
		for _, option := range c.Options {
			choices = append(choices, option.label())
		}
		return channels.Tag("menu", choices...)
	case c.label() != "":
		return channels.Tag("button", c.label())
	}
	return c.Content
}

func appendComponents(lines []string, components []component) []string {
	for _, c := range components {
		lines = appendComponents(appendComponents(append(lines, c.text()), c.Components), c.Items)
		if c.Accessory != nil {
			lines = append(lines, c.Accessory.text())
		}
	}
	return lines
}

type poll struct {
	Question struct{ Text string } `json:"question"`
	Answers  []struct {
		ID    int `json:"answer_id"`
		Media struct {
			Text  string
			Emoji named
		} `json:"poll_media"`
	} `json:"answers"`
	Several bool `json:"allow_multiselect"`
	Results struct {
		Final  bool                      `json:"is_finalized"`
		Counts []struct{ ID, Count int } `json:"answer_counts"`
	} `json:"results"`
}

func (p *poll) text() string {
	votes := map[int]int{}
	for _, counted := range p.Results.Counts {
		votes[counted.ID] = counted.Count
	}
	details := []string{p.Question.Text}
	for _, answer := range p.Answers {
		text := strings.TrimSpace(answer.Media.Emoji.Name + " " + answer.Media.Text)
		if n := votes[answer.ID]; n > 0 {
			text += fmt.Sprintf(" (votes: %d)", n)
		}
		details = append(details, text)
	}
	if p.Several {
		details = append(details, "(several answers allowed)")
	}
	if p.Results.Final {
		details = append(details, "(closed)")
	}
	return channels.Tag("poll", details...)
}
