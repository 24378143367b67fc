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
	// Of the files posted in a group's talk, a question fetches those that it names, and
	// the newest others up to these bounds, since "summarise Ben's report" names none.
	maxTalkFiles = 10
	maxTalkBytes = 25 << 20
)

var errDiskFull = errors.New("the disk has no room for an attached file")

// savedFile is what became of an attachment.
type savedFile struct {
	path    string
	line    string // empty for a voice message
	picture *store.Picture
	err     error
}

// intake brings the files of one step's inputs into the workspace.
type intake struct {
	*turn
	inputs []store.Input
	wanted map[store.Attachment]bool // of those that were not sent to the bot
}

func (t *turn) newIntake(inputs []store.Input) intake {
	named := func(file store.Attachment) bool {
		return slices.ContainsFunc(inputs, func(input store.Input) bool { return input.Kind.Wakes() && strings.Contains(input.Text, file.Name) })
	}
	in, size := intake{t, inputs, map[store.Attachment]bool{}}, int64(0)
	for _, input := range slices.Backward(inputs) {
		for _, file := range input.Files {
			room := len(in.wanted) < maxTalkFiles && size+file.Size <= maxTalkBytes && !file.Voice
			if !input.Kind.Wakes() && (room || named(file)) {
				in.wanted[file] = true
				size += file.Size
			}
		}
	}
	return in
}

// download saves the files before anything else is done with their inputs, so that a full disk leaves those as they were.
func (in intake) download(ctx context.Context) error {
	for _, input := range in.inputs {
		if input.Kind == store.Note || input.Again {
			continue
		}
		if in.newOpening(input, store.Entry{}) != "" {
			if err := in.opening(input.Opening).download(ctx); err != nil {
				return err
			}
		}
		for _, file := range input.Files {
			if _, done := in.saved[file]; done || file.Transcript != "" || !input.Kind.Wakes() && !in.wanted[file] {
				continue
			}
			saved := in.fetch(ctx, file)
			if workspace.DiskFull(saved.err) {
				return fmt.Errorf("%w: %w", errDiskFull, saved.err)
			}
			if in.saved == nil {
				in.saved = map[store.Attachment]savedFile{}
			}
			in.saved[file] = saved
		}
	}
	return nil
}

// take returns a line about each.
// What a voice message says is added to the input's text, and pictures are added to the entry.
func (in intake) take(ctx context.Context, input *store.Input, entry *store.Entry) (lines []string) {
	asked := input.Kind.Wakes()
	for _, file := range input.Files {
		if file.Transcript != "" {
			lines = append(lines, transcribed(input, file.Transcript))
			continue
		}
		if !asked && !in.wanted[file] {
			lines = append(lines, fmt.Sprintf("[Posted the file %q, which you do not have. Replying to it gives it to you.]", file.Name))
			continue
		}
		line, err := in.save(ctx, file, input, entry)
		if err != nil {
			line = fmt.Sprintf("[The attached file %q is missing: %v.]", file.Name, err)
			if asked {
				in.queue(input.Origin.Say("I could not take %s: %v.", file.Name, err))
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// takeOpening takes the files that a thread starts with, as it would those of talk, unless an input brings them.
func (in intake) takeOpening(ctx context.Context, opening store.Opening, entry *store.Entry) []string {
	first := in.opening(opening)
	return first.take(ctx, &first.inputs[0], entry)
}

func (in intake) opening(opening store.Opening) intake {
	first := store.Input{Kind: store.Talk}
	for _, file := range opening.Files {
		brings := func(input store.Input) bool {
			return slices.ContainsFunc(input.Files, func(f store.Attachment) bool { return f.Name == file.Name && f.Size == file.Size })
		}
		if !file.Voice && !slices.ContainsFunc(in.inputs, brings) {
			first.Files = append(first.Files, file)
		}
	}
	return in.newIntake([]store.Input{first})
}

func (in intake) save(ctx context.Context, file store.Attachment, input *store.Input, entry *store.Entry) (line string, err error) {
	saved, done := in.saved[file]
	if !done {
		saved = in.fetch(ctx, file)
	}
	if saved.picture != nil {
		entry.Pictures = append(entry.Pictures, *saved.picture)
	}
	if saved.err != nil || !file.Voice {
		return saved.line, saved.err
	}
	audio, _, err := in.files.Open(saved.path)
	if err != nil {
		return "", err
	}
	defer audio.Close()
	return in.transcribe(ctx, audio, saved.path, input), nil
}

func (in intake) fetch(ctx context.Context, file store.Attachment) (saved savedFile) {
	if err := in.openWorkspace(); workspace.DiskFull(err) {
		return savedFile{err: err}
	} else if err != nil {
		in.log.Error("a workspace cannot be opened", "error", err)
		return savedFile{err: errors.New("this chat's folder cannot be opened, and the log has the details")}
	}
	saved.err = in.Chat.Fetch(ctx, file, func(content io.Reader) (err error) {
		saved.path, err = in.files.SaveDownload(file.Name, content)
		return err
	})
	if saved.err == nil && !file.Voice {
		saved.line, saved.picture, saved.err = in.examine(ctx, saved.path)
	}
	return saved
}

// examine returns the line about a saved file and, if it is a picture that a model can see, that picture.
func (in intake) examine(ctx context.Context, path string) (string, *store.Picture, error) {
	saved, info, err := in.files.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer saved.Close()
	switch {
	case !isPicture(saved):
		return fmt.Sprintf("[Attached file, saved as %s]", path), nil, nil
	case !slices.ContainsFunc(in.Models, Model.Vision):
		return fmt.Sprintf("[Attached picture, which you cannot see, saved as %s]", path), nil, nil
	}
	data, mediaType, err := picture.Shrink(ctx, saved, info.Size())
	if err != nil {
		return fmt.Sprintf("[Attached picture, which you cannot see (%v), saved as %s]", err, path), nil, nil
	}
	sum, err := in.files.KeepPicture(data)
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

func (in intake) transcribe(ctx context.Context, audio io.Reader, path string, input *store.Input) string {
	const unheard = "[Voice message, saved as %s. You cannot hear it (%v), so ask for text.]"
	if in.Transcribe == nil {
		return fmt.Sprintf(unheard, path, "the bot's owner has set up no transcription model")
	}
	text, err := in.Transcribe(ctx, path, audio)
	if err != nil {
		in.log.Warn("a voice message cannot be transcribed", "error", err)
		return fmt.Sprintf(unheard, path, err)
	}
	return transcribed(input, text)
}

// transcribed adds spoken words to an input's text, and returns their line.
func transcribed(input *store.Input, words string) string {
	input.Text = strings.TrimSpace(input.Text + "\n" + words)
	return "[Voice message, transcribed:] " + words
}
