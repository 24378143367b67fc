package recall

import (
	"strings"
	"sync"
)

// fillers are the stop words that Snowball's list lacks: modals, the ends of contractions, and small talk.
var fillers = sync.OnceValue(func() []string {
	return strings.Fields(`would could might must shall also ever many much d ll m re ve
		hi hello hey bye ok okay yes yeah oh wow please thanks thank`)
})

// irregular maps the English forms that no suffix rule reaches to their base.
// Forms that are as often another word ("left", "rose", "bit") are not listed.
var irregular = sync.OnceValue(func() map[string]string {
	const families = `become became, begin began begun, break broke broken, bring brought, build built, buy bought,
		catch caught, choose chose chosen, come came, dig dug, draw drew drawn, drink drank drunk, drive drove driven,
		eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
		forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go goes went gone,
		grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led,
		learn learnt, lend lent, lose lost, make made, mean meant, meet met, pay paid, ride rode ridden, run ran,
		say said, see saw seen, seek sought, sell sold, send sent, shoot shot, show shown, sing sang sung, sit sat,
		sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam swum, take took taken,
		teach taught, tell told, think thought, throw threw thrown, understand understood, wake woke woken,
		wear wore worn, win won, write wrote written,
		child children, foot feet, knife knives, man men, mouse mice, tooth teeth, wife wives, woman women`
	bases := map[string]string{}
	for family := range strings.SplitSeq(families, ",") {
		forms := strings.Fields(family)
		for _, form := range forms[1:] {
			bases[form] = forms[0]
		}
	}
	return bases
})

// askers blanks the Chinese and Japanese words that ask or greet, and so say nothing of the subject.
// A word comes before any that it starts with.
var askers = sync.OnceValue(func() *strings.Replacer {
	var pairs []string
	for word := range strings.FieldsSeq(`什么时候 为什么 什么样 什么 什麼 怎么样 怎么 怎麼 怎样 如何 为何 何时 多少 多久 是否
		哪一 哪个 哪些 哪里 哪儿 哪天 哪年 哪位 哪种 哪 几点 谁 誰 啥 请问 一下 你好 您好 谢谢 好的
		こんにちは ありがとう ですか ますか です ます いつ どこ`) {
		pairs = append(pairs, word, " ")
	}
	return strings.NewReplacer(pairs...)
})

// isParticle reports whether a character is a pronoun or a piece of grammar, which means nothing by itself.
func isParticle(r rune) bool {
	return strings.ContainsRune("的了是在有和与及也就把被我你您他她它们这那个吗么呢吧啊呀嗯哦のはがをにへとでもか", r)
}
