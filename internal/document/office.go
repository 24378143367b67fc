package document

import (
	"archive/zip"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	htmlcharset "golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readOffice reads an archive that is a Word, Excel or PowerPoint file, as its main part tells.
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

// office is a zip file of XML parts that link to one another. It keeps the first error, so that its readers need not.
type office struct {
	archive *zip.Reader
	err     error
}

// part returns a part's root element. No name gives an empty one.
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

// links returns those of a part, or of the whole file if part is empty.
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

// picture marks where a picture stands, with the name by which it can be read.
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
