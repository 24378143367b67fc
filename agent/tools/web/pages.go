package web

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"magpie/internal/charset"
)

const (
	keepFor = 15 * time.Minute
	maxKept = 16 << 20
)

// page is the part of a text that starts at offset, with a line that says how to go on.
func page(text string, offset, size int) (string, error) {
	if offset >= len(text) {
		return "", fmt.Errorf("the offset must be below %d", len(text))
	}
	for offset > 0 && !utf8.RuneStart(text[offset]) {
		offset--
	}
	shown := charset.Head(text[offset:], size)
	if end := offset + len(shown); end < len(text) {
		return fmt.Sprintf("%s\n[%d of %d bytes; repeat the call with offset %d]", shown, len(shown), len(text), end), nil
	}
	return shown, nil
}

// pageKey stands for one request from one workspace, so nobody reads what another has fetched.
type pageKey [sha256.Size]byte

func keyOf(workspace string, request *http.Request, body string) pageKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", workspace, request.Method, request.URL, request.Header, body))
}

// keptPages holds long answers for a while, so that their parts fit together and cost one request.
type keptPages struct {
	mu    sync.Mutex
	pages []keptPage // oldest first
	size  int
}

type keptPage struct {
	key    pageKey
	text   string
	expiry *time.Timer
}

func (k *keptPages) get(key pageKey) (string, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, kept := range k.pages {
		if kept.key == key {
			kept.expiry.Reset(keepFor)
			return kept.text, true
		}
	}
	return "", false
}

func (k *keptPages) put(key pageKey, text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(key)
	for len(k.pages) > 0 && k.size+len(text) > maxKept {
		k.remove(k.pages[0].key)
	}
	k.pages = append(k.pages, keptPage{key, text, time.AfterFunc(keepFor, func() { k.drop(key) })})
	k.size += len(text)
}

func (k *keptPages) drop(key pageKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(key)
}

// remove needs the lock.
func (k *keptPages) remove(key pageKey) {
	if i := slices.IndexFunc(k.pages, func(kept keptPage) bool { return kept.key == key }); i >= 0 {
		k.pages[i].expiry.Stop()
		k.size -= len(k.pages[i].text)
		k.pages = slices.Delete(k.pages, i, i+1)
	}
}
