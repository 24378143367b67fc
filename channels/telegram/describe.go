package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// describe returns a tag for content that is neither text nor a file, or "".
func (m *message) describe() string {
	switch {
	case m.Sticker != nil:
		return channels.Tag("sticker", m.Sticker.Emoji)
	case m.Venue != nil: // it also comes with a Location
		return channels.Tag("place", m.Venue.Title, m.Venue.Address, coordinates(m.Venue.Location))
	case m.Location != nil && m.Location.LivePeriod != 0:
		return channels.Tag("live location", coordinates(*m.Location))
	case m.Location != nil:
		return channels.Tag("location", coordinates(*m.Location))
	case m.Contact != nil:
		return channels.Tag("contact", m.Contact.FirstName+" "+m.Contact.LastName, m.Contact.PhoneNumber, m.Contact.VCard)
	case m.Poll != nil:
		return describePoll(m.Poll)
	case m.Checklist != nil:
		return channels.Tag("checklist", append([]string{formatted(m.Checklist.Title, m.Checklist.TitleEntities)}, tasks(m.Checklist.Tasks)...)...)
	case m.Dice != nil:
		return channels.Tag("dice", fmt.Sprint(m.Dice.Emoji, " ", m.Dice.Value))
	case m.Game != nil:
		return channels.Tag("game", m.Game.Title, m.Game.Description, formatted(m.Game.Text, m.Game.TextEntities))
	case m.Invoice != nil:
		price := fmt.Sprintf("%d in the smallest unit of %s", m.Invoice.TotalAmount, m.Invoice.Currency)
		return channels.Tag("invoice", m.Invoice.Title, m.Invoice.Description, price)
	case m.Story != nil:
		return channels.Tag("story, which bots cannot open", chatName(m.Story.Chat))
	case m.PaidMedia != nil:
		return channels.Tag("paid media", count(m.PaidMedia.StarCount, "stars"))
	case m.Widget != nil:
		return channels.Tag("widget, which bots cannot open")
	case m.Giveaway != nil:
		g := m.Giveaway
		return channels.Tag("giveaway", g.PrizeDescription, count(g.PrizeStarCount, "stars"), count(g.PremiumSubscriptionMonthCount, "months of Premium"),
			count(g.WinnerCount, "winners"), "drawn "+channels.FormatTime(int64(g.WinnersSelectionDate)))
	case m.GiveawayWinners != nil:
		details := []string{m.GiveawayWinners.PrizeDescription}
		for _, winner := range m.GiveawayWinners.Winners {
			details = append(details, userName(winner))
		}
		return channels.Tag("giveaway winners", details...)
	}
	return ""
}

func coordinates(at models.Location) string {
	return fmt.Sprintf("%.5f, %.5f", at.Latitude, at.Longitude)
}

// count returns "" if n is zero.
func count(n int, what string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n, " ", what)
}

func describePoll(poll *models.Poll) string {
	details := []string{formatted(poll.Question, poll.QuestionEntities), formatted(poll.Description, poll.DescriptionEntities), pollMedia(poll.Media).describe()}
	for i, option := range poll.Options {
		text := formatted(option.Text, option.TextEntities) + pollMedia(option.Media).describe()
		if option.VoterCount > 0 {
			text += fmt.Sprintf(" (votes: %d)", option.VoterCount)
		}
		if slices.Contains(poll.CorrectOptionIDs, i) {
			text += " (correct)"
		}
		details = append(details, text)
	}
	details = append(details, formatted(poll.Explanation, poll.ExplanationEntities))
	if poll.AllowsMultipleAnswers {
		details = append(details, "(several answers allowed)")
	}
	if poll.IsClosed {
		details = append(details, "(closed)")
	}
	return channels.Tag("poll", details...)
}

// pollMedia wraps the media of a poll or an option as a message.
func pollMedia(media *models.PollMedia) *message {
	m := cmp.Or(media, new(models.PollMedia))
	return &message{Message: models.Message{Animation: m.Animation, Audio: m.Audio, Document: m.Document, LivePhoto: m.LivePhoto,
		Location: m.Location, Photo: m.Photo, Sticker: m.Sticker, Venue: m.Venue, Video: m.Video}}
}

func tasks(all []models.ChecklistTask) (lines []string) {
	for _, task := range all {
		done := task.CompletionDate != 0 || task.CompletedByUser != nil || task.CompletedByChat != nil
		line := checkbox(done) + formatted(task.Text, task.TextEntities)
		if task.CompletedByUser != nil {
			line += " (done by " + userName(*task.CompletedByUser) + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func checkbox(ticked bool) string {
	if ticked {
		return "[x] "
	}
	return "[ ] "
}

// chosenItem describes the checklist task or poll option that a reply is about, or returns "".
func (m *message) chosenItem(replied *message) string {
	if list := replied.Checklist; list != nil && m.ReplyToChecklistTaskID != 0 {
		return channels.Tag("about the task", taskNames(list, []int{m.ReplyToChecklistTaskID})...)
	}
	if poll := replied.Poll; poll != nil && m.ReplyToPollOptionID != "" {
		if i := slices.IndexFunc(poll.Options, func(o models.PollOption) bool { return o.PersistentID == m.ReplyToPollOptionID }); i >= 0 {
			return channels.Tag("about the option", poll.Options[i].Text)
		}
	}
	return ""
}

// taskNames returns the tasks' texts, or their numbers if the list, which may be nil, lacks them.
func taskNames(list *models.Checklist, ids []int) (names []string) {
	all := cmp.Or(list, new(models.Checklist)).Tasks
	for _, id := range ids {
		name := fmt.Sprint("task ", id)
		if i := slices.IndexFunc(all, func(task models.ChecklistTask) bool { return task.ID == id }); i >= 0 {
			name = all[i].Text
		}
		names = append(names, name)
	}
	return names
}

// cards describes the audio tags, link preview and buttons of a message, or returns "".
func (m *message) cards() string {
	var cards, buttons []string
	if audio := m.Audio; audio != nil && audio.Performer+audio.Title != "" {
		cards = append(cards, channels.Tag("audio", audio.Performer, audio.Title))
	}
	// A preview can be of a link that the text no longer holds.
	if preview := m.LinkPreviewOptions; preview != nil && preview.URL != nil && !strings.Contains(m.Text, *preview.URL) {
		cards = append(cards, channels.Tag("link preview", *preview.URL))
	}
	if m.ReplyMarkup != nil {
		for _, button := range slices.Concat(m.ReplyMarkup.InlineKeyboard...) {
			target := cmp.Or(button.URL, cmp.Or(button.CopyText, new(models.CopyTextButton)).Text,
				cmp.Or(button.WebApp, new(models.WebAppInfo)).URL, cmp.Or(button.LoginURL, new(models.LoginURL)).URL)
			buttons = append(buttons, channels.Link(button.Text, target))
		}
	}
	if buttons != nil {
		cards = append(cards, channels.Tag("buttons", buttons...))
	}
	return channels.JoinLines(cards...)
}

// notice describes a service message that changes a checklist, a poll or the topic's name, or returns "".
func (m *message) notice() string {
	switch {
	case m.ChecklistTasksDone != nil:
		change := m.ChecklistTasksDone
		list := cmp.Or(change.ChecklistMessage, new(models.Message)).Checklist
		var lines []string
		for _, name := range taskNames(list, change.MarkedAsDoneTaskIDs) {
			lines = append(lines, checkbox(true)+name)
		}
		for _, name := range taskNames(list, change.MarkedAsNotDoneTaskIDs) {
			lines = append(lines, checkbox(false)+name)
		}
		return channels.Tag("changed a checklist", lines...)
	case m.ChecklistTasksAdded != nil:
		return channels.Tag("added to a checklist", tasks(m.ChecklistTasksAdded.Tasks)...)
	case m.PollOptionAdded != nil:
		return channels.Tag("added to a poll", m.PollOptionAdded.OptionText)
	case m.PollOptionDeleted != nil:
		return channels.Tag("removed from a poll", m.PollOptionDeleted.OptionText)
	case m.ForumTopicEdited != nil && m.ForumTopicEdited.Name != "":
		return channels.Tag("renamed the topic", m.ForumTopicEdited.Name)
	}
	return ""
}
