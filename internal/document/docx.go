package document

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// docx turns the parts of a DOCX file into Markdown.
type docx struct {
	links  links // of the part being read
	styles map[string]*element
	lists  *lists
}

// readDOCX returns the body as it reads with all changes accepted, then the notes, comments, headers and footers.
func readDOCX(o *office, main string) string {
	parts := o.links(main)
	w := docx{parts, map[string]*element{}, newLists(o.part(parts.ofType("numbering")))}
	for _, style := range o.part(parts.ofType("styles")).all("style") {
		w.styles[style.attr("styleId")] = style
	}
	blocks := w.blocks(o.part(main))
	for _, kind := range []string{"footnote", "endnote", "comment"} {
		part := parts.ofType(kind + "s")
		w.links = o.links(part)
		for _, note := range o.part(part).all(kind) {
			if text := strings.Join(w.blocks(note), " "); text != "" {
				if author := note.attr("author"); author != "" {
					text = author + ": " + text
				}
				blocks = append(blocks, fmt.Sprintf("[^%s%s]: %s", kind, note.attr("id"), text))
			}
		}
	}
	for _, l := range parts {
		if l.kind == "header" || l.kind == "footer" {
			w.links = o.links(l.target)
			text := strings.Join(w.blocks(o.part(l.target)), " ")
			if line := fmt.Sprintf("[Page %s: %s]", l.kind, text); text != "" && !slices.Contains(blocks, line) {
				blocks = append(blocks, line)
			}
		}
	}
	return strings.Join(blocks, "\n\n")
}

// blocks returns the paragraphs and tables within parent, in order.
func (w docx) blocks(parent *element) (blocks []string) {
	for _, e := range parent.Children {
		switch e.name() {
		case "p":
			if text := w.paragraph(e); text != "" {
				blocks = append(blocks, text)
			}
		case "tbl":
			blocks = append(blocks, w.table(e))
		case "Fallback": // repeats its sibling, for older programs
		default:
			blocks = append(blocks, w.blocks(e)...)
		}
	}
	return blocks
}

func (w docx) paragraph(p *element) string {
	text := strings.TrimSpace(w.inline(p))
	if text == "" && p.child("pPr", "rPr", "del").exists() {
		return ""
	}
	level := min(max(w.property(p, "numPr", "ilvl").number("val"), 0), listLevels-1)
	label := w.lists.next(w.property(p, "numPr", "numId").attr("val"), level) // an empty item takes a number too
	if text == "" {
		return ""
	}
	if heading := w.heading(p); heading > 0 {
		return strings.Repeat("#", heading) + " " + label + text
	}
	if label != "" {
		return strings.Repeat("  ", level) + label + text
	}
	return text
}

// withStyles returns a paragraph and the styles that it inherits from, nearest first.
func (w docx) withStyles(p *element) []*element {
	chain := []*element{p}
	for s := w.styles[p.child("pPr", "pStyle").attr("val")]; s != nil && !slices.Contains(chain, s); s = w.styles[s.child("basedOn").attr("val")] {
		chain = append(chain, s)
	}
	return chain
}

func (w docx) property(p *element, names ...string) *element {
	for _, e := range w.withStyles(p) {
		if found := e.child("pPr").child(names...); found.exists() {
			return found
		}
	}
	return new(element)
}

// heading returns a heading's level, or 0. Styles' ids vary with Word's language, but their names do not.
func (w docx) heading(p *element) (level int) {
	const bodyText = 9
	for _, e := range w.withStyles(p) {
		if outline := e.child("pPr", "outlineLvl"); outline.exists() {
			level = outline.number("val")
			if level >= bodyText {
				return 0
			}
			return min(level+1, 6)
		}
		name := strings.ToLower(e.child("name").attr("val"))
		if _, err := fmt.Sscanf(name, "heading %d", &level); err == nil || name == "title" {
			return min(max(level, 1), 6)
		}
	}
	return 0
}

func (w docx) inline(parent *element) string {
	var b strings.Builder
	for _, e := range parent.Children {
		switch e.name() {
		case "t":
			b.WriteString(e.Text)
		case "tab", "ptab":
			b.WriteString("\t")
		case "br", "cr":
			b.WriteString("\n")
		case "noBreakHyphen":
			b.WriteString("-")
		case "footnoteReference", "endnoteReference", "commentReference":
			fmt.Fprintf(&b, "[^%s%s]", strings.TrimSuffix(e.name(), "Reference"), e.attr("id"))
		case "hyperlink":
			if url := w.links.from(e); url != "" {
				fmt.Fprintf(&b, "[%s](%s)", w.inline(e), url)
			} else {
				b.WriteString(w.inline(e))
			}
		case "blip":
			b.WriteString(w.links.picture(e))
		case "txbxContent":
			b.WriteString("\n" + strings.Join(w.blocks(e), "\n") + "\n")
		case "pPr", "del", "moveFrom", "Fallback", "rt": // rt is ruby text, the reading printed over a word
		default:
			if hidden := e.child("rPr", "vanish"); !hidden.exists() || hidden.attr("val") == "0" || hidden.attr("val") == "false" {
				b.WriteString(w.inline(e))
			}
		}
	}
	return b.String()
}

func (w docx) table(table *element) string {
	const maxColumns = 63 // Word's own limit
	blanks := func(n int) []string { return make([]string, min(max(n, 0), maxColumns)) }
	var rows [][]string
	for _, tr := range table.all("tr") {
		if tr.child("trPr", "del").exists() {
			continue
		}
		row := blanks(tr.child("trPr", "gridBefore").number("val"))
		for _, tc := range tr.all("tc") {
			row = append(row, strings.Join(w.blocks(tc), "\n"))
			row = append(row, blanks(tc.child("tcPr", "gridSpan").number("val")-1)...)
		}
		rows = append(rows, row)
	}
	return markdownTable(rows)
}

const listLevels = 9

// lists works out the labels of Word's numbered paragraphs. The file holds only the rules,
// and people refer to a clause by its number.
type lists struct {
	instances, definitions map[string]*element
	counts                 map[string]*[listLevels]int // by definition id, since its instances share the counters
	started                map[string]bool             // by instance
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
	if !l.started[id] && atLevel(instance, "lvlOverride", level).child("startOverride").exists() {
		counts[level] = 0
	}
	l.started[id] = true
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
