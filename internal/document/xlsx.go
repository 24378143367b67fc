package document

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// maxCalculated is the largest workbook, unpacked, whose empty cells are searched for formulas.
// That needs whole sheets in memory, whereas values are read as a stream.
const maxCalculated = 4 << 20

// formulaTimeout bounds the time for a workbook's formulas, since a column of running totals takes quadratic time.
const formulaTimeout = 10 * time.Second

// readXLSX returns every sheet as CSV, with values as Excel shows them.
func readXLSX(archive *zip.Reader, data []byte) (string, error) {
	var unpacked uint64
	for _, f := range archive.File {
		unpacked += min(f.UncompressedSize64, maxUnpacked+1)
		if unpacked > maxUnpacked {
			return "", bombError(maxUnpacked)
		}
	}
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{
		// These formats depend on the reader's locale, so use the unambiguous ISO forms.
		ShortDatePattern: "yyyy-mm-dd", LongDatePattern: "yyyy-mm-dd", LongTimePattern: "hh:mm:ss",
		// Without a culture, the date formats built into East Asian editions come out as bare numbers.
		CultureInfo: excelize.CultureNameZhCN,
	})
	if err != nil {
		return "", err
	}
	defer book.Close() //nolint:errcheck // it only removes temporary files, as the sandbox does too
	names := book.GetSheetList()
	if len(names) == 0 {
		return "", errors.New("it has no sheets")
	}
	var b strings.Builder
	if len(names) > 1 {
		fmt.Fprintf(&b, "[Sheets: %s]\n\n", strings.Join(names, ", "))
	}
	deadline := time.Now().Add(formulaTimeout)
	for i, name := range names {
		s := sheet{book, name, unpacked <= maxCalculated, deadline}
		room := (maxText*9/10 - b.Len()) / (len(names) - i) // a huge sheet leaves room for those after it
		text, err := s.text(room)
		if err != nil {
			return "", fmt.Errorf("sheet %q: %w", name, err)
		}
		b.WriteString(text + "\n")
	}
	return b.String(), nil
}

type sheet struct {
	book      *excelize.File
	name      string
	calculate bool
	deadline  time.Time // after it, formulas are shown instead of calculated
}

// text returns a heading and about room bytes of rows at most.
func (s sheet) text(room int) (string, error) {
	rows, err := s.book.Rows(s.name)
	if err != nil {
		return "", err
	}
	var body bytes.Buffer
	out := csv.NewWriter(&body)
	last, remark := 0, ""
	for number := 1; rows.Next(); number++ {
		cells, err := rows.Columns()
		if err != nil {
			return "", err
		}
		s.fillFormulas(number, cells)
		if !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			continue
		}
		if body.Len() > room {
			remark = " shown; use python for the rest"
			break
		}
		if gap := number - last - 1; gap > 3 {
			fmt.Fprintf(&body, "[Rows %d-%d are empty.]\n", last+1, number-1)
		} else {
			body.WriteString(strings.Repeat("\n", gap))
		}
		if err := out.WriteAll([][]string{cells}); err != nil {
			return "", err
		}
		last = number
	}
	if visible, err := s.book.GetSheetVisible(s.name); err == nil && !visible {
		remark += "; hidden"
	}
	return fmt.Sprintf("--- Sheet %q (rows: %d%s) ---\n%s", s.name, last, remark, &body), errors.Join(rows.Error(), rows.Close())
}

// fillFormulas calculates the formulas that have no stored result, as in any workbook that a script wrote.
func (s sheet) fillFormulas(row int, cells []string) {
	for i, value := range cells {
		if value != "" || !s.calculate {
			continue
		}
		cell, _ := excelize.CoordinatesToCellName(i+1, row) // a cell that is out of range has no formula
		if formula, err := s.book.GetCellFormula(s.name, cell); err == nil && formula != "" {
			cells[i] = "=" + strings.TrimPrefix(formula, "=")
			if time.Now().After(s.deadline) {
				continue
			}
			if result, err := s.book.CalcCellValue(s.name, cell); err == nil {
				cells[i] = result
			}
		}
	}
}
