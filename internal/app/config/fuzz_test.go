package config

import (
	"strings"
	"testing"
)

// FuzzConfig checks that each refusal names the file, and that none shows a key from the environment.
func FuzzConfig(f *testing.F) {
	const key = "sk-fuzz-4c1d9e7a"
	f.Setenv("KEY", key)
	f.Add("timezone: UTC\nowners: [telegram:1]\nchannels:\n  telegram: {token: '${KEY}', allow: ['*']}\nagent: {deadline: 5m}")
	f.Add("models:\n- &m {name: a, base_url: 'http://127.0.0.1:1', api_key: '${KEY}', model: m, extra: {a: [1]}}\n- *m\nsandbox: {memory: '${KEY:-1GB}'}")
	f.Fuzz(func(t *testing.T, text string) {
		path := configAt(t, text)
		if _, err := load(path); err != nil && (!strings.Contains(err.Error(), path) || strings.Contains(err.Error(), key)) {
			t.Error(err)
		}
	})
}
