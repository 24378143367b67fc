// Package genes keeps short notes on how to go about a kind of task, shows them with
// the requests that they suit, and improves them from failures (arXiv:2604.15097).
//
// This file is a gene and its history. pool.go stores genes, and gives those that match a message.
// learn.go sees how a turn went and makes a cue of that, and edit.go is the tool and the command.
package genes

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/store"
)

const (
	maxTokens   = 230 // of a gene as the model reads it
	maxVersions = 10
	maxRecent   = 10

	// A version counts as proven after this many uses. Later ones are compared with it after as many.
	trialUses = 3
	// margin is by how much a success rate must fall for a rollback.
	margin = 0.2
	// A gene is retired after this many failures in a row, or this many among its recent uses.
	maxInARow, maxFailures = 5, 8

	won, lost = "+", "-"
)

// Source says how a version came about.
type Source string

// The sources of versions.
const (
	BuiltIn  Source = "built-in"
	Saved    Source = "saved"  // by the model, with the tool
	Edited   Source = "edited" // by a person, with /genes
	Learned  Source = "learned"
	Restored Source = "restored" // a copy of an earlier one, by a rollback
)

// Gene is a note with its history.
type Gene struct {
	Name     string    `json:"name"`
	Versions []Version `json:"versions"` // oldest first; the last is in use
	Score
	// Recent has a + or a - for each of the latest uses, oldest first.
	Recent  string    `json:"recent,omitempty"`
	Touched time.Time `json:"touched,omitzero"` // when it was last used or changed
	Retired bool      `json:"retired,omitempty"`
}

// Version is one wording of a gene.
type Version struct {
	Number   int      `json:"number"`
	Triggers []string `json:"triggers"`
	Strategy string   `json:"strategy,omitempty"`
	Avoid    []string `json:"avoid,omitempty"`
	// Cues are the things to avoid that were learned. Only they are dropped to make room for newer ones.
	Cues   []string  `json:"cues,omitempty"`
	Source Source    `json:"source"`
	By     store.ID  `json:"by,omitempty"` // whose turn or command made it
	At     time.Time `json:"at,omitzero"`
	Score
}

// Score counts uses, and those that went well.
type Score struct {
	Uses int `json:"uses,omitempty"`
	Wins int `json:"wins,omitempty"`
}

// rate is the share of uses that went well.
func (s Score) rate() float64 { return float64(s.Wins) / float64(max(1, s.Uses)) }

func (s *Score) add(other Score) {
	s.Uses += other.Uses
	s.Wins += other.Wins
}

// Current is the version in use.
func (g Gene) Current() Version {
	if len(g.Versions) == 0 {
		return Version{}
	}
	return g.Versions[len(g.Versions)-1]
}

// streak is the number of successes in a row or, if negative, of failures, up to maxRecent.
func (g Gene) streak() int {
	return len(strings.TrimRight(g.Recent, lost)) - len(strings.TrimRight(g.Recent, won))
}

// push makes a version the current one, and reports whether it is small enough for that.
func (g *Gene) push(v Version) bool {
	v.Number = g.Current().Number + 1
	v.At = time.Now()
	if model.TextTokens(v.line(g.Name)) > maxTokens {
		return false
	}
	g.Versions = append(g.Versions[max(0, len(g.Versions)-maxVersions+1):], v)
	g.Touched = v.At
	return true
}

// addCue adds a version with one more cue, and reports whether the cue is new and has room.
func (g *Gene) addCue(v Version, cue string, by store.ID) bool {
	if slices.Contains(v.Cues, cue) || slices.Contains(v.Avoid, cue) {
		return false
	}
	v.Source, v.By, v.Score = Learned, by, Score{}
	for v.Cues = append(slices.Clone(v.Cues), cue); len(v.Cues) > 0; v.Cues = v.Cues[1:] {
		if g.push(v) {
			return true
		}
	}
	return false
}

// count records how a use of a version went. A correction takes back a success that was counted already.
func (g *Gene) count(number int, how outcome) {
	i := slices.IndexFunc(g.Versions, func(v Version) bool { return v.Number == number })
	change := Score{Uses: 1}
	switch {
	case i < 0:
		return
	case how == succeeded:
		change.Wins = 1
		g.Recent += won
	case how != corrected:
		g.Recent += lost
	case g.Versions[i].Wins > 0 && strings.HasSuffix(g.Recent, won):
		change = Score{Wins: -1}
		g.Recent = strings.TrimSuffix(g.Recent, won) + lost
	default:
		return
	}
	g.add(change)
	g.Versions[i].add(change)
	g.Recent = g.Recent[max(0, len(g.Recent)-maxRecent):]
	g.Touched = time.Now()
}

// review retires a gene or rolls it back after a failure, and reports whether it did either.
// As most failures make a version, all that came after the last proven one are judged together.
func (g *Gene) review() bool {
	if g.streak() <= -maxInARow || strings.Count(g.Recent, lost) >= maxFailures {
		g.Retired = true
	}
	if g.Retired {
		return true
	}
	var since Score
	for i, v := range slices.Backward(g.Versions) {
		if proven := i < len(g.Versions)-1 && v.Uses >= trialUses; proven {
			worse := since.Uses >= trialUses && since.rate() < v.rate()-margin
			v.Source = Restored
			return worse && g.push(v)
		}
		if v.Source == Restored {
			break
		}
		since.add(v.Score)
	}
	return false
}

// cite is the journal's note that a version's line was shown.
func (v Version) cite(name string) store.Citation {
	start := fmt.Sprintf("[Gene %s v%d for ", name, v.Number)
	return store.Citation{Kind: string(records), Name: name, Version: uint32(v.Number), Start: start, Keywords: v.Triggers}
}

// line is a version as the model reads it.
func (v Version) line(name string) string {
	text := v.cite(name).Start + strings.Join(v.Triggers, ", ") + ":"
	if v.Strategy != "" {
		text += " Try: " + v.Strategy
	}
	if avoid := slices.Concat(v.Avoid, v.Cues); len(avoid) > 0 {
		text += " Avoid: " + strings.Join(avoid, "; ")
	}
	return text + "]"
}

// use names a version that a turn was shown.
type use struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
}

// builtIn lists the genes that every scope begins with. Their triggers are narrow, as each match costs tokens.
var builtIn = map[string]Version{
	"debugging": {
		Triggers: []string{"traceback", "stack trace", "segfault", "failing unit test", "报错 代码", "报错 脚本", "单元测试 失败"},
		Strategy: "Reproduce the failure, read the first error, change one thing, and run it again.",
		Avoid:    []string{"rerunning an unchanged command", "calling it fixed before a run shows that"},
	},
	"tables": {
		Triggers: []string{"csv total", "csv sum", "spreadsheet total", "spreadsheet sum", "pivot table", "表格 汇总", "表格 求和", "透视表"},
		Strategy: "Look at the header and a few rows, compute with a tool, and say how many rows were counted.",
		Avoid:    []string{"adding up in your head", "counting a row of totals twice"},
	},
	"fact-checking": {
		Triggers: []string{"fact check claim", "cite sources", "事实核查", "注明 来源", "注明 出处"},
		Strategy: "Open two independent sources, note their dates, and give their links.",
		Avoid:    []string{"citing a page that you have not opened", "searching again with nearly the same words"},
	},
	"bulk-changes": {
		Triggers: []string{"bulk rename", "batch rename", "bulk delete", "批量 重命名", "批量 删除"},
		Strategy: "List what would change, try it on one item, then do the rest and count them.",
		Avoid:    []string{"a wildcard whose matches you have not seen"},
	},
}

func isBuiltIn(name string) bool { return builtIn[name].Triggers != nil }
