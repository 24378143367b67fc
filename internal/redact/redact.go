// Package redact keeps known secrets out of logs, chats and prompts. Start at Secrets.
// Credentials masks unknown secrets, by how they look.
package redact

import (
	"cmp"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"magpie/internal/lazyregexp"
)

const (
	mask = "[redacted]"
	// minLength excludes placeholders such as the key "ollama", which are ordinary words.
	minLength = 8
)

// Secrets is a set of values to hide. The zero value is empty and ready, and it is safe for concurrent use.
type Secrets struct {
	mu     sync.RWMutex
	values []string // longest first, so that a secret that contains another is masked whole
}

// Add hides a value from now on, also as it is written in a URL or a quoted string.
func (s *Secrets) Add(secret string) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minLength {
		return
	}
	quoted := strconv.Quote(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), quoted[1 : len(quoted)-1]} {
		if !slices.Contains(s.values, form) {
			s.values = append(s.values, form)
		}
	}
	slices.SortFunc(s.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// Hide masks every secret in text.
func (s *Secrets) Hide(text string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, mask)
	}
	return text
}

// Writer masks secrets on their way to w. A secret must lie within one write, as it does in a log line.
func (s *Secrets) Writer(w io.Writer) io.Writer { return writer{s, w} }

type writer struct {
	secrets *Secrets
	to      io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.secrets.Hide(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// pattern matches a credential as its first group. For speed, it runs only on texts that contain one of its hints.
type pattern struct {
	hints []string
	find  func() *regexp.Regexp
}

func newPattern(hints, expression string) pattern {
	return pattern{strings.Split(hints, " "), lazyregexp.New(expression)}
}

const (
	privateKey = `-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|---- BEGIN SSH2 [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File-\d|AGE-SECRET-KEY-1`

	passwordHints = "passw passp passc pwd 密码 密碼 口令 パスワード"
	passwordNames = `(?:pass(?:word|wd|phrase|code)|pwd|密码|密碼|口令|パスワード)`
	tokenHints    = "token secret key pin 密钥 秘钥 金鑰 令牌 授权码 トークン"
	tokenNames    = `(?:token|secret|(?:api|access|secret|private|app|license)[ _-]?key|_key|\bpin(?: code|码)?|密钥|秘钥|金鑰|令牌|授权码|トークン)`

	// separator is what stands between a name and its value: "for the router is", a colon, 是.
	separator = `["'*]{0,2}(?:(?: (?:for|of|to|on|at)(?: [^\s,;]+){1,4}?)?(?: (?:(?:has been |was |is )?(?:changed|set|reset) to|is now|is|was)[:：]? |[ \t]*[:=：]+\s*)|[ \t]*(?:现在|已经|已)?(?:就是|是|为|為|改成了?|改为|设为|设置为|は)[:：]?[ \t]*)`
	// quoted is a value in quotes, and word one without.
	quoted = `"[^"\n]+"|'[^'\n]+'|“[^”\n]+”|「[^」\n]+」|` + "`[^`\n]+`"
	word   = `[^\s，。；、]*[^\s，。；、.,;]`
	// withDigit is a word that has a digit, and so is no ordinary one.
	withDigit = `(?:[!-~]{3,}\d|[!-~]{2}\d[!-~]|[!-~]\d[!-~]{2}|\d[!-~]{3})(?:[!-~]*[!-+/-:<-~])?`
)

var patterns = []pattern{
	newPattern("private putty age-secret", `((?:`+privateKey+`)(?s:.*?)(?:---- ?END [^\n]*KEY[A-Z ]*-+|\z))`),
	newPattern("://", `://[^\s/:@]*:([^\s/]+)@`),
	newPattern("_ sk- glpat- xox", `\b((?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[a-z]-|hf_|npm_|gsk_)[\w-]{20,})`),
	newPattern("akia asia akid ltai aiza eyj", `\b((?:AKIA|ASIA)[0-9A-Z]{16}|(?:AKID|LTAI)\w{12,}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`),
	newPattern(":aa", `(\d{6,}:AA[\w-]{30,})`),                     // Telegram
	newPattern(".g", `\b([MNO][\w-]{23,}\.G[\w-]{5}\.[\w-]{27,})`), // Discord
	newPattern("bearer authorization", `(?i)(?:bearer|authorization: basic) +([\w.~+/=-]{16,})`),
	newPattern("passphrase", `(?i)passphrase`+separator+`([^\n.,;]+)`),
	newPattern(passwordHints, `(?i)`+passwordNames+separator+`(`+quoted+`|`+word+`)`),
	newPattern(passwordHints, `(?i)`+passwordNames+` ?(`+withDigit+`)`),
	newPattern(tokenHints, `(?i)`+tokenNames+separator+`(`+quoted+`|`+withDigit+`|[\w+/=-]{16,})`),
	newPattern(tokenHints, `(?i)`+tokenNames+`(?:=| )([\w+/=-]{20,})`),
}

// HasPrivateKey reports whether a text holds the start of a private key.
func HasPrivateKey(text string) bool {
	key := patterns[0]
	return key.hasHint(strings.ToLower(text)) && key.find().MatchString(text)
}

func (p pattern) hasHint(lower string) bool {
	return slices.ContainsFunc(p.hints, func(hint string) bool { return strings.Contains(lower, hint) })
}

// Credentials masks what looks like a key, a token or a password, or is called one in English, Chinese or Japanese.
func Credentials(text string) string {
	lower := strings.ToLower(text)
	for _, p := range patterns {
		if !p.hasHint(lower) {
			continue
		}
		var masked strings.Builder
		end := 0
		for _, at := range p.find().FindAllStringSubmatchIndex(text, -1) {
			if !isProse(text[at[2]:at[3]]) {
				masked.WriteString(text[end:at[2]] + mask)
				end = at[3]
			}
		}
		text = masked.String() + text[end:]
	}
	return text
}

// isProse reports whether what follows "the password is" is just more of the sentence, or is masked already.
func isProse(value string) bool {
	first, _, _ := strings.Cut(strings.ToLower(value), " ")
	english := []string{"a", "an", "the", "in", "on", "at", "not", "no", "too", "my", "his", "her", "their", "our", "your",
		"kept", "stored", "saved", "written", "wrong", "incorrect", "required", "expired", "changed", "reset", "still", "same"}
	return slices.Contains(english, first) || strings.TrimRight(value, "})") == mask ||
		slices.ContainsFunc([]string{"什么", "多少", "啥", "不是", "否", "空", "错", "在"}, func(start string) bool { return strings.HasPrefix(value, start) })
}
