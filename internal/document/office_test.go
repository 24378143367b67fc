package document

import (
	"fmt"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
)

func sampleDOCX() []byte {
	run := func(text string) string { return "<r><t>" + text + "</t></r>" }
	p := func(properties, runs string) string { return "<p><pPr>" + properties + "</pPr>" + runs + "</p>" }
	item := func(list, level int, text string) string {
		return p(fmt.Sprintf(`<numPr><ilvl val="%d"/><numId val="%d"/></numPr>`, level, list), run(text))
	}
	cell := func(text string) string { return "<tc>" + p("", run(text)) + "</tc>" }
	box := "<txbxContent>" + p("", run("Boxed")) + "</txbxContent>"
	body := p(`<pStyle val="1"/>`, run("合")+run("同")) +
		p(`<tabs><tab/></tabs>`, run("Pay ")+"<del><r><delText>ten</delText></r></del><ins>"+run("five")+"</ins>"+
			`<r><rPr><vanish/></rPr><t>unseen</t></r><r><footnoteReference id="2"/><tab/></r><hyperlink r:id="h">`+run("here")+"</hyperlink>") +
		item(1, 0, "Scope") + item(1, 1, "Goods") + item(1, 1, "Work") + item(1, 0, "Price") + item(1, 1, "Tax") + item(2, 0, "Annex") +
		p(`<pStyle val="dot"/>`, run("Point")) +
		"<tbl><tr>" + cell("City") + cell("Q1") + cell("Q2") + `</tr><tr><tc><tcPr><gridSpan val="2"/></tcPr>` + p("", run("a|b")) + p("", run("c")) + "</tc>" + cell("7") + "</tr></tbl>" +
		"<sdt><sdtContent>" + p(`<pStyle val="mine"/>`, run("End")) + "</sdtContent></sdt>" +
		p("", "<r><AlternateContent><Choice>"+box+"</Choice><Fallback>"+box+`</Fallback></AlternateContent><blip r:embed="i"/></r>`)
	return zipOf(
		"_rels/.rels", rels("1", "officeDocument", "/word/document2.xml"),
		"word/document2.xml", "\ufeff"+part("<body>"+body+"</body>"),
		"word/_rels/document2.xml.rels", rels("s", "styles", "s.xml", "n", "numbering", "n.xml", "f", "footnotes", "f.xml",
			"t", "header", "t.xml", "h", "hyperlink", "https://example.com/pay", "i", "image", "media/1.png"),
		"word/s.xml", part(`<style styleId="1"><name val="heading 1"/></style><style styleId="2"><name val="Heading 2"/></style>
			<style styleId="mine"><basedOn val="2"/></style><style styleId="dot"><basedOn val="dot"/><pPr><numPr><numId val="3"/></numPr></pPr></style>`),
		"word/n.xml", part(`<abstractNum abstractNumId="0"><lvl ilvl="0"><start val="1"/><numFmt val="chineseCounting"/><lvlText val="第%1条"/></lvl>
			<lvl ilvl="1"><start val="1"/><isLgl/><lvlText val="%1.%2"/></lvl></abstractNum>
			<abstractNum abstractNumId="1"><lvl ilvl="0"><numFmt val="bullet"/></lvl></abstractNum>
			<num numId="1"><abstractNumId val="0"/></num><num numId="3"><abstractNumId val="1"/></num>
			<num numId="2"><abstractNumId val="0"/><lvlOverride ilvl="0"><startOverride val="11"/></lvlOverride></num>`),
		"word/f.xml", part(`<footnote id="0"><p/></footnote><footnote id="2">`+p("", run("In yuan."))+"</footnote>"),
		"word/t.xml", part(p("", run("Draft"))),
		"word/media/1.png", string(pngOf(lettering("A"))),
	)
}

func TestDOCX(t *testing.T) {
	const want = "# 合同\n\nPay five[^footnote2]\t[here](https://example.com/pay)\n\n" +
		"第一条 Scope\n\n  1.1 Goods\n\n  1.2 Work\n\n第二条 Price\n\n  2.1 Tax\n\n第十一条 Annex\n\n- Point\n\n" +
		"| City | Q1 | Q2 |\n| --- | --- | --- |\n| a\\|b<br>c |  | 7 |\n\n## End\n\nBoxed\n[Picture: member word/media/1.png]\n\n" +
		"[^footnote2]: In yuan.\n\n[Page header: Draft]"
	if got := textOf(t, sampleDOCX(), Options{}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if doc := must(parsed("file", sampleDOCX(), Options{Member: "word/media/1.png", Vision: true})); len(doc.Pictures) != 1 {
		t.Errorf("the picture gave %q", doc.Text)
	}
}

func TestBrokenPartIsAnError(t *testing.T) {
	for _, name := range []string{"word/d.xml", "word/other.xml"} {
		_, err := parsed("file", zipOf("_rels/.rels", rels("1", "officeDocument", "word/d.xml"), name, "<document><body><p>"), Options{})
		wantError(t, err, "Word file is damaged")
	}
}

func TestNumeral(t *testing.T) {
	for _, c := range []struct {
		n            int
		format, want string
	}{{28, "lowerLetter", "bb"}, {26, "upperLetter", "Z"}, {49, "upperRoman", "XLIX"}, {20, "chineseCounting", "二十"}, {100, "lowerRoman", "100"}, {-1, "upperLetter", "-1"}} {
		if got := numeral(c.n, c.format); got != c.want {
			t.Errorf("%d as %s: got %q", c.n, c.format, got)
		}
	}
}

func samplePPTX() []byte {
	shape := func(role, paragraphs string) string {
		return `<sp><nvSpPr><nvPr><ph type="` + role + `"/></nvPr></nvSpPr><txBody>` + paragraphs + "</txBody></sp>"
	}
	p := func(text string) string { return "<p><r><t>" + text + "</t></r></p>" }
	slide := func(shapes string) string { return part("<cSld><spTree>" + shapes + "</spTree></cSld>") }
	return zipOf(
		"_rels/.rels", rels("1", "officeDocument", "ppt/presentation.xml"),
		"ppt/presentation.xml", part(`<sldIdLst><sldId id="256" r:id="b"/><sldId id="257" r:id="a"/></sldIdLst>`),
		"ppt/_rels/presentation.xml.rels", rels("a", "slide", "slides/slide1.xml", "b", "slide", "slides/slide2.xml"),
		"ppt/slides/slide1.xml", slide("<graphicFrame><tbl><tr><tc>"+p("City")+"</tc></tr><tr><tc>"+p("北京")+`</tc></tr></tbl></graphicFrame><chart r:id="c"/><relIds r:dm="d"/>`),
		"ppt/slides/_rels/slide1.xml.rels", rels("c", "chart", "../chart.xml", "d", "diagramData", "../data.xml"),
		"ppt/chart.xml", part("<chart><title>"+p("Sales")+`</title><ser><tx><v>2024</v></tx><cat><pt idx="0"><v>Q1</v></pt><pt idx="1"><v>Q2</v></pt></cat><val><pt idx="1"><v>8</v></pt></val></ser></chart>`),
		"ppt/data.xml", part("<pt><t>"+p("Step")+"</t></pt>"),
		"ppt/slides/slide2.xml", slide(shape("title", p("Opening"))+"<grpSp>"+shape("body", p("Top")+`<p><pPr lvl="1"/><r><t>Sub</t></r></p>`)+"</grpSp>"),
		"ppt/slides/_rels/slide2.xml.rels", rels("n", "notesSlide", "../notes/n.xml"),
		"ppt/notes/n.xml", slide(shape("body", p("Smile"))+shape("sldNum", p("1"))),
	)
}

func TestPPTX(t *testing.T) {
	const want = "--- Slide 1 ---\n\n# Opening\n\nTop\n  Sub\n\nNotes: Smile\n\n" +
		"--- Slide 2 ---\n\n| City |\n| --- |\n| 北京 |\n\nChart: Sales\n2024: Q2 = 8\n\nStep"
	if got := textOf(t, samplePPTX(), Options{}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func sampleXLSX() []byte {
	f := excelize.NewFile()
	day := time.Date(2024, 2, 1, 0, 0, 0, 0, time.UTC)
	check(f.SetSheetRow("Sheet1", "A1", &[]any{"北京", day, day, 0.256, 1234.5, "007", 0.1 + 0.7, true}))
	for cell, format := range map[string]int{"B1": 14, "C1": 31, "D1": 10, "E1": 4} {
		check(f.SetCellStyle("Sheet1", cell, cell, must(f.NewStyle(&excelize.Style{NumFmt: format}))))
	}
	check(f.SetCellFormula("Sheet1", "B3", "E1*2"))
	check(f.SetCellFormula("Sheet1", "C3", "NOSUCH(1)"))
	check(f.SetCellValue("Sheet1", "A900", "far"))
	must(f.NewSheet("成本"))
	check(f.SetCellValue("成本", "A1", "two\nlines"))
	check(f.SetSheetVisible("成本", false))
	return must(f.WriteToBuffer()).Bytes()
}

func TestXLSX(t *testing.T) {
	const want = `[Sheets: Sheet1, 成本]

--- Sheet "Sheet1" (rows: 900) ---
北京,2024-02-01,2024年2月1日,25.60%,"1,234.50",007,0.8,TRUE

,2469,=NOSUCH(1)
[Rows 4-899 are empty.]
far

--- Sheet "成本" (rows: 1; hidden) ---
"two
lines"`
	if got := textOf(t, sampleXLSX(), Options{}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestDatesCountedFrom1904(t *testing.T) {
	f := excelize.NewFile()
	check(f.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)}))
	check(f.SetCellValue("Sheet1", "A1", 366.75))
	check(f.SetCellStyle("Sheet1", "A1", "A1", must(f.NewStyle(&excelize.Style{NumFmt: 22}))))
	wantInOrder(t, textOf(t, must(f.WriteToBuffer()).Bytes(), Options{}), "1905-01-01 18:00")
}

func TestSheetKeepsToItsRoom(t *testing.T) {
	f := excelize.NewFile()
	check(f.SetSheetCol("Sheet1", "A1", &[]string{"first", "second", "third"}))
	text := must(sheet{book: f, name: "Sheet1"}.text(10))
	wantInOrder(t, text, "rows: 2 shown; use python", "second")
	wantNone(t, text, "third")
}

func TestFormulasAreShownAsWrittenOnceTheTimeIsUp(t *testing.T) {
	f := excelize.NewFile()
	if err := f.SetCellFormula("Sheet1", "A1", "SUM(1,2)"); err != nil {
		t.Fatal(err)
	}
	cells := []string{""}
	sheet{book: f, name: "Sheet1", calculate: true}.fillFormulas(1, cells)
	if cells[0] != "=SUM(1,2)" {
		t.Errorf("got %q", cells[0])
	}
}
