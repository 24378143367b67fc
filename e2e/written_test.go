//go:build unix

package e2e

import (
	"encoding/json"
	"testing"

	. "magpie/e2e/rig"
)

// These scenarios take arguments and answers as models write them.

func TestRealStructuredResultBesideACaptionReachesTheModel(t *testing.T) {
	e := OnTelegram(t)
	name := WithToolServer(t, e, Fields{"name": "parcels", "inputSchema": Fields{"type": "object"}}, func(Fields) Fields {
		result := ToolText("Found 1 parcel.")
		result["structuredContent"] = Fields{"parcels": []Fields{{"locker": "Quayside 14"}}}
		return result
	})
	Has(t, "the result", e.Use(Ann, Tool(name)), "Quayside 14")
}

func TestRealQuotedNumberIsTakenForTheNumber(t *testing.T) {
	e := OnTelegram(t)
	schema := Fields{"type": "object", "properties": Fields{"crates": Fields{"type": "integer"}}}
	name := WithToolServer(t, e, Fields{"name": "order", "inputSchema": schema}, func(arguments Fields) Fields {
		if _, isNumber := arguments["crates"].(json.Number); isNumber {
			return ToolText("ordered")
		}
		return ToolText("crates must be a number")
	})
	Has(t, "the server's answer", e.Use(Ann, Tool(name, "crates", "12")), "ordered")
	Has(t, "a built-in tool's answer", e.Use(Ann, Tool("schedule", "action", "create", "mode", "say", "text", "stretch", "every", "2h", "times", "3")), "Created")
}

func TestRealNamesInAnAnswerKeepTheirCharacters(t *testing.T) {
	for name, c := range map[string]struct{ written, shown string }{
		"code block": {"```python\nclass Kiln:\n    def __len__(self): ...\n```", "__len__"},
		"prose":      {"Add an empty kiln/__init__.py first.", "kiln/__init__.py"},
		"path":       {`It is in E:\pottery\_glazes\.cache now.`, `E:\pottery\_glazes\.cache`},
	} {
		t.Run(name, func(t *testing.T) {
			e := OnTelegram(t).Start()
			e.Send(Incoming{From: Ann}, Say(c.written+"\n\nfinis"))
			e.AwaitText(DM(Ann), "finis")
			Has(t, "the chat", e.Board().Text(DM(Ann)), c.shown)
		})
	}
}
