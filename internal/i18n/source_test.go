package i18n

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// source is what a module's code asks of the catalogues.
type source struct {
	positions *token.FileSet
	texts     map[string]bool // true for a command's help
	faults    []string
}

// readSource finds the texts by the names of what is called, so it needs no package to compile.
func readSource(t *testing.T, module fs.FS) *source {
	t.Helper()
	s := &source{positions: token.NewFileSet(), texts: map[string]bool{}}
	err := fs.WalkDir(module, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || path == "internal/i18n"):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		code, err := fs.ReadFile(module, path)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(s.positions, path, code, parser.SkipObjectResolution)
		if err == nil {
			ast.Inspect(file, func(node ast.Node) bool { return s.visit(file.Name.Name, node) })
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *source) visit(pkg string, node ast.Node) (descend bool) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		return node.Recv == nil || !isWrapper(pkg, node.Name.Name)
	case *ast.CallExpr:
		if isText(node.Fun) {
			s.add(node.Args[0], false)
		} else if takesFormat(node) {
			s.addCall(node)
		}
	case *ast.CompositeLit:
		if list, ok := node.Type.(*ast.ArrayType); ok && isText(list.Elt) {
			s.addElements(node)
		} else if table, ok := node.Type.(*ast.MapType); ok && isText(table.Value) {
			s.addElements(node)
		}
	case *ast.KeyValueExpr:
		if call, ok := node.Value.(*ast.CallExpr); ok && isText(call.Fun) && types.ExprString(node.Key) == "Help" {
			s.add(node.Value, true)
			return false
		}
	}
	return true
}

func isText(typ ast.Expr) bool { return types.ExprString(typ) == "i18n.Text" }

// isWrapper reports whether a method passes its caller's format on to F.
func isWrapper(pkg, method string) bool {
	return (pkg == "store" || pkg == "feature") && method == "Say"
}

func takesFormat(call *ast.CallExpr) bool {
	called, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || len(call.Args) == 0 {
		return false
	}
	name := called.Sel.Name
	if types.ExprString(called.X) == "i18n" {
		return name == "Words" || name == "Errorf"
	}
	return name == "F" || name == "Say"
}

// addCall also checks the arguments, as go vet does not see that F is like Sprintf.
func (s *source) addCall(call *ast.CallExpr) {
	format, ok := s.add(call.Args[0], false)
	if !ok {
		return
	}
	wanted := 0
	for _, v := range verbs(format) {
		if wanted = max(wanted, v.arg); v.spec == "w" {
			s.fault(call, "%%w wraps nothing here; use %%v")
		}
	}
	if given := len(call.Args) - 1; given != wanted && !call.Ellipsis.IsValid() {
		s.fault(call, "the format takes %d arguments and is given %d", wanted, given)
	}
}

func (s *source) addElements(list *ast.CompositeLit) {
	for _, element := range list.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			element = pair.Value
		}
		s.add(element, false)
	}
}

func (s *source) add(expr ast.Expr, isHelp bool) (text string, ok bool) {
	if call, ok := expr.(*ast.CallExpr); ok && isText(call.Fun) {
		expr = call.Args[0]
	}
	literal, ok := expr.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		s.fault(expr, "%s is not a string literal, so no catalogue can hold it", types.ExprString(expr))
		return "", false
	}
	text, _ = strconv.Unquote(literal.Value) // the parser has accepted it
	if hasWords(text) {
		s.texts[text] = s.texts[text] || isHelp
	}
	return text, true
}

func (s *source) fault(at ast.Node, format string, args ...any) {
	position := s.positions.Position(at.Pos())
	s.faults = append(s.faults, fmt.Sprintf("%s:%d: ", position.Filename, position.Line)+fmt.Sprintf(format, args...))
}

func TestCataloguesAreComplete(t *testing.T) {
	s := readSource(t, os.DirFS("../.."))
	for _, fault := range s.faults {
		t.Error(fault)
	}
	helps := 0
	for text, isHelp := range s.texts {
		if !isHelp {
			continue
		}
		if helps++; !fitsMenu(text) {
			t.Errorf("the help %q is over %d characters", text, maxHelp)
		}
	}
	if helps == 0 {
		t.Error("no command's help was found; tell source.visit where the commands are")
	}
	for _, lang := range Translated() {
		for _, fault := range check(readCatalogue(t, lang), s.texts) {
			t.Errorf("%s.json: %s", lang, fault)
		}
	}
}

func TestSourceIsRead(t *testing.T) {
	s := readSource(t, fstest.MapFS{
		"router/a_test.go": {Data: []byte(`package router; var _ = lang.F("in a test")`)},
		"router/a.go": {Data: []byte(`package feature
			func (c *Call) Say(format string, args ...any) { c.Origin.Say(format, args...) }
			func other(format string) { lang.F(format) }
			var _ = i18n.Text(name)
			var _ = lang.F("%s and %s", a)
			var _ = i18n.Errorf("%w", err)
			var _ = []any{o.Say("Say %s", o.Lang.F("F")), i18n.Words("Words"), i18n.Errorf("Errorf")}
			var _ = []any{i18n.Text("Text"), [...]i18n.Text{"array"}, map[string]i18n.Text{"key": "map"}}
			var _ = []Op{{Help: i18n.Text("help")}}
			var _ = []any{fmt.Errorf("plain"), i18n.Parse("zh"), lang.F("%s: %d%%", a, b), lang.F("help")}`)},
	})
	var texts []string
	for text, isHelp := range s.texts {
		if texts = append(texts, text); isHelp != strings.HasSuffix(text, "help") {
			t.Errorf("%q is a command's help: %v", text, isHelp)
		}
	}
	slices.Sort(texts)
	if want := []string{"%s and %s", "Errorf", "F", "Say %s", "Text", "Words", "array", "help", "map"}; !slices.Equal(texts, want) {
		t.Errorf("texts = %q, want %q", texts, want)
	}
	want := []string{
		"router/a.go:3: format is not a string literal, so no catalogue can hold it",
		"router/a.go:4: name is not a string literal, so no catalogue can hold it",
		"router/a.go:5: the format takes 2 arguments and is given 1",
		"router/a.go:6: %w wraps nothing here; use %v",
	}
	if !slices.Equal(s.faults, want) {
		t.Errorf("faults = %q, want %q", s.faults, want)
	}
}
