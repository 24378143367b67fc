//go:build unix

package e2e

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

func picture(t *testing.T) *File {
	t.Helper()
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, 64, 64))); err != nil {
		t.Fatal(err)
	}
	return &File{Name: "shot.png", Data: data.Bytes()}
}

// inQuickSuccession sends Ann's messages, each once the one before is stored, and returns the request that
// has the words among them. Only if they were quick enough, which a loaded machine may not be, must they be one
// turn. The router's tests prove the waits themselves, on a fake clock.
func inQuickSuccession(e *Env, messages ...Incoming) (asked Request, quick bool) {
	began, cue, answer := time.Now(), "", Word()
	for _, in := range messages {
		in.From = Ann
		if in.Text == "" {
			e.Deliver(in)
		} else {
			cue = e.Send(in, Say(answer))
		}
		e.Flush(Ann)
	}
	quick = time.Since(began) < time.Second
	e.AwaitText(DM(Ann), answer)
	return e.AwaitRequest(cue, 0), quick
}

func TestChatAlbumIsOneTurnWithAllItsPictures(t *testing.T) {
	e := OnTelegram(t)
	e.MainModel()["vision"] = true
	photo := Incoming{Photo: true, Album: "a1", File: picture(t)}
	captioned := photo
	captioned.Text = "which is best?"
	if first, quick := inQuickSuccession(e.Start(), captioned, photo, photo); quick && len(first.Pictures()) != 3 {
		t.Errorf("the first request has %d pictures, want 3", len(first.Pictures()))
	}
	if n := len(e.Turn(Incoming{From: Ann}).Pictures()); n != 3 {
		t.Errorf("the next turn has %d pictures, want 3", n)
	}
}

func TestChatPictureAndItsQuestionAreOneTurn(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		e.MainModel()["vision"] = true
		first, quick := inQuickSuccession(e.Start(), Incoming{File: picture(t)}, Incoming{Text: "what is this?"})
		Has(t, "the request", first.Text(), "downloads/shot.png", "what is this?")
		if quick {
			Has(t, "the prompt", first.Prompt(), "downloads/shot.png")
			Lacks(t, "the chat", e.Board().Text(DM(Ann)), "Noted.")
		}
		if n := len(first.Pictures()); n != 1 {
			t.Errorf("the request has %d pictures, want 1", n)
		}
	})
}

func TestChatLargeMisnamedPictureArrivesSmallerAndTypedByItsBytes(t *testing.T) {
	e := OnTelegram(t)
	e.MainModel()["vision"] = true
	scan := image.NewGray(image.Rect(0, 0, 2400, 1200))
	_, _ = rand.NewChaCha8([32]byte{}).Read(scan.Pix)
	var original bytes.Buffer
	if err := jpeg.Encode(&original, scan, &jpeg.Options{Quality: 95}); err != nil {
		t.Fatal(err)
	}
	first := e.Start().Turn(Incoming{From: Ann, File: &File{Name: "scan.png", Data: original.Bytes()}}).Pictures()
	if len(first) != 1 {
		t.Fatalf("the request has %d pictures, want 1", len(first))
	}
	size, err := jpeg.DecodeConfig(bytes.NewReader(first[0].Data))
	if err != nil || first[0].Type != "image/jpeg" || size.Width >= scan.Rect.Dx() || len(first[0].Data) > original.Len()/2 {
		t.Errorf("the model got %s, %d wide, in %d of %d bytes (%v)", first[0].Type, size.Width, len(first[0].Data), original.Len(), err)
	}
	e.Stop()
	later := e.Start().Turn(Incoming{From: Ann}).Pictures()
	if len(later) != 1 || !bytes.Equal(later[0].Data, first[0].Data) {
		t.Errorf("a turn after a restart has %d pictures, want the same one", len(later))
	}
	if read(t, onDisk(t, e, "downloads/scan.png")) != original.String() {
		t.Error("the workspace does not have the original")
	}
}

func TestChatModelWithoutVisionIsToldOfAPicture(t *testing.T) {
	e := OnTelegram(t).Start()
	last := e.Turn(Incoming{From: Ann, File: picture(t)})
	Has(t, "the prompt", last.Prompt(), "picture", "cannot see", "downloads/shot.png")
	Lacks(t, "the request", string(last.Raw), "image_url")
}

func TestChatFilePostedWithoutAMentionIsFetchedWhenAskedAbout(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		content := Word()
		e.Start().Deliver(Incoming{From: Ben, Group: 7, File: &File{Name: "report.txt", Data: []byte(content)}})
		e.Flush(Ben)
		if early, _ := filepath.Glob(filepath.Join(e.DataDir(), "workspaces", "*", "*", "downloads", "*")); len(early) > 0 {
			t.Errorf("%q was fetched before anyone asked", early)
		}
		last := e.Turn(Incoming{From: Ann, Group: 7, Mention: true, Text: "summarise what Ben posted"}, Tool("read_file", "path", "downloads/report.txt"))
		Has(t, "the prompt", last.Prompt(), "downloads/report.txt")
		Has(t, "the file as read", last.Results()[0], content)
	})
}

func TestChatVoiceMessageIsTranscribed(t *testing.T) {
	OnEach(t, func(_ *testing.T, e *Env) {
		e.Set("voice.transcription", map[string]any{"base_url": e.Model.URL, "model": "ear"})
		words, answer := Word(), Word()
		e.Model.On(words, Say(answer))
		e.Start().Deliver(Incoming{From: Ann, Voice: true, File: e.Model.Recording(words)})
		e.AwaitText(DM(Ann), answer)
	})
}

func TestChatQQsOwnTranscriptComesBeforeTheModels(t *testing.T) {
	t.Parallel()
	e := New(t, NewQQ(t))
	e.Set("voice.transcription", map[string]any{"base_url": e.Model.URL, "model": "ear"})
	byQQ, byModel := Word(), Word()
	prompt := e.Start().Turn(Incoming{From: Ann, Voice: true, Heard: byQQ, File: e.Model.Recording(byModel)}).Prompt()
	Has(t, "the prompt", prompt, byQQ)
	Lacks(t, "the prompt", prompt, byModel)
}

func TestChatVoiceSpeaksTheAnswersOfOneChat(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		e.Set("voice.speech", map[string]any{"base_url": e.Model.URL, "model": "mouth", "voice": "nova"})
		e.Start().Slash(Ann, "/voice on")
		answer, format := Word(), "mp3"
		if e.Name() == "telegram" {
			format = "opus"
		}
		e.Send(Incoming{From: Ann}, Say("**"+answer+"**"))
		if got, want := string(e.AwaitFiles(DM(Ann), 1)[0].Data), Speech(answer, "nova", format); got != want {
			t.Errorf("the chat got the audio %q, want %q", got, want)
		}
		e.Once(DM(Ann), answer)
		if e.Name() != "discord" && !slices.ContainsFunc(e.Board().In(DM(Ann)), func(sent Sent) bool { return sent.Voice }) {
			t.Error("the audio is no voice message")
		}
		e.Slash(Ann, "/voice off")
		for _, user := range []int64{Ann, Ben} {
			e.Turn(Incoming{From: user})
			e.Flush(user)
		}
		if ann, ben := len(e.Board().Files(DM(Ann))), len(e.Board().Files(DM(Ben))); ann != 1 || ben != 0 {
			t.Errorf("Ann got %d spoken answers and Ben %d, want 1 and 0", ann, ben)
		}
	})
}
