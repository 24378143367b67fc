// Package settings reads a YAML file into structs that describe themselves.
//
// A section is a struct. A field is a key if it has the first of these tags:
//
//	key      its name in the file; ",squash" adds the keys of an embedded struct, or of the struct in an interface
//	doc      what it means, in Markdown
//	default  what an absent or empty value becomes; a number that has one must be above zero
//	zero     "ok" if that number may be zero all the same
//	choices  the values that it may have, between spaces; see also Chooser
//	fix      advice for a value that is none of them
//	is       a form that it must have: base_url, proxy or listen
//	secret   see Secrecy
//
// A pointer is nil if its key is absent, so absent differs from zero. A list holds strings or sections.
// Other rules go in a Check method.
//
// Start at Parse and Section.Decode (read.go), and then Section.Check (check.go). Describe lists the keys.
package settings

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// Secrecy says how much of a value is secret.
type Secrecy string

// The values of the secret tag.
const (
	Secret  Secrecy = "true"
	Partly  Secrecy = "part" // a URL's password, or what the section's Secrets method finds; implied for a base_url or proxy
	Private Secrecy = "id"   // a credential that may be shown, such as an app's id
)

// Field is a key, or a section or list that holds keys.
type Field struct {
	Key     string        // such as "models[0].price.input"
	Value   reflect.Value // can be set; its type is the key's
	Doc     string
	Default string
	Choices []string
	Secrecy Secrecy
	Tag     reflect.StructTag
}

// Chooser is a section with choices that a tag cannot list.
type Chooser interface {
	// Choices returns nil for a key that takes any value.
	Choices(key string) []string
}

// IsCredential reports whether the value is a secret, or is needed with one to sign in.
func (f Field) IsCredential() bool { return f.Secrecy == Secret || f.Secrecy == Private }

func (f Field) isSectionList() bool {
	return f.Value.Kind() == reflect.Slice && f.Value.Type().Elem().Kind() == reflect.Struct
}

func (f Field) pointer() any { return f.Value.Addr().Interface() }

// Fields lists the fields of one section, which is given by its pointer.
func Fields(section any) (fields []Field) {
	for declared, value := range reflect.ValueOf(section).Elem().Fields() {
		tag := declared.Tag
		switch key := tag.Get("key"); {
		case key == "" || value.Kind() == reflect.Interface && value.IsNil():
		case value.Kind() == reflect.Interface:
			fields = append(fields, Fields(value.Interface())...)
		case key == ",squash":
			fields = append(fields, Fields(value.Addr().Interface())...)
		default:
			field := Field{Key: key, Value: value, Doc: tag.Get("doc"), Default: tag.Get("default"), Tag: tag}
			field.Choices, field.Secrecy = strings.Fields(tag.Get("choices")), Secrecy(tag.Get("secret"))
			if chooser, ok := section.(Chooser); ok {
				field.Choices = append(field.Choices, chooser.Choices(key)...)
			}
			if form := tag.Get("is"); form == "base_url" || form == "proxy" {
				field.Secrecy = Partly
			}
			fields = append(fields, field)
		}
	}
	return fields
}

// walk visits a section and all that it holds, parents first. A map holds pointers to its sections.
func walk(section any, visit func(Field)) { Field{Value: reflect.ValueOf(section).Elem()}.walk(visit) }

func (f Field) walk(visit func(Field)) {
	visit(f)
	switch value := f.Value; {
	case value.Kind() == reflect.Struct:
		for _, field := range Fields(f.pointer()) {
			field.Key = joinKey(f.Key, field.Key)
			field.walk(visit)
		}
	case value.Kind() == reflect.Map:
		entries := map[string]reflect.Value{}
		for name, entry := range value.Seq2() {
			entries[name.String()] = entry.Elem()
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			Field{Key: joinKey(f.Key, name), Value: entries[name]}.walk(visit)
		}
	case f.isSectionList():
		for i := range value.Len() {
			Field{Key: Index(f.Key, i), Value: value.Index(i)}.walk(visit)
		}
	}
}

// Describe lists the fields below a blank section, parents first. It gives each list one entry, whose keys are like "models[].name".
func Describe(blank any) (fields []Field) {
	walk(blank, func(field Field) {
		if field.isSectionList() {
			field.Value.Set(reflect.MakeSlice(field.Value.Type(), 1, 1))
		}
		field.Key = strings.ReplaceAll(field.Key, "[0]", "[]")
		fields = append(fields, field)
	})
	return fields[1:]
}

// Secrets lists the secret values below a section.
func Secrets(section any) (secrets []string) {
	walk(section, func(field Field) {
		switch value := field.pointer().(type) {
		case interface{ Secrets() []string }:
			secrets = append(secrets, value.Secrets()...)
		case *string:
			switch field.Secrecy {
			case Secret:
				secrets = append(secrets, *value)
			case Partly:
				secrets = append(secrets, passwords(*value)...)
			}
		}
	})
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}

// passwords returns those of a URL: its user's, and the one that PostgreSQL takes as a parameter. Either may be empty.
func passwords(link string) []string {
	parsed, err := url.Parse(link)
	if err != nil {
		return nil
	}
	password, _ := parsed.User.Password()
	return []string{password, parsed.Query().Get("password")}
}

// Index is the key of a list's entry.
func Index(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

func joinKey(section, name string) string { return strings.Trim(section+"."+name, ".") }

// parentKey names the section or list that holds a key. That of the whole file is "".
func parentKey(key string) string { return key[:max(0, strings.LastIndexAny(key, ".["))] }
