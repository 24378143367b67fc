package document

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// readPPTX returns the slides in the order of the show, which is not that of their parts' names.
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
