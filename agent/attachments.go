package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"magpie/internal/picture"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// Files that were posted in a group, but not sent to the bot, are fetched if a question names them.
	// So are the newest others up to these limits, since "summarise Ben's report" names none.
	maxTalkFiles = 10
	maxTalkBytes = 25 << 20
)

var errDiskFull = errors.New("the disk has no room for an attached file")

// savedFile is the result of fetching an attachment.
type savedFile struct {
	path    string
	line    string // for the model; empty for a voice message
	picture *store.Picture
	err     error
}

// attachments brings the files of one step's inputs into the workspace.
type attachments struct {
	*turn
	inputs []store.Input
	wanted map[store.Attachment]bool // which to fetch of the files that were not sent to the bot
}

func (t *turn) newAttachments(inputs []store.Input) attachments {
	named := func(file store.Attachment) bool {
		return slices.ContainsFunc(inputs, func(input store.Input) bool { return input.Kind.Wakes() && strings.Contains(input.Text, file.Name) })
	}
	a, size := attachments{t, inputs, map[store.Attachment]bool{}}, int64(0)
	for _, input := range slices.Backward(inputs) {
		for _, file := range input.Files {
			room := len(a.wanted) < maxTalkFiles && size+file.Size <= maxTalkBytes && !file.Voice
			if !input.Kind.Wakes() && (room || named(file)) {
				a.wanted[file] = true
				size += file.Size
			}
		}
	}
	return a
}

// download saves the files before anything else is done with their inputs, so that the inputs stay in the inbox if the disk is full.
func (a attachments) download(ctx context.Context) error {
	for _, input := range a.inputs {
		if input.Kind == store.Note || input.Again {
			continue
		}
		if a.newOpening(input, store.Entry{}) != "" {
			if err := a.opening(input.Opening).download(ctx); err != nil {
				return err
			}
		}
		for _, file := range input.Files {
			if _, done := a.saved[file]; done || file.Transcript != "" || !input.Kind.Wakes() && !a.wanted[file] {
				continue
			}
			saved := a.fetch(ctx, file)
			if workspace.DiskFull(saved.err) {
				return fmt.Errorf("%w: %w", errDiskFull, saved.err)
			}
			a.saved[file] = saved
		}
	}
	return nil
}

// take returns a line for the model about each of an input's files.
// What a voice message says is added to the input's text, and pictures are added to the entry.
func (a attachments) take(ctx context.Context, input *store.Input, entry *store.Entry) (lines []string) {
	asked := input.Kind.Wakes()
	for _, file := range input.Files {
		if file.Transcript != "" {
			lines = append(lines, transcribed(input, file.Transcript))
			continue
		}
		if !asked && !a.wanted[file] {
			lines = append(lines, fmt.Sprintf("[Posted the file %q, which you do not have. Replying to it gives it to you.]", file.Name))
			continue
		}
		line, err := a.describeFile(ctx, file, input, entry)
		if err != nil {
			line = fmt.Sprintf("[The attached file %q is missing: %v.]", file.Name, err)
			if asked {
				a.queue(input.Origin.Say("I could not take %s: %v.", file.Name, err))
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// takeOpening takes the files of a thread's first message as it would overheard ones, except those that an input also has.
func (a attachments) takeOpening(ctx context.Context, opening store.Opening, entry *store.Entry) []string {
	first := a.opening(opening)
	return first.take(ctx, &first.inputs[0], entry)
}

func (a attachments) opening(opening store.Opening) attachments {
	first := store.Input{Kind: store.Talk}
	for _, file := range opening.Files {
		brings := func(input store.Input) bool {
			return slices.ContainsFunc(input.Files, func(f store.Attachment) bool { return f.Name == file.Name && f.Size == file.Size })
		}
		if !file.Voice && !slices.ContainsFunc(a.inputs, brings) {
			first.Files = append(first.Files, file)
		}
	}
	return a.newAttachments([]store.Input{first})
}

// describeFile returns the line about one file. It transcribes a voice message, and adds a picture to the entry.
func (a attachments) describeFile(ctx context.Context, file store.Attachment, input *store.Input, entry *store.Entry) (line string, err error) {
	saved, done := a.saved[file]
	if !done {
		saved = a.fetch(ctx, file)
	}
	if saved.picture != nil {
		entry.Pictures = append(entry.Pictures, *saved.picture)
	}
	if saved.err != nil || !file.Voice {
		return saved.line, saved.err
	}
	audio, _, err := a.files.Open(saved.path)
	if err != nil {
		return "", err
	}
	defer audio.Close()
	return a.transcribe(ctx, audio, saved.path, input), nil
}

func (a attachments) fetch(ctx context.Context, file store.Attachment) (saved savedFile) {
	if err := a.openWorkspace(); workspace.DiskFull(err) {
		return savedFile{err: err}
	} else if err != nil {
		a.log.Error("a workspace cannot be opened", "error", err)
		return savedFile{err: errors.New("this chat's folder cannot be opened, and the log has the details")}
	}
	saved.err = a.Chat.Fetch(ctx, file, func(content io.Reader) (err error) {
		saved.path, err = a.files.SaveDownload(file.Name, content)
		return err
	})
	if saved.err == nil && !file.Voice {
		saved.line, saved.picture, saved.err = a.examine(ctx, saved.path)
	}
	return saved
}

// examine returns the line about a saved file and, if it is a picture that a model can see, that picture.
func (a attachments) examine(ctx context.Context, path string) (string, *store.Picture, error) {
	saved, info, err := a.files.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer saved.Close()
	switch {
	case !isPicture(saved):
		return fmt.Sprintf("[Attached file, saved as %s]", path), nil, nil
	case !slices.ContainsFunc(a.Models, Model.Vision):
		return fmt.Sprintf("[Attached picture, which you cannot see, saved as %s]", path), nil, nil
	}
	data, mediaType, err := picture.Shrink(ctx, saved, info.Size())
	if err != nil {
		return fmt.Sprintf("[Attached picture, which you cannot see (%v), saved as %s]", err, path), nil, nil
	}
	sum, err := a.files.KeepPicture(data)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("[Attached picture, saved as %s]", path), &store.Picture{Sum: sum, Type: mediaType}, nil
}

// isPicture goes by the bytes, whatever the name says.
func isPicture(file *os.File) bool {
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0)
	return strings.HasPrefix(http.DetectContentType(head[:n]), "image/")
}

func (a attachments) transcribe(ctx context.Context, audio io.Reader, path string, input *store.Input) string {
	const unheard = "[Voice message, saved as %s. You cannot hear it (%v), so ask for text.]"
	if a.Transcribe == nil {
		return fmt.Sprintf(unheard, path, "the bot's owner has set up no transcription model")
	}
	text, err := a.Transcribe(ctx, path, audio)
	if err != nil {
		a.log.Warn("a voice message cannot be transcribed", "error", err)
		return fmt.Sprintf(unheard, path, err)
	}
	return transcribed(input, text)
}

// transcribed adds spoken words to an input's text, and returns their line.
func transcribed(input *store.Input, words string) string {
	input.Text = strings.TrimSpace(input.Text + "\n" + words)
	return "[Voice message, transcribed:] " + words
}
