package model

import "strings"

// dialect is how a provider departs from the common protocol. The zero value suits most.
// It goes by host, not by model, because strict servers refuse fields that they do not know.
type dialect struct {
	completionTokens bool // the cap is named max_completion_tokens
	toolStream       bool // silent until a call's arguments are whole, unless asked
	needsReasoning   bool // refuses messages of its own that come without reasoning_content
	needsSignature   bool // refuses calls that come without a thought signature
	inlineThinking   bool // wants its <think> text back
	quotaIsRate      bool // says insufficient_quota of a limit per minute
	reportsCost      bool // its usage has a cost in US dollars
}

func dialectOf(host string) dialect {
	at := func(domain string) bool { return strings.HasSuffix("."+strings.ToLower(host), "."+domain) }
	switch {
	case at("openai.com"), at("openai.azure.com"):
		return dialect{completionTokens: true}
	case at("minimaxi.com"), at("minimax.io"):
		return dialect{completionTokens: true, inlineThinking: true}
	case at("bigmodel.cn"), at("z.ai"):
		return dialect{toolStream: true}
	case at("deepseek.com"), at("moonshot.cn"), at("moonshot.ai"):
		return dialect{needsReasoning: true}
	case at("generativelanguage.googleapis.com"):
		return dialect{needsSignature: true}
	case at("aliyuncs.com"):
		return dialect{quotaIsRate: true}
	case at("openrouter.ai"):
		return dialect{reportsCost: true}
	}
	return dialect{}
}
