package redact

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestHide(t *testing.T) {
	var secrets Secrets
	for _, secret := range []string{"123456:ABCDEF\n", "123456:ABCDEF-longer", "ollama", ""} {
		secrets.Add(secret)
	}
	for text, want := range map[string]string{
		"/bot123456:ABCDEF/getMe":  "/bot[redacted]/getMe",
		"?token=123456%3AABCDEF&x": "?token=[redacted]&x",
		"123456:ABCDEF-longer!":    "[redacted]!",
		"I run ollama":             "I run ollama",
	} {
		if got := secrets.Hide(text); got != want {
			t.Errorf("Hide(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestLogLinesHoldNoSecretEvenIfQuotingChangesIt(t *testing.T) {
	var (
		secrets Secrets
		out     strings.Builder
	)
	const secret = `pass"word\42`
	secrets.Add(secret)
	slog.New(slog.NewTextHandler(secrets.Writer(&out), nil)).Info("using "+secret, "error", errors.New("bad key "+secret))
	if line := out.String(); strings.Contains(line, "word") || strings.Count(line, mask) != 2 {
		t.Errorf("the log shows %s", line)
	}
}

func TestCredentialsAreMasked(t *testing.T) {
	long := strings.Repeat("a1B2c3", 6)
	// In each text, the secret stands between « and ».
	for _, text := range []string{
		"use «ghp_" + long + "» to deploy",
		"«sk-proj-" + long + "»",
		"密钥«sk-" + long + "»别外传",
		"«AKIA" + "ABCDEFGH23456789»",
		"«123456789:AA" + long + "»",
		"«eyJ" + long + "." + long + "." + long + "»",
		"Authorization: Bearer «" + long + "»",
		"postgres://ann:«p@ss:w0rd»@db.example/shop",
		"redis://:«swordfish»@localhost",
		"My password is «swordfish».",
		"The password for the office wifi is «hunter2», says Ben",
		"Password: «\"two words\"» and more",
		"my password was changed to «swordfish»",
		`{"password": «"swordfish"»}`,
		"DB_PASSWORD=«swordfish»",
		"login ann, password «hunter2»",
		"the passphrase is «correct horse battery staple». Fine",
		"api key: «abc123def»",
		"deploy token is «" + long + "»",
		"export STRIPE_KEY=«abcdefghijklmnopqrstuvwx»",
		"my PIN is «4821»",
		"我的密码是«abc123»，别告诉别人",
		"WiFi密码：«芝麻开门»。",
		"路由器密码«88886666»",
		"密码改成了«Tr0ub4dor»",
		"邮箱授权码是«abcdefghijklmnop»",
		"パスワードは«hunter2»",
		"key:\n«-----BEGIN RSA " + "PRIVATE KEY-----\nMIIB\n-----END RSA " + "PRIVATE KEY-----»\nthanks",
		"«-----BEGIN OPENSSH " + "PRIVATE KEY-----\nMIIB»",
	} {
		before, rest, _ := strings.Cut(text, "«")
		secret, after, _ := strings.Cut(rest, "»")
		want := before + mask + after
		if got := Credentials(before + secret + after); got != want {
			t.Errorf("%q became %q", text, got)
		}
		if again := Credentials(want); again != want {
			t.Errorf("%q became %q the second time", text, again)
		}
		if got := HasPrivateKey(before + secret + after); got != strings.Contains(text, "BEGIN") {
			t.Errorf("HasPrivateKey(%q) is %v", text, got)
		}
	}
}

func TestOrdinaryTextsKeepTheirWords(t *testing.T) {
	for _, text := range []string{
		"The locker code is xkcdqwrtzp",
		"The password is in the vault, and the secret is patience.",
		"She forgot her password again in 2024",
		"The token is expired; the limit is 4096 tokens",
		"The shopping is 2024's worst",
		"see https://example.org:8080/a@b and task-force-of-the-year-twenty-five",
		"commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
		"忘记密码怎么办？密码是什么？他研究密码学。",
		"-----BEGIN PUBLIC KEY-----",
	} {
		if got := Credentials(text); got != text || HasPrivateKey(text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}
