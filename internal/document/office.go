package document

import (
	"archive/zip"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	htmlcharset "golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readOffice reads an archive if its main part shows that it is a Word, Excel or PowerPoint file.
func readOffice(archive *zip.Reader, data []byte) (text string, isOffice bool, err error) {
	o := &office{archive: archive}
	main := o.links("").ofType("officeDocument")
	var what string
	switch folder, _, _ := strings.Cut(main, "/"); {
	case path.Ext(main) == ".bin":
		return "", true, errors.New("the workbook is in Excel's binary format (.xlsb): ask for it as .xlsx or CSV")
	case folder == "word":
		what, text = "Word file", readDOCX(o, main)
	case folder == "ppt":
		what, text = "PowerPoint file", readPPTX(o, main)
	case folder == "xl":
		what = "Excel file"
		text, o.err = readXLSX(archive, data)
	default:
		return "", false, nil
	}
	if o.err != nil {
		return "", true, unpackError(what, o.err)
	}
	return cmp.Or(strings.TrimSpace(text), "[The "+what+" has no text.]"), true, nil
}

// office is a zip file of XML parts that link to one another. It remembers the first error, so callers check only once.
type office struct {
	archive *zip.Reader
	err     error
}

// part returns a part's root element, or an empty element if name is empty.
func (o *office) part(name string) *element {
	root := new(element)
	if name == "" || o.err != nil {
		return root
	}
	file, err := o.archive.Open(name)
	if err != nil {
		o.err = err
		return root
	}
	defer file.Close()                                                 //nolint:errcheck // it is only read
	if info, err := file.Stat(); err == nil && info.Size() > maxFile { // package zip gives no more than is declared
		o.err = bombError(maxFile)
		return root
	}
	decoder := xml.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		if strings.EqualFold(label, "utf-16") { // decoded already, by its mark
			return r, nil
		}
		return htmlcharset.NewReaderLabel(label, r)
	}
	o.err = decoder.Decode(root)
	return root
}

// link leads from a part to another part or to a URL.
type link struct{ id, kind, target string }

type links []link

// links returns the links of a part, or of the whole file if part is empty.
func (o *office) links(part string) (all links) {
	folder, base := path.Split(part)
	name := folder + "_rels/" + base + ".rels"
	if _, err := fs.Stat(o.archive, name); err != nil {
		return nil
	}
	for _, e := range o.part(name).all("Relationship") {
		target := e.attr("Target")
		if absolute, ok := strings.CutPrefix(target, "/"); ok {
			target = absolute
		} else if e.attr("TargetMode") != "External" {
			target = path.Join(folder, target)
		}
		all = append(all, link{e.attr("Id"), path.Base(e.attr("Type")), target})
	}
	return all
}

func (all links) withID(id string) (target string) {
	for _, l := range all {
		if l.id == id {
			return l.target
		}
	}
	return ""
}

func (all links) ofType(kind string) (target string) {
	for _, l := range all {
		if l.kind == kind {
			return l.target
		}
	}
	return ""
}

// from returns the target that an element refers to.
func (all links) from(e *element) (target string) {
	for _, a := range e.Attrs {
		if path.Base(a.Name.Space) == "relationships" {
			target = cmp.Or(target, all.withID(a.Value))
		}
	}
	return target
}

// picture returns a picture's placeholder, with the member name by which it can be read.
func (all links) picture(blip *element) string {
	if blip.attr("embed") == "" {
		return "[Picture]"
	}
	return "[Picture: member " + all.from(blip) + "]"
}

// element is an XML element. Names are matched without their namespaces, which differ between the standard's editions.
type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Children []*element `xml:",any"`
	Text     string     `xml:",chardata"`
}

func (e *element) name() string { return e.XMLName.Local }

func (e *element) exists() bool { return e.name() != "" }

// child follows a path of names, and returns an empty element if it leads nowhere.
func (e *element) child(names ...string) *element {
	if len(names) == 0 {
		return e
	}
	for _, c := range e.Children {
		if c.name() == names[0] {
			return c.child(names[1:]...)
		}
	}
	return new(element)
}

// all returns the outermost elements of a name within e.
func (e *element) all(name string) (found []*element) {
	for _, c := range e.Children {
		if c.name() == name {
			found = append(found, c)
		} else {
			found = append(found, c.all(name)...)
		}
	}
	return found
}

func (e *element) attr(name string) string {
	for _, a := range e.Attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// number returns an attribute's value, or 0 if it is no number.
func (e *element) number(name string) int {
	n, _ := strconv.Atoi(e.attr(name))
	return n
}

// markdownTable takes the first row as the header.
func markdownTable(rows [][]string) string {
	var b strings.Builder
	width := 0
	for _, row := range rows {
		width = max(width, len(row))
	}
	escape := strings.NewReplacer("|", `\|`, "\n\n", "<br>", "\n", "<br>")
	for i, row := range rows {
		for _, cell := range row {
			b.WriteString("| " + escape.Replace(strings.TrimSpace(cell)) + " ")
		}
		b.WriteString(strings.Repeat("|  ", width-len(row)) + "|\n")
		if i == 0 {
			b.WriteString(strings.Repeat("| --- ", width) + "|\n")
		}
	}
	return strings.TrimSpace(b.String())
}

// readPPTX returns the slides in presentation order, which may differ from the order of their parts' names.
func readPPTX(o *office, main string) string {
	var blocks []string
	parts := o.links(main)
	for i, id := range o.part(main).child("sldIdLst").all("sldId") {
		number, name := i+1, parts.from(id)
		if name == "" {
			o.err = fmt.Errorf("slide %d: %w", number, fs.ErrNotExist)
		}
		s, root := slide{o, o.links(name)}, o.part(name)
		hidden := ""
		if show := root.attr("show"); show == "0" || show == "false" {
			hidden = " (hidden)"
		}
		blocks = append(blocks, fmt.Sprintf("--- Slide %d%s ---", number, hidden))
		blocks = append(blocks, s.blocks(root.child("cSld", "spTree"))...)
		if notes := s.blocks(o.part(s.links.ofType("notesSlide")).child("cSld", "spTree")); len(notes) > 0 {
			blocks = append(blocks, "Notes: "+strings.Join(notes, "\n"))
		}
	}
	return strings.Join(blocks, "\n\n")
}

type slide struct {
	office *office
	links  links
}

func (s slide) blocks(parent *element) (blocks []string) {
	for _, e := range parent.Children {
		switch e.name() {
		case "sp":
			blocks = append(blocks, shapeText(e))
		case "tbl":
			blocks = append(blocks, slideTable(e))
		case "blip":
			blocks = append(blocks, s.links.picture(e))
		case "chart":
			blocks = append(blocks, chartText(s.office.part(s.links.from(e))))
		case "relIds": // SmartArt, whose words lie in a part of their own
			blocks = append(blocks, drawingText(s.office.part(s.links.withID(e.attr("dm")))))
		case "Fallback": // repeats its sibling, for older programs
		default:
			blocks = append(blocks, s.blocks(e)...)
		}
	}
	return slices.DeleteFunc(blocks, func(block string) bool { return block == "" })
}

func shapeText(shape *element) string {
	text := drawingText(shape.child("txBody"))
	switch shape.child("nvSpPr", "nvPr", "ph").attr("type") {
	case "title", "ctrTitle":
		if text != "" {
			return "# " + strings.ReplaceAll(text, "\n", " ")
		}
	case "sldNum", "dt", "hdr", "ftr":
		return ""
	}
	return text
}

// drawingText returns the paragraphs within parent, one a line and indented by level.
func drawingText(parent *element) string {
	var lines []string
	for _, p := range parent.all("p") {
		var line strings.Builder
		for _, run := range p.Children {
			if run.name() == "br" {
				line.WriteString("\n")
			}
			for _, t := range run.all("t") {
				line.WriteString(t.Text)
			}
		}
		if text := strings.TrimSpace(line.String()); text != "" {
			lines = append(lines, strings.Repeat("  ", min(max(p.child("pPr").number("lvl"), 0), listLevels))+text)
		}
	}
	return strings.Join(lines, "\n")
}

func slideTable(table *element) string {
	var rows [][]string
	for _, tr := range table.all("tr") {
		var row []string
		for _, tc := range tr.all("tc") {
			row = append(row, drawingText(tc))
		}
		rows = append(rows, row)
	}
	return markdownTable(rows)
}

// chartText returns a chart's title and the figures that it was last drawn from, a series a line.
func chartText(chart *element) string {
	lines := []string{strings.TrimSpace("Chart: " + drawingText(chart.child("chart", "title")))}
	for _, series := range chart.all("ser") {
		labels := map[string]string{} // by index, since an empty point is left out
		for _, axis := range []string{"cat", "xVal"} {
			for _, point := range series.child(axis).all("pt") {
				labels[point.attr("idx")] += point.child("v").Text + " "
			}
		}
		var name string
		for _, v := range series.child("tx").all("v") {
			name = v.Text
		}
		var points []string
		for _, axis := range []string{"val", "yVal"} {
			for _, point := range series.child(axis).all("pt") {
				points = append(points, labels[point.attr("idx")]+"= "+point.child("v").Text)
			}
		}
		lines = append(lines, name+": "+strings.Join(points, "; "))
	}
	return strings.Join(lines, "\n")
}
