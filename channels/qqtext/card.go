// Package qqtext puts QQ's cards and faces into words, for the official API and for OneBot alike.
package qqtext

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"magpie/channels"
	"magpie/channels/render"
)

// The most that is kept of a card.
const (
	maxFields = 100
	maxField  = 4000 // characters
	maxCard   = 8000
	maxDepth  = 16
)

// Card describes a card in JSON or XML. Each app has fields of its own, so it gives all, but for
// those known to be plumbing or decoration. Of a malformed card it gives what can be read.
func Card(data []byte) string {
	var c card
	if data = bytes.TrimSpace(data); bytes.HasPrefix(data, []byte("<")) {
		c.readXML(xml.NewDecoder(bytes.NewReader(data)))
	} else {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		c.readJSON(decoder, nil)
	}
	return channels.Tag("card", render.Clip(strings.Join(c.fields, "; "), maxCard))
}

type card struct {
	fields []string
	texts  []string // that are among the fields
}

// add takes a value by the keys that lead to it. Cards repeat their texts under several keys.
func (c *card) add(path []string, value string) {
	value = render.Clip(strings.TrimSpace(strings.ToValidUTF8(value, "")), maxField)
	if value == "" || len(c.fields) == maxFields || slices.Contains(c.texts, value) || slices.ContainsFunc(path, unseen) || strings.HasPrefix(value, "mqqapi:") {
		return
	}
	if strings.Trim(value, "0123456789.-") != "" { // equal numbers need not mean the same
		c.texts = append(c.texts, value)
	}
	if len(path) > 0 {
		value = path[len(path)-1] + ": " + value
	}
	c.fields = append(c.fields, value)
}

func unseen(key string) bool {
	switch key = strings.ToLower(key); key {
	case "app", "appid", "app_type", "apptype", "bizsrc", "config", "ctime", "encode", "extra", "msg_seq", "token", "ver", "view":
		return true
	}
	return strings.HasSuffix(key, "icon") || strings.HasSuffix(key, "logo") || key == "avatar"
}

// readJSON reads one value, and reports whether more can follow.
func (c *card) readJSON(decoder *json.Decoder, path []string) bool {
	token, err := decoder.Token()
	if err != nil || len(path) > maxDepth {
		return false
	}
	switch token := token.(type) {
	case json.Delim:
		for decoder.More() {
			key := "item"
			if token == '{' {
				name, _ := decoder.Token() // an error comes again with the value
				key = fmt.Sprint(name)
			} else if len(path) > 0 {
				key = path[len(path)-1]
			}
			if !c.readJSON(decoder, append(path, key)) {
				return false
			}
		}
		_, err = decoder.Token()
	case string:
		if slices.Contains(path, "mannounce") { // a group's announcement has its texts in base64
			if text, err := base64.StdEncoding.DecodeString(token); err == nil && utf8.Valid(text) {
				token = string(text)
			}
		}
		c.add(path, token)
	case json.Number, bool:
		c.add(path, fmt.Sprint(token))
	}
	return err == nil
}

// readXML takes the text of each element, and the attributes that are not about layout.
func (c *card) readXML(decoder *xml.Decoder) {
	decoder.Strict = false // addresses come with bare ampersands
	var element []string
	for {
		token, err := decoder.Token()
		if err != nil {
			return
		}
		switch token := token.(type) {
		case xml.StartElement:
			element = []string{token.Name.Local}
			for _, attribute := range token.Attr {
				switch name := attribute.Name.Local; name {
				case "brief", "url", "cover", "src", "title", "summary":
					c.add([]string{name}, attribute.Value)
				case "name":
					c.add(element, attribute.Value)
				}
			}
		case xml.CharData:
			c.add(element, string(token))
		}
	}
}
