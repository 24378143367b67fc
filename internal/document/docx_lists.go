package document

import (
	"strconv"
	"strings"
)

const listLevels = 9

// lists works out the labels of Word's numbered paragraphs. The file holds only the rules,
// and people refer to a clause by its number.
type lists struct {
	instances, definitions map[string]*element
	counts                 map[string]*[listLevels]int // by definition, whose instances count on together
	begun                  map[string]bool             // by instance
}

func newLists(numbering *element) *lists {
	l := &lists{map[string]*element{}, map[string]*element{}, map[string]*[listLevels]int{}, map[string]bool{}}
	for _, e := range numbering.all("num") {
		l.instances[e.attr("numId")] = e
	}
	for _, e := range numbering.all("abstractNum") {
		l.definitions[e.attr("abstractNumId")] = e
		l.counts[e.attr("abstractNumId")] = new([listLevels]int)
	}
	return l
}

// next counts an item and returns its label with a space after it, or nothing if id names no list.
func (l *lists) next(id string, level int) string {
	instance := l.instances[id]
	if instance == nil {
		return ""
	}
	definitionID := instance.child("abstractNumId").attr("val")
	definition, counts := l.definitions[definitionID], l.counts[definitionID]
	if definition == nil {
		return "- "
	}
	if !l.begun[id] && atLevel(instance, "lvlOverride", level).child("startOverride").exists() {
		counts[level] = 0
	}
	l.begun[id] = true
	counts[level]++
	clear(counts[level+1:])

	own, _ := levelRule(instance, definition, level)
	if format := own.child("numFmt").attr("val"); format == "bullet" || !own.exists() {
		return "- "
	}
	label := own.child("lvlText").attr("val") // such as "%1.%2"
	for i := range level + 1 {
		rule, start := levelRule(instance, definition, i)
		format := rule.child("numFmt").attr("val")
		if own.child("isLgl").exists() {
			format = "decimal"
		}
		label = strings.ReplaceAll(label, "%"+strconv.Itoa(i+1), numeral(start+max(counts[i]-1, 0), format))
	}
	if label == "" {
		return ""
	}
	return label + " "
}

// levelRule returns how a level is labelled and its first number.
func levelRule(instance, definition *element, level int) (rule *element, start int) {
	override := atLevel(instance, "lvlOverride", level)
	rule = override.child("lvl")
	if !rule.exists() {
		rule = atLevel(definition, "lvl", level)
	}
	if first := override.child("startOverride"); first.exists() {
		return rule, first.number("val")
	}
	return rule, rule.child("start").number("val")
}

func atLevel(parent *element, name string, level int) *element {
	for _, e := range parent.all(name) {
		if e.number("ilvl") == level {
			return e
		}
	}
	return new(element)
}

// numeral writes n in one of Word's formats, or in digits if the format is rare or n is large.
func numeral(n int, format string) string {
	if format == "none" {
		return ""
	}
	if n < 1 || n > 99 {
		return strconv.Itoa(n)
	}
	switch format {
	case "upperLetter":
		return strings.Repeat(string(rune('A'+(n-1)%26)), (n+25)/26)
	case "lowerLetter":
		return strings.ToLower(numeral(n, "upperLetter"))
	case "upperRoman":
		return strings.Split(",X,XX,XXX,XL,L,LX,LXX,LXXX,XC", ",")[n/10] + strings.Split(",I,II,III,IV,V,VI,VII,VIII,IX", ",")[n%10]
	case "lowerRoman":
		return strings.ToLower(numeral(n, "upperRoman"))
	case "chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand":
		return strings.Split(",十,二十,三十,四十,五十,六十,七十,八十,九十", ",")[n/10] + strings.Split(",一,二,三,四,五,六,七,八,九", ",")[n%10]
	}
	return strconv.Itoa(n)
}
