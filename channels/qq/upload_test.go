package qq

import (
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"magpie/channels"
	"magpie/store"
)

const png = "\x89PNG\r\n\x1a\n pixels"

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestUploads(t *testing.T) {
	const sheet = "季度 报告（终）.xlsx"
	large := noise(maxInline + 1)
	for name, c := range map[string]struct {
		content    string
		voice      bool
		firstIndex int
		faults     map[string][]fault
		wantType   int
		wantPuts   int
	}{
		"small":                    {content: "cells", wantType: 4},
		"an image by its bytes":    {content: png, wantType: 1},
		"speech":                   {content: "ID3", voice: true, wantType: 3},
		"speech refused":           {content: "ID3", voice: true, faults: map[string][]fault{"files": {refuse(850019)}}, wantType: 4},
		"speech refused when sent": {content: "ID3", voice: true, faults: map[string][]fault{"messages": {refuse(123)}}, wantType: 4},
		"format refused":           {content: png, faults: map[string][]fault{"files": {refuse(850019)}}, wantType: 4},
		"refused when sent":        {content: png, faults: map[string][]fault{"messages": {refuse(850031)}}, wantType: 4},
		"inline refused":           {content: "cells", faults: map[string][]fault{"files": {refuse(123)}}, wantType: 4, wantPuts: 1},
		"inline fails":             {content: png, faults: map[string][]fault{"files": {{500, 0}}}, wantType: 1, wantPuts: 1},
		"whole blocks":             {content: noise(3 * testBlock), wantType: 4, wantPuts: 3},
		"indexes from 1":           {content: large, firstIndex: 1, wantType: 4, wantPuts: 3},
		"beyond md5_10m":           {content: noise(headSize + 1), wantType: 4, wantPuts: 10},
		"chunks fail in passing": {content: large, wantType: 4, wantPuts: 5,
			faults: map[string][]fault{"put": {{503, 0}}, "upload_part_finish": {refuse(40093001)}}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, p *platform) {
				p.faults, p.firstIndex = c.faults, c.firstIndex
				p.hear(private, "q")
				part := channels.Part{To: private, ReplyTo: "q", Serial: 1, File: file(sheet, c.content)}
				part.File.Voice = c.voice
				p.mustSend(part)
				if len(p.shown) != 1 || p.count("put") != c.wantPuts {
					t.Fatalf("%d messages after %v", len(p.shown), p.requests)
				}
				if got := p.shown[0].File; got.Name != sheet || got.Type != c.wantType || got.Data != c.content {
					t.Errorf("got %q of type %d and %d bytes", got.Name, got.Type, len(got.Data))
				}
			})
		})
	}
}

func TestUploadAnsweredWith401(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.mustSend(channels.Part{To: group, Text: "one moment"})
		p.tokenEnds, p.requests = p.tokenEnds.AddDate(0, 0, -1), nil
		p.mustSend(channels.Part{To: group, File: file("a.txt", "content")})
		if want := []string{"files", "getAppAccessToken", "files", "messages"}; !slices.Equal(p.requests, want) {
			t.Errorf("requests %v, want %v", p.requests, want)
		}
		if len(p.shown) != 2 || p.shown[1].File.Data != "content" {
			t.Errorf("shown %v", p.shown)
		}
	})
}

func TestFailedChunkIsPreparedAnewByTheNextAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.faults["put"] = slices.Repeat([]fault{{http.StatusForbidden, 0}}, chunkTries)
		part := channels.Part{To: group, File: file("a.bin", noise(maxInline+1))}
		wantFailure(t, p.Send(t.Context(), part), channels.Transient, "HTTP 403")
		p.mustSend(part)
		if len(p.shown) != 1 || p.count("upload_prepare") != 2 {
			t.Errorf("%d messages after %v", len(p.shown), p.requests)
		}
	})
}

func TestUploadsThatCannotWork(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		wantFailure(t, p.Send(t.Context(), channels.Part{To: group, File: file("a", "")}), channels.Rejected, "empty")
		p.faults["upload_prepare"] = []fault{{http.StatusOK, 0}}
		wantFailure(t, p.Send(t.Context(), channels.Part{To: group, File: file("a", noise(maxInline+1))}), channels.Transient, "plan")
		p.faults["files"] = []fault{{http.StatusOK, 0}, {http.StatusOK, 0}}
		wantFailure(t, p.Send(t.Context(), channels.Part{To: group, File: file("a", "b")}), channels.Transient, "nothing to send")
	})
}

func TestOpenDownloadsWithoutTheToken(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		content, err := p.Open(t.Context(), store.Attachment{Ref: "http://storage.test/get"})
		if err != nil {
			t.Fatal(err)
		}
		defer content.Close()
		if data, _ := io.ReadAll(content); string(data) != "\"content\"\n" {
			t.Errorf("got %q", data)
		}
	})
}
