package model

import (
	"encoding/base64"
	"fmt"
	"slices"

	"magpie/store"
)

// unseen stands in for a picture that is not sent.
const unseen = "[There was a picture here that you cannot see.]"

// fromTool heads a result's pictures, which would otherwise pass for the person's.
const fromTool = "[Pictures in the result of call %d above, %s. The person did not send them.]"

// contents is what a message says. No two texts in it are neighbours.
type contents []contentPart

// contentPart is a text or a picture.
type contentPart struct {
	text    string
	picture store.Picture // if text is empty
}

func (p contentPart) dataURL() string {
	return "data:" + p.picture.Type + ";base64," + base64.StdEncoding.EncodeToString(p.picture.Data)
}

func textContent(text string) contents { return contents{{text: text}} }

// userContent returns an entry's text and then its pictures, or nil if it has neither.
func userContent(e store.Entry, vision bool) contents {
	var c contents
	if !blank(e.Text) {
		c = textContent(e.Text)
	}
	for _, picture := range e.Pictures {
		if !vision || len(picture.Data) == 0 {
			c = c.join(textContent(unseen))
			continue
		}
		c = append(c, contentPart{picture: picture})
	}
	return c
}

// resultPictures returns the pictures in the result of a reply's call, under a heading, or nil if it has none.
func resultPictures(result store.Entry, index int, tool string, vision bool) contents {
	if len(result.Pictures) == 0 {
		return nil
	}
	return userContent(store.Entry{Text: fmt.Sprintf(fromTool, index+1, tool), Pictures: result.Pictures}, vision)
}

// join returns c and then more, with a blank line where two texts meet.
func (c contents) join(more contents) contents {
	if last := len(c) - 1; last >= 0 && len(more) > 0 && c[last].text != "" && more[0].text != "" {
		return slices.Concat(c[:last], textContent(c[last].text+"\n\n"+more[0].text), more[1:])
	}
	return slices.Concat(c, more)
}
