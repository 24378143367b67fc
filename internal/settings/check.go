package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Checker is a section with rules that its tags cannot express.
type Checker interface {
	// Check rejects what is wrong, and brings values into their final form. The sections below it have been checked.
	Check(Section)
}

// File is a YAML file, and what is wrong with it.
type File struct {
	path     string
	nodes    map[string]*yaml.Node // by key, for the keys read so far
	lines    map[string]int        // likewise
	unset    map[string]string     // by key, a variable that is not set and that its value, or one below it, reads
	mistakes map[string]mistake
	values   int // read so far, counting each use of an alias
}

type mistake struct {
	line int
	text string
	// unknown marks an "unknown key" mistake, which a Checker may replace with a more precise one.
	unknown bool
}

// Section is a place in a file. The keys that its methods take start there, and "" is the section itself.
type Section struct {
	file *File
	key  string
}

// Root is the whole file.
func (f *File) Root() Section { return Section{file: f} }

// Sub is a section, list entry or value below this one.
func (s Section) Sub(key string) Section { return Section{s.file, joinKey(s.key, key)} }

// Has reports whether the file holds a key, if only with an empty value.
func (s Section) Has(key string) bool { return s.file.lines[joinKey(s.key, key)] != 0 }

// Rejected reports whether a key has a mistake.
func (s Section) Rejected(key string) bool { return s.file.mistakes[joinKey(s.key, key)].text != "" }

// Reject records a mistake. A key keeps only its first, since any other follows from it.
// The text must hold no value from the file: a secret may be pasted under any key.
func (s Section) Reject(key, format string, args ...any) {
	s.Sub(key).record(mistake{text: fmt.Sprintf(format, args...)})
}

func (s Section) record(m mistake) {
	if first, known := s.file.mistakes[s.key]; known && !first.unknown {
		return
	}
	// A key that is missing takes the line of the section that lacks it.
	for near := s.key; m.line == 0 && near != ""; near = parentKey(near) {
		m.line = s.file.lines[near]
	}
	m.text = cmp.Or(s.key, "the file") + ": " + m.text
	s.file.mistakes[s.key] = m
}

// wrongKeys lists the keys that have a mistake, in the file's order.
func (f *File) wrongKeys() []string {
	return slices.SortedFunc(maps.Keys(f.mistakes), func(a, b string) int {
		return cmp.Or(f.mistakes[a].line-f.mistakes[b].line, strings.Compare(a, b))
	})
}

// Err lists the mistakes, one to a line.
func (f *File) Err() error {
	var all []error
	for _, key := range f.wrongKeys() {
		m := f.mistakes[key]
		if name := f.unset[key]; name != "" {
			m.text += " (" + name + " is not set)"
		}
		all = append(all, fmt.Errorf("%s: line %d: %s", f.path, max(1, m.line), m.text))
	}
	return errors.Join(all...)
}

// LacksOnlyVariables reports whether every mistake may come from a variable that is not set.
func (f *File) LacksOnlyVariables() bool {
	return !slices.ContainsFunc(f.wrongKeys(), func(key string) bool { return f.unset[key] == "" })
}

// Check applies the rules to a section that came from no file, and returns its first mistake.
func Check(key string, section any) error {
	f := &File{mistakes: map[string]mistake{}}
	f.Root().Sub(key).Check(section)
	if keys := f.wrongKeys(); len(keys) > 0 {
		return errors.New(f.mistakes[keys[0]].text)
	}
	return nil
}

// Check applies the rules of a section and of all below it: first the tags, and then each Checker.
func (s Section) Check(section any) {
	var fields []Field
	walk(section, func(field Field) {
		s.checkTags(field)
		fields = append(fields, field)
	})
	for _, field := range slices.Backward(fields) { // children before their parents
		if checker, ok := field.pointer().(Checker); ok {
			checker.Check(s.Sub(field.Key))
		}
	}
}

func (s Section) checkTags(field Field) {
	if list, ok := field.pointer().(*[]string); ok {
		for i, entry := range *list {
			s.checkChoice(Index(field.Key, i), entry, field)
		}
	}
	if field.Value.Kind() != reflect.String || field.Value.IsZero() {
		return
	}
	text := field.Value.String()
	s.checkChoice(field.Key, text, field)
	switch field.Tag.Get("is") {
	case "base_url":
		s.URL(field.Key, text, "https", "http")
		field.Value.SetString(strings.TrimRight(text, "/")) // ready to have a path added
	case "proxy":
		s.checkProxy(field.Key, text)
	case "listen":
		if _, port := splitListen(text); port == 0 {
			s.Reject(field.Key, "must be host:port, such as 127.0.0.1:8080, with a port from 1 to 65535")
		}
	}
}

func (s Section) checkChoice(key, text string, field Field) {
	choices := field.Choices
	if len(choices) == 0 || slices.Contains(choices, text) {
		return
	}
	wanted := "one of " + strings.Join(choices, ", ")
	if last := len(choices) - 1; last == 1 || last == 2 {
		wanted = strings.Join(choices[:last], ", ") + " or " + choices[last]
	}
	s.Reject(key, "must be %s", strings.TrimSuffix(wanted+"; "+field.Tag.Get("fix"), "; "))
}

// URL parses a URL of one of these schemes. It returns nil for one that is empty, or that it rejects.
func (s Section) URL(key, link string, schemes ...string) *url.URL {
	if link == "" {
		return nil
	}
	parsed, err := url.Parse(link)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Hostname() == "" || strings.ContainsAny(link, "?# ") {
		s.Reject(key, "must be a URL that starts with %s:// and a host, with no space, ? or #", strings.Join(schemes, ":// or "))
		return nil
	}
	if _, err := strconv.ParseUint(cmp.Or(parsed.Port(), "0"), 10, 16); err != nil {
		s.Reject(key, "must have a port below 65536")
		return nil
	}
	return parsed
}

// Pair rejects the empty one of two keys that must be set together.
func (s Section) Pair(a, valueA, b, valueB string) {
	const complaint = "is empty; set both %s and %s, or neither"
	if valueA == "" && valueB != "" {
		s.Reject(a, complaint, a, b)
	}
	if valueA != "" && valueB == "" {
		s.Reject(b, complaint, a, b)
	}
}

func (s Section) checkProxy(key, link string) {
	switch proxy := s.URL(key, link, "http", "socks5", "socks5h"); {
	case proxy == nil:
	case proxy.Path != "" && proxy.Path != "/":
		s.Reject(key, "must have no path; in a password, write / as %%2F")
	case proxy.Scheme != "http" && proxy.Port() == "":
		s.Reject(key, "must have a port, as in socks5://127.0.0.1:1080")
	}
}

// splitListen gives "" for every interface, and port 0 for an address that is empty or wrong.
func splitListen(address string) (host string, port uint64) {
	host, number, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(number, 10, 16)
	switch {
	case err != nil || strings.ContainsAny(host, "/@ "):
		return "", 0
	case net.ParseIP(host).IsUnspecified():
		return "", port
	case host == "localhost":
		return "127.0.0.1", port
	}
	return host, port
}

// ListenersClash reports whether only one of two addresses can be listened on.
func ListenersClash(a, b string) bool {
	hostA, portA := splitListen(a)
	hostB, portB := splitListen(b)
	return portA != 0 && portA == portB && (hostA == hostB || hostA == "" || hostB == "")
}

// IsName reports whether text is one or more lower-case letters, digits, - and _.
func IsName(text string) bool {
	return text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}
