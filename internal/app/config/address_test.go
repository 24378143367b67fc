package config

import (
	"slices"
	"testing"
)

func TestConfigReadsProxiesListenersAndVoice(t *testing.T) {
	c := validConfig(t, configAt(t, `
owners: [onebot:1001]
models: [{model: m, vision: true, proxy: "socks5h://me:model%2Fproxy@localhost:1080"}]
voice:
  transcription: {api_key: off-key, proxy: "http://me:voice-proxy@localhost"}
  speech: {model: tts-1, api_key: speech-key, base_url: "http://localhost/v1/"}
channels:
  telegram: {token: t, listen: "127.0.0.1:8443", webhook_url: "https://localhost/hook/", proxy: "socks5://me:chat-proxy@localhost:1080/"}
  qq: {listen: ":8443"}
  onebot: {token: o, api_url: "ws://localhost:3001/", allow: [1002, g1002, "onebot:g7"]}
  second: {type: onebot, token: o, listen: "[::1]:8443"}
  third: {type: onebot}`))
	sameSetting(t, c.Models[0].Client().Vision(), true)
	sameSetting(t, c.Models[0].Proxy, "socks5h://me:model%2Fproxy@localhost:1080")
	sameSetting(t, c.Voice.Speech, Voice{BaseURL: "http://localhost/v1", APIKey: "speech-key", Model: "tts-1", Voice: "alloy"})
	sameSetting(t, []bool{c.Voice.Transcription.On(), c.Voice.Speech.On()}, []bool{false, true})
	sameSetting(t, c.Channels["telegram"].WebhookURL, "https://localhost/hook/")
	sameSetting(t, c.Channels["onebot"], Channel{Type: "onebot", Token: "o", APIURL: "ws://localhost:3001/", Allow: []string{"1002", "g1002", "g7"}, Pace: true})
	sameSetting(t, c.Channels["second"].Listen, "[::1]:8443")
	sameSetting(t, c.ChannelsOn(), []string{"onebot", "second", "telegram"})
	sameSetting(t, slices.Sorted(slices.Values(c.Secrets())), []string{"chat-proxy", "model/proxy", "o", "o", "off-key", "speech-key", "t", "voice-proxy"})
}

func TestConfigListenersClash(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"127.0.0.1:80", "localhost:080"}: true,
		{"0.0.0.0:80", "127.0.0.2:80"}:    true,
		{"127.0.0.1:80", "[::]:80"}:       true,
		{"127.0.0.1:80", "127.0.0.2:80"}:  false,
		{":80", ":81"}:                    false,
		{"", ""}:                          false,
	} {
		if got := listenersClash(pair[0], pair[1]); got != want {
			t.Errorf("%q: got %v", pair, got)
		}
	}
}
