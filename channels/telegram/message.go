package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// message is the library's, with rich content read as text.
type message struct {
	models.Message
	Rich     richMessage    `json:"rich_message"`
	ReplyTo  *message       `json:"reply_to_message"`
	External *externalReply `json:"external_reply"`
}

// externalReply is a quoted message of another chat or topic. It has that message's media, but no text or sender.
type externalReply struct {
	message
	Origin models.MessageOrigin `json:"origin"`
}

// translate returns false for a message that the bot ignores: another bot's,
// most service messages, and a command for another bot.
func (m *message) translate(self *models.User) (channels.Message, bool) {
	out := channels.Message{
		ID:        strconv.Itoa(m.ID),
		Chat:      m.address(),
		Name:      m.senderName(),
		At:        time.Unix(int64(m.Date), 0),
		Album:     m.MediaGroupID != "",
		Forwarded: m.ForwardOrigin != nil || m.ViaBot != nil,
		Author:    m.author(),
		Cards:     m.cards(),
		Files:     m.files(),
	}
	switch {
	case m.SenderChat != nil: // From is a placeholder that all anonymous senders share
		out.Sender = formatID(m.SenderChat.ID)
	case m.From != nil && !m.From.IsBot:
		out.Sender, out.Lang = formatID(m.From.ID), m.From.LanguageCode
	default:
		return out, false
	}

	if notice := m.notice(); notice != "" {
		out.Text, out.Passive = notice, true
		return out, true
	}

	// A mention or a command in someone else's words is not the sender's.
	text, mentioned := m.styledText(), false
	if !out.Forwarded {
		if text.commandsAnotherBot(self) {
			return out, false
		}
		mentioned = text.removeMentions(self)
	}
	out.Text = channels.JoinLines(text.asInput(), m.describe())
	if out.Text == "" && len(out.Files) == 0 && !mentioned {
		return out, false
	}
	out.Addressed = !out.Chat.Group || mentioned
	out.RepliesTo(m.quoted(self))
	return out, true
}

func (m *message) address() store.Address {
	chat := address(m.Chat)
	if m.IsTopicMessage { // a chain of replies has a thread id too
		chat.Thread = strconv.Itoa(m.MessageThreadID)
	}
	return chat
}

// repliedTo returns the message that the sender replied to, or nil.
// In a topic, Telegram marks all other messages as replies to the topic's first.
func (m *message) repliedTo() *message {
	replied := m.ReplyTo
	if replied == nil || replied.ForumTopicCreated != nil || m.IsTopicMessage && replied.ID == m.MessageThreadID {
		return nil
	}
	return replied
}

// quoted returns what the message answers, which may be nothing.
func (m *message) quoted(self *models.User) (quoted channels.Quoted) {
	if replied := m.repliedTo(); replied != nil {
		quoted = replied.asQuoted()
		quoted.ByBot = replied.From != nil && replied.From.ID == self.ID
		quoted.Text = channels.JoinLines(m.chosenItem(replied), quoted.Text)
	} else if story := m.ReplyToStory; story != nil {
		quoted = channels.Quoted{Name: chatName(story.Chat), Text: channels.Tag("story")}
	} else if external := m.External; external != nil {
		quoted = external.asQuoted()
		quoted.Name = originName(&external.Origin)
		// What the bot said elsewhere does not address it here, and it has its own files already.
		if author := external.Origin.MessageOriginUser; author != nil && author.SenderUser.ID == self.ID {
			quoted.Text = channels.WithFileNames(quoted.Text, quoted.Files)
			quoted.Files = nil
		}
	}
	if m.Quote != nil { // the part that the sender selected
		quoted.Text = formatted(m.Quote.Text, m.Quote.Entities)
	}
	return quoted
}

func (m *message) asQuoted() channels.Quoted {
	return channels.Quoted{
		Name:  cmp.Or(m.author(), m.senderName()),
		Text:  channels.JoinLines(m.styledText().String(), m.describe(), m.notice(), m.cards()),
		Files: m.files(),
	}
}

// author names whoever wrote a forwarded message, or the inline bot that made it.
func (m *message) author() string {
	if m.ForwardOrigin == nil && m.ViaBot != nil {
		return userName(*m.ViaBot)
	}
	return originName(m.ForwardOrigin)
}

func (m *message) senderName() string {
	switch {
	case m.SenderChat != nil:
		return cmp.Or(m.AuthorSignature, m.SenderChat.Title)
	case m.From != nil:
		return userName(*m.From)
	}
	return ""
}

func originName(origin *models.MessageOrigin) string {
	switch {
	case origin == nil:
	case origin.MessageOriginUser != nil:
		return userName(origin.MessageOriginUser.SenderUser)
	case origin.MessageOriginHiddenUser != nil:
		return origin.MessageOriginHiddenUser.SenderUserName
	case origin.MessageOriginChat != nil:
		return origin.MessageOriginChat.SenderChat.Title
	case origin.MessageOriginChannel != nil:
		return origin.MessageOriginChannel.Chat.Title
	}
	return ""
}

func userName(user models.User) string {
	return cmp.Or(strings.TrimSpace(user.FirstName+" "+user.LastName), user.Username)
}

func chatName(chat models.Chat) string {
	return cmp.Or(chat.Title, userName(models.User{FirstName: chat.FirstName, LastName: chat.LastName, Username: chat.Username}))
}

// files lists what is attached. A file without a name is named for its kind and message.
func (m *message) files() (files []store.Attachment) {
	add := func(id string, size int64, name, kind, suffix string) {
		files = append(files, store.Attachment{Ref: id, Size: size, Name: cmp.Or(name, fmt.Sprintf("%s-%d%s", kind, m.ID, suffix))})
	}
	photo := m.Photo
	if len(photo) == 0 && m.LivePhoto != nil {
		photo = m.LivePhoto.Photo
	}
	if len(photo) > 0 {
		f := slices.MaxFunc(photo, func(a, b models.PhotoSize) int { return cmp.Compare(a.Width*a.Height, b.Width*b.Height) })
		add(f.FileID, int64(f.FileSize), "", "photo", ".jpg")
	}
	if f := m.LivePhoto; f != nil {
		add(f.FileID, int64(f.FileSize), "", "video", extension(f.MimeType, ".mp4"))
	}
	if f := m.Animation; f != nil { // it is also sent as a Document
		add(f.FileID, f.FileSize, f.FileName, "animation", extension(f.MimeType, ".mp4"))
	} else if f := m.Document; f != nil {
		add(f.FileID, f.FileSize, f.FileName, "document", extension(f.MimeType, ""))
	}
	if f := m.Audio; f != nil {
		add(f.FileID, f.FileSize, f.FileName, "audio", extension(f.MimeType, ".mp3"))
	}
	if f := m.Voice; f != nil {
		add(f.FileID, f.FileSize, "", "voice", extension(f.MimeType, ".ogg"))
		files[len(files)-1].Voice = true
	}
	if f := m.Video; f != nil {
		add(f.FileID, f.FileSize, f.FileName, "video", extension(f.MimeType, ".mp4"))
	}
	if f := m.VideoNote; f != nil {
		add(f.FileID, int64(f.FileSize), "", "video", ".mp4")
		files[len(files)-1].Voice = true
	}
	for _, inner := range m.innerMedia() {
		inner.ID = m.ID
		files = append(files, inner.files()...)
	}
	return files
}

// innerMedia lists the media within a rich message or a poll.
func (m *message) innerMedia() []*message {
	inner := m.Rich.media()
	if m.Poll != nil {
		inner = append(inner, pollMedia(m.Poll.Media))
		for _, option := range m.Poll.Options {
			inner = append(inner, pollMedia(option.Media))
		}
	}
	return inner
}

// extension guesses a file's extension. Package mime is avoided, as its results depend on the host and its tables stay in memory.
func extension(mediaType, usual string) string {
	_, subtype, _ := strings.Cut(mediaType, "/")
	switch {
	case mediaType == "audio/mp4" || subtype == "x-m4a":
		return ".m4a"
	case mediaType == "audio/mpeg":
		return ".mp3"
	case mediaType == "text/plain":
		return ".txt"
	case subtype == "quicktime":
		return ".mov"
	case len(subtype) <= 4 && consistsOf(subtype, "abcdefghijklmnopqrstuvwxyz0123456789"): // as in application/pdf
		return "." + subtype
	}
	return usual
}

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
