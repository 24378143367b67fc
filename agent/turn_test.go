package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/store"
)

func TestCallsWithOneIDAllRunAndFailuresAreResults(t *testing.T) {
	scenario(t, func(r *rig) {
		runs := 0
		r.tool("count", feature.Keyed, func(context.Context, *feature.Call) (string, error) { runs++; return fmt.Sprint("run ", runs), nil })
		r.tool("crash", feature.Keyed, func(_ context.Context, call *feature.Call) (string, error) {
			call.Outbox = append(call.Outbox, call.Origin.Reply("half done"))
			panic("oops")
		})
		r.equal(r.turn("go", says("Counting.", "count", "count", "crash", "nope"), says("Done.")), "Done.")
		r.equal(r.turn("again", says("", "count"), says("Done.")), "Done.")
		r.has(r.model.last(), "run 1\nrun 2\nerror: the tool failed", `error: there is no tool "nope" for this person in this chat; there are count, crash`, "run 3")
	})
}

func TestCopiedClockIsNoPartOfTheAnswer(t *testing.T) {
	scenario(t, func(r *rig) {
		r.equal(r.turn("hi", says("[Now: 2000-01-01 00:00 Sat (UTC)]\nHello.")), "Hello.")
		r.equal(r.turn("song?", says("[Now: playing] Yesterday")), "[Now: playing] Yesterday")
	})
}

func TestEachRequestExtendsTheLast(t *testing.T) {
	scenario(t, func(r *rig) {
		r.turn("first", says("", "nope"), says("one"))
		time.Sleep(48 * time.Hour)
		r.turn("second", says("two"))
		r.has(r.model.last(), "[Now: 2000-01-01 00:00", "[Now: 2000-01-03 00:00")
		for i, request := range r.model.requests[1:] {
			if earlier := r.model.requests[i]; request.System != earlier.System || !strings.HasPrefix(transcript(request), transcript(earlier)) {
				r.Errorf("request %d rewrites the one before", i+1)
			}
		}
	})
}

func TestResumedTurnRepeatsOnlyWhatIsSafe(t *testing.T) {
	for class, want := range map[feature.Class]string{feature.Keyed: "[first cut cut last]", feature.ReadOnly: "[first cut cut last]", feature.Unsafe: "[first cut last]"} {
		scenario(t, func(r *rig) {
			ctx, shutDown := context.WithCancel(r.Context())
			defer shutDown()
			var ran []string
			for name, class := range map[string]feature.Class{"first": feature.Unsafe, "cut": class, "last": feature.Unsafe} {
				r.tool(name, class, func(ctx context.Context, call *feature.Call) (string, error) {
					if ran = append(ran, name); name == "cut" {
						shutDown()
					} else {
						call.Outbox = append(call.Outbox, call.Origin.Reply(name))
					}
					return "ok", ctx.Err()
				})
			}
			r.write(ann, "go")
			r.model.replies = []reply{says("", "first", "cut", "last")}
			r.equal(r.run(ctx, store.Turn{Origin: ann}), context.Canceled)
			r.equal(r.resume(says("Done.")), "first|last|Done.")
			r.equal(ran, want)
			r.equal(strings.Contains(r.model.last(), "outcome is unknown"), class == feature.Unsafe)
		})
	}
}

func TestInterruptedTurnCommitsNothingAndItsCallsNeverRun(t *testing.T) {
	scenario(t, func(r *rig) {
		runs := 0
		r.tool("slow", feature.Keyed, func(context.Context, *feature.Call) (string, error) {
			runs++
			r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: group.Session(), Account: ann.Account}}})
			return "late result", nil
		})
		r.write(ann, "first")
		r.model.replies = []reply{says("", "slow", "slow")}
		if err := r.run(r.Context(), store.Turn{Origin: ann}); !errors.Is(err, store.ErrLeaseLost) {
			r.Fatal(err)
		}
		r.equal(r.turn("second", says("Hello.")), "Hello.")
		r.has(r.model.last(), "first", "second")
		r.lacks(r.model.last(), "late result")
		r.equal(runs, 1)
	})
}

func TestOnlyThePrincipalSteers(t *testing.T) {
	scenario(t, func(r *rig) {
		r.tool("work", feature.Keyed, func(context.Context, *feature.Call) (string, error) {
			r.write(ben, "Ben's wish")
			r.write(ann, "a correction")
			return "worked", nil
		})
		r.turn("go", says("", "work"), says("Done."))
		r.has(r.model.last(), "worked", `"Sam" (test:ann): a correction`)
		r.lacks(r.model.last(), "Ben's wish")
		r.must(r.run(r.Context(), store.Turn{Origin: ben}))
		r.has(r.model.last(), `"Sam" (test:ben): Ben's wish`)
	})
}

func TestEveryTurnEndsInSomethingVisible(t *testing.T) {
	cut := func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{Entry: store.Entry{Role: store.Assistant, Text: "Half"}, Truncated: true}, nil
	}
	cutEarly := func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{Entry: store.Entry{Role: store.Assistant}, Truncated: true}, nil
	}
	for want, replies := range map[string][]reply{
		"raise max_tokens":              {cutEarly},
		"after 5 steps":                 {says("", "nope")},
		"time limit of 1m":              {hangs},
		"without an answer":             {says(" ")},
		"Here it is.":                   {says("Here it is.", "fine"), says("")},
		"ended without an":              {says("All done!", "nope"), says("")},
		"Half|The answer was cut off":   {cut},
		"refused the API key":           {fails(model.BadKey)},
		"cannot be reached":             {fails(model.Unreachable)},
		"DNS":                           {fails(model.NoHost)},
		"TLS":                           {fails(model.BadTLS)},
		"rate limit for":                {fails(model.RateLimited)},
		"send in a minute":              {fails(model.OverRate)},
		"timed out":                     {fails(model.Silent)},
		"cut off before":                {fails(model.Cut)},
		"format":                        {fails(model.Garbled)},
		"too large":                     {fails(model.Runaway)},
		"credit":                        {fails(model.NoCredit)},
		"check its name":                {fails(model.NotFound)},
		"overloaded":                    {fails(model.Unavailable)},
		"request: the provider's words": {fails(model.Invalid)},
		"more than the model can read":  {fails(model.Overflow)},
	} {
		scenario(t, func(r *rig) {
			r.tool("fine", feature.Keyed, func(context.Context, *feature.Call) (string, error) { return "ok", nil })
			r.has(r.turn("go", replies...), want)
			r.equal(r.turn("hello?", says("Hello.")), "Hello.")
		})
	}
	scenario(t, func(r *rig) {
		r.agent.Models = nil
		r.has(r.turn("go"), "No model is configured")
	})
}

func TestFilteredTextDoesNotPoisonTheChat(t *testing.T) {
	for _, message := range []string{"forbidden log", "read it"} {
		scenario(t, func(r *rig) {
			r.tool("read", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return "forbidden log", nil })
			filter := func(ctx context.Context, request model.Request) (model.Reply, error) {
				if strings.Contains(transcript(request), "forbidden") {
					return fails(model.Filtered)(ctx, request)
				}
				if strings.HasSuffix(transcript(request), "read it\n") {
					return says("", "read")(ctx, request)
				}
				return says("Fine.")(ctx, request)
			}
			r.turn("earlier", filter)
			r.has(r.turn(message, filter), "content filter")
			r.equal(r.turn("harmless", filter), "Fine.")
			r.has(r.model.last(), "earlier")
		})
	}
}

func TestFilesAreSavedOrReportedMissing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.write(ann, "summarise", store.Attachment{Name: "季度 报告（终）.xlsx", Ref: "cells"}, store.Attachment{Name: "talk.mp4", Size: 35 << 20})
		r.equal(r.resume(says("Done.")), "I could not take talk.mp4: it is over the limit of 1 MB.|Done.")
		r.has(r.model.last(), "summarise", "downloads/季度 报告（终）.xlsx", `"talk.mp4" is missing`)
	})
}

func TestSecretsReachNeitherPromptNorChat(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent.Secrets.Add("sk-very-secret")
		r.tool("read", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return "key: sk-very-secret", nil })
		r.equal(r.turn("go", says("", "read"), says("It is sk-very-secret")), "It is [redacted]")
		r.lacks(r.model.last(), "sk-very-secret")
	})
}

func TestTaskRunsAfreshAndItsResultIsNotedInTheChat(t *testing.T) {
	scenario(t, func(r *rig) {
		run := func(answer reply) string {
			return r.task("send the digest", store.Run{Kind: "job.do", Task: "a"}, answer)
		}
		r.turn("chat talk", says("Noted."))
		r.equal(run(says("1. tea 2. cake")), "1. tea 2. cake")
		r.has(r.model.last(), "This is the run itself", "[Now: ")
		r.has(run(fails(model.NoCredit)), "send the digest", "credit")
		r.lacks(r.model.last(), "chat talk", "cake")
		r.turn("what was the second item?", says("Cake."))
		r.has(r.model.last(), "chat talk", "2. cake")
	})
}

func TestCallWhoseWritesConflictIsAnErrorForTheModel(t *testing.T) {
	scenario(t, func(r *rig) {
		r.tool("edit", feature.Keyed, func(_ context.Context, call *feature.Call) (string, error) {
			call.Tasks, call.Outbox = []store.Task{{ID: "gone", Version: 7}}, []store.Outgoing{call.Origin.Reply("receipt")}
			return "Edited.", nil
		})
		r.equal(r.turn("go", says("", "edit"), says("Done.")), "Done.")
		r.has(r.model.last(), "error: that changed meanwhile")
		r.lacks(r.model.last(), "Edited.")
	})
}
