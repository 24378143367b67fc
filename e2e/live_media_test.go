//go:build unix

package e2e

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"magpie/agent/model"
	. "magpie/e2e/rig"
)

// liveServer returns the settings for a server of .ci/real-media, whose URL is in a variable.
func liveServer(t *testing.T, variable string) map[string]any {
	t.Helper()
	if os.Getenv(variable) == "" {
		t.Skip(variable + " names no server")
	}
	return map[string]any{"base_url": os.Getenv(variable), "model": "live"}
}

func liveClient(t *testing.T, variable string) *model.Client {
	t.Helper()
	return model.New(model.Config{BaseURL: liveServer(t, variable)["base_url"].(string), Model: "live", HTTP: http.DefaultClient})
}

func TestLiveMediaVoiceMessageReachesTheModel(t *testing.T) {
	e := New(t, NewTelegram(t)).Set("voice.transcription", liveServer(t, "MAGPIE_LIVE_TRANSCRIPTION"))
	voice, err := liveClient(t, "MAGPIE_LIVE_SPEECH").Speak(t.Context(), "Please water the garden tomorrow morning.", "alloy", "opus")
	if err != nil {
		t.Fatal(err)
	}
	const cue = "[Voice message"
	e.Model.On(cue, Say("I will."))
	e.Start().Deliver(Incoming{From: Ann, Voice: true, File: &File{Name: "voice.oga", Data: voice}})
	e.AwaitText(DM(Ann), "I will.")
	Has(t, "the prompt", strings.ToLower(e.AwaitRequest(cue, 0).Prompt()), "the garden tomorrow morning")
}

func TestLiveMediaSpokenAnswerHasItsWords(t *testing.T) {
	for codec, platform := range map[string]func(testing.TB) Platform{"opus": NewTelegram, "mp3": NewDiscord} {
		t.Run(codec, func(t *testing.T) {
			ear := liveClient(t, "MAGPIE_LIVE_TRANSCRIPTION")
			e := New(t, platform(t)).Set("voice.speech", liveServer(t, "MAGPIE_LIVE_SPEECH"))
			e.Start().Slash(Ann, "/voice on")
			e.Send(Incoming{From: Ann}, Say("The meeting is on **Friday afternoon**."))
			audio := e.AwaitFiles(DM(Ann), 1)[0]

			probe := exec.Command("ffprobe", "-loglevel", "error", "-show_entries", "stream=codec_name", "-of", "csv", "-")
			Has(t, "the audio's format", e.Pipe(string(audio.Data), probe), codec)
			heard, err := ear.Transcribe(t.Context(), audio.Name, bytes.NewReader(audio.Data))
			if err != nil {
				t.Fatal(err)
			}
			Has(t, "the speech", strings.ToLower(heard), "meeting", "on friday afternoon")
		})
	}
}

func TestLiveMediaMemoryIsFoundByMeaning(t *testing.T) {
	e := New(t, NewTelegram(t)).Set("memory.embedding", liveServer(t, "MAGPIE_LIVE_EMBEDDING"))
	// The last is too long for the model, and must not keep the others from their vectors.
	facts := []string{"Owns a golden retriever puppy", "Cannot eat peanuts: severe allergy", "Plays violin in an orchestra",
		"Works night shifts as a nurse", "Readings: " + strings.Repeat("1, ", 320)}
	var saves []Call
	for _, fact := range facts {
		saves = append(saves, Tool("memory", "action", "save", "text", fact))
	}
	e.Start().Turn(Incoming{From: Ann}, saves...)

	for question, fact := range map[string]string{"Which musical instrument do I perform on?": facts[2], "我对花生过敏吗？": facts[1]} {
		// The vectors are made after the answer.
		e.Await("a search to find "+fact, func() bool {
			time.Sleep(time.Second)
			return strings.Contains(e.Run("memory", "search", "--scope", e.Person(Ann), "--limit", "1", question), fact)
		})
		e.Slash(Ann, "/new")
		answer := Word()
		e.Model.On(question, Say(answer))
		e.Deliver(Incoming{From: Ann, Text: question})
		e.AwaitText(DM(Ann), answer)
		prompt := e.AwaitRequest(question, 0).Prompt()
		Has(t, "the prompt", prompt, fact)
		Lacks(t, "the prompt", prompt, facts[0], facts[3])
	}
}
