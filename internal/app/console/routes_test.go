package console

import (
	"encoding/json"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/channels/web"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/store"
)

type schema struct {
	Ref        string `json:"$ref"`
	Type       string
	Enum       []any
	Required   []string
	Properties map[string]schema
	Items      *schema
}

type specification struct {
	Paths map[string]map[string]struct {
		Role      string `json:"x-role"`
		Responses map[string]struct {
			Content map[string]struct{ Schema schema }
		}
	}
	Components struct{ Schemas map[string]schema }
}

func readSpecification(t *testing.T) (spec specification) {
	if err := json.Unmarshal(openAPI, &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

// rolesByRoute gives the least role of each route.
func rolesByRoute(t *testing.T) map[string]string {
	roles := map[string]string{}
	withRig(t, func(r *rig) {
		for _, route := range r.routes() {
			roles[route.Route] = map[feature.Need]string{feature.Anyone: "anyone", feature.Member: "member", feature.Owner: "operator"}[route.Need]
		}
	})
	return roles
}

func TestSpecificationListsExactlyTheRoutes(t *testing.T) {
	described, served := map[string]string{}, rolesByRoute(t)
	for path, methods := range readSpecification(t).Paths {
		for method, operation := range methods {
			described[strings.ToUpper(method)+" "+path] = operation.Role
		}
	}
	if !maps.Equal(described, served) {
		t.Errorf("described: %v\nserved:    %v", described, served)
	}
}

// conforms holds a value against a schema, which must name all its fields.
func (spec specification) conforms(t *testing.T, where string, value any, s schema) {
	if s.Ref != "" {
		s = spec.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
	}
	kind := "null"
	switch value := value.(type) {
	case string:
		kind = "string"
	case bool:
		kind = "boolean"
	case float64:
		kind = "integer"
	case []any:
		if kind = "array"; s.Items != nil {
			for _, item := range value {
				spec.conforms(t, where+"[]", item, *s.Items)
			}
		}
	case map[string]any:
		if kind = "object"; s.Properties != nil {
			for _, name := range append(slices.Collect(maps.Keys(value)), s.Required...) {
				spec.conforms(t, where+"."+name, value[name], s.Properties[name])
			}
		}
	}
	if kind != s.Type || s.Enum != nil && !slices.Contains(s.Enum, value) {
		t.Errorf("%s is %v, but is described as %q %v", where, value, s.Type, s.Enum)
	}
}

func (spec specification) holds(r *rig, pattern string, response *httptest.ResponseRecorder) {
	method, path, _ := strings.Cut(pattern, " ")
	kind, shape := response.Header().Get("Content-Type"), schema{Ref: "Error"}
	if response.Code < 300 {
		described, found := spec.Paths[path][strings.ToLower(method)].Responses[map[int]string{200: "200", 204: "204"}[response.Code]]
		content, typed := described.Content[kind]
		if shape = content.Schema; !found || kind != "" && !typed {
			r.t.Errorf("%s answers %d with %q, which is not described", pattern, response.Code, kind)
		}
	}
	if kind == "application/json" {
		spec.conforms(r.t, pattern, decoded[any](r, response.Body.String()), shape)
	}
}

// mark is in all of Ann's data.
const mark = "annsown"

// fill gives Ann one of everything, and returns what to put for the names in braces.
func (r *rig) fill(asAnn caller) *strings.Replacer {
	ctx, origin := r.t.Context(), private(ann)
	r.apply(store.Effects{Inbox: []store.Input{{Session: "tg:1", Kind: store.Message, Origin: origin}},
		Tasks:   []store.Task{{ID: "j1", Origin: origin, Mode: store.Say, Text: mark, Zone: "UTC", Every: time.Hour, Next: time.Now().Add(time.Hour)}},
		Charges: []store.Charge{{Day: r.Meter.Day(time.Now()), Accounts: []store.ID{"all", "person/tg:1", "model/" + mark}, Spend: store.Spend{Requests: 1, Input: 9}}},
	}, nil)
	claimed, _, err := r.Store.Claim(ctx, "tg", 1)
	r.must(err)
	r.must(r.Store.Commit(ctx, claimed[0].Lease, store.Step{Title: mark, Journal: []store.Entry{
		{Role: store.User, Text: mark + token, Opens: true, Account: ann},
		{Role: store.Assistant, Calls: []store.Call{{ID: "c", Name: "fetch", Args: "{}"}}, Opaque: json.RawMessage(`1`), Usage: store.Usage{Input: 9}},
		{Role: store.System, Remedy: &store.Remedy{Rule: "repeat", Action: "hint"}},
	}}))
	for _, key := range []string{"tg:1", "tg:1/t"} {
		dead := channels.Undelivered{To: origin.Address, Parts: []channels.UndeliveredPart{{At: time.Now(), Text: mark, Cause: "blocked"}}}
		r.apply(store.Effects{Records: []store.Record{channels.UndeliveredByChat.Put("", key, dead)}}, nil)
	}
	effects, _, err := r.memory.Import(ctx, ann, strings.NewReader(`{"id": "m1", "text": "likes `+mark+`"}`))
	r.apply(effects, err)
	r.use("gene", `{"action": "save", "name": "g1", "triggers": ["digest"], "strategy": "`+mark+`"}`)
	r.use("component", `{"action": "create", "name": "c1", "files": {"component.yaml": "description: `+mark+`\ntools: [{name: t1, description: d, run: [echo]}]"}}`)
	r.want(204, asAnn, "PUT /file?path=skills/s1/SKILL.md", "---\nname: s1\ndescription: "+mark+"\n---\nBody")
	r.want(204, asAnn, "PUT /file?path="+mark, mark)
	r.Events.Publish(events.Event{Kind: events.Log, Detail: mark})

	chat := r.beginChat(asAnn)
	r.want(204, asAnn, "POST "+chat+"/messages", `{"key": "a", "text": "`+mark+`"}`)
	r.want(204, asAnn.asForm(), "POST "+chat+"/messages", form("b", "a.html", mark))
	file := decoded[feature.Listing[web.Message]](r, r.want(200, asAnn, "GET "+chat+"/messages", "")).Items[1].Files[0].ID
	hash := decoded[struct{ Hash string }](r, r.want(200, asAnn, "GET /components/c1", "")).Hash
	return strings.NewReplacer("/chats/{chat}", chat, "{file}", file, "{task}/{action}", "j1/pause", "{task}", "j1", "{id}", "tg:7", "{hash}", hash,
		"/genes/{name}", "/genes/g1", "/skills/{name}", "/skills/s1", "/components/{name}", "/components/c1")
}

// TestEveryRouteKeepsToItsViewer aims each call at Ann's data. What succeeds for her afterwards shows that the others have changed nothing.
func TestEveryRouteKeepsToItsViewer(t *testing.T) {
	spec := readSpecification(t)
	table := []struct {
		pattern, query, body string
		ben, ann, operator   int
		shows                bool // Ann's mark, to those of the last two who may
	}{
		{"GET /openapi.json", "", "", 200, 200, 200, false},
		{"POST /signin", "", "{}", 401, 401, 401, false},
		{"GET /me", "", "", 200, 200, 200, false},
		{"GET /overview", "", "", 200, 200, 200, false},
		{"POST /chats", "", "", 200, 200, 200, false},
		{"GET /chats", "", "", 200, 200, 200, false},
		{"GET /chats/{chat}/messages", "", "", 404, 200, 404, true},
		{"POST /chats/{chat}/messages", "", `{"key": "k", "text": "hi"}`, 404, 204, 404, false},
		{"GET /chats/{chat}/events", "", "", 404, 200, 404, true},
		{"GET /chats/{chat}/files/{file}", "", "", 404, 200, 404, true},
		{"DELETE /chats/{chat}", "", "", 404, 204, 404, false},
		{"POST /send", "", `{"chat": "tg:1", "text": "hi"}`, 403, 403, 204, false},
		{"GET /sessions", "prefix=tg:1", "", 200, 200, 200, true},
		{"GET /conversations", "session=tg:1", "", 404, 200, 200, true},
		{"GET /transcript", "session=tg:1", "", 404, 200, 200, true},
		{"POST /tasks/{task}/{action}", "", "", 422, 204, 204, false},
		{"GET /tasks", "", "", 200, 200, 200, true},
		{"POST /tasks/{task}/cancel", "", "", 422, 204, 204, false},
		{"GET /undelivered", "", "", 200, 200, 200, true},
		{"POST /undelivered/retry", "chat=tg:1", "", 404, 204, 204, false},
		{"DELETE /undelivered", "chat=tg:1/t", "", 404, 204, 204, false},
		{"GET /files", "", "", 200, 200, 200, true},
		{"PUT /file", "path=other", "x", 204, 204, 204, false},
		{"GET /file", "path=" + mark, "", 404, 200, 200, true},
		{"DELETE /file", "path=" + mark, "", 404, 204, 204, false},
		{"GET /memories", "", "", 200, 200, 200, true},
		{"GET /memories", "q=likes", "", 200, 200, 200, true},
		{"PUT /memory", "id=m1", `{"text": "likes tea"}`, 422, 204, 204, false},
		{"DELETE /memory", "id=m1", "", 422, 204, 204, false},
		{"GET /genes", "", "", 200, 200, 200, true},
		{"DELETE /genes/{name}", "", "", 422, 204, 204, false},
		{"POST /skills", "filename=s2.md", "---\nname: s2\ndescription: d\n---\nBody", 403, 403, 200, false},
		{"GET /skills", "", "", 200, 200, 200, true},
		{"GET /skills/{name}", "", "", 422, 200, 200, true},
		{"DELETE /skills/{name}", "", "", 422, 204, 204, false},
		{"GET /components", "", "", 200, 200, 200, true},
		{"GET /components/{name}", "", "", 422, 200, 200, true},
		{"POST /components/{name}/trust", "", `{"hash": "0"}`, 403, 403, 409, false},
		{"POST /components/{name}/trust", "", `{"hash": "{hash}"}`, 403, 403, 200, false},
		{"POST /components/{name}/disable", "", "", 422, 200, 200, false},
		{"DELETE /components/{name}", "", "", 422, 200, 200, false},
		{"POST /people/{id}/allow", "", "", 403, 403, 200, false},
		{"POST /people/{id}/revoke", "", "", 403, 403, 200, false},
		{"GET /people", "", "", 403, 403, 200, false},
		{"GET /events", "", "", 403, 403, 200, true},
		{"POST /signout", "", "", 204, 204, 204, false},
	}
	untested := rolesByRoute(t)
	least := maps.Clone(untested)
	for _, last := range []string{"member", "operator"} {
		withRig(t, func(r *rig) {
			asAnn, asBen := r.signIn(r.link(ann)), r.signIn(r.link(ben))
			names := r.fill(asAnn)
			for _, row := range table {
				delete(untested, row.pattern)
				try := func(name string, who caller, scope string, status int, shows bool) {
					response := r.do(who, names.Replace(row.pattern)+"?"+row.query+scope, names.Replace(row.body))
					body := response.Body.String()
					leaks := strings.Contains(body, token) || name != last && strings.Contains(body, mark)
					if response.Code != status || leaks || shows && status == 200 && !strings.Contains(body, mark) {
						r.t.Errorf("%s%s as %s gave %d, want %d: %.400s", row.pattern, scope, name, response.Code, status, body)
					}
					spec.holds(r, row.pattern, response)
				}
				if least[row.pattern] != "anyone" {
					try("nobody", nil, "", 401, false)
					try("ben", asBen, "&scope=tg:1", 403, false)
				}
				if try("ben", asBen, "", row.ben, false); last == "member" {
					try("member", asAnn, "", row.ann, row.shows)
				} else {
					try("operator", asOperator, "&scope=tg:1", row.operator, row.shows)
				}
			}
		})
	}
	if len(untested) > 0 {
		t.Errorf("the table lacks %v", untested)
	}
}

func TestChangesTakeEffect(t *testing.T) {
	withRig(t, func(r *rig) {
		asAnn := r.signIn(r.link(ann))
		names := r.fill(asAnn)
		r.has(r.want(200, asOperator, "GET /overview", ""), `"letters":0`)
		for _, step := range [][4]string{
			{"POST /tasks/j1/pause?scope=tg:1", "", "GET /tasks", `"paused":true`},
			{"POST /tasks/j1/resume?scope=tg:1", "", "GET /tasks", `"paused":false`},
			{"POST /tasks/j1/cancel?scope=tg:1", "", "GET /tasks", `"items":[]`},
			{"POST /undelivered/retry?chat=tg:1", "", "GET /overview", `"letters":1`},
			{"PUT /memory?scope=tg:1&id=m1", `{"text": "likes tea"}`, "GET /memories?scope=tg:1&q=tea", "likes tea"},
			{"POST /skills?filename=new.md", "---\ndescription: Fresh\n---\nSteps", "GET /skills/new", `"kind":"shared","description":"Fresh","body":"Steps"`},
			{"POST /components/c1/trust", `{"hash": "{hash}"}`, "GET /components", `"state":"trusted"`},
			{"POST /people/tg:12/revoke", "", "GET /people", `{"id":"tg:12","role":"stranger","revoked":true}`},
		} {
			if response := r.do(asOperator, step[0], names.Replace(step[1])); response.Code >= 300 {
				t.Errorf("%s gave %d: %s", step[0], response.Code, response.Body)
			}
			r.has(r.want(200, asOperator, step[2], ""), step[3])
		}
		r.want(422, asAnn, "DELETE /skills/new", "")
		r.has(r.want(200, asAnn, "GET /overview", ""), `"input":9`)
		if body := r.want(200, r.signIn(r.link("terminal:local")), "GET /me", ""); !strings.Contains(body, `"operator"`) {
			t.Errorf("a link from the terminal gives %s", body)
		}
	})
}

func TestPagesAddUpToTheListing(t *testing.T) {
	withRig(t, func(r *rig) {
		asAnn := r.signIn(r.link(ann))
		chat := r.fill(asAnn).Replace("/chats/{chat}")
		r.apply(store.Effects{Inbox: []store.Input{{Session: "tg:12", Kind: store.Message}}}, nil)
		for path, want := range map[string]int{"/sessions?": 2, "/transcript?session=tg:1&": 3, chat + "/messages?": 2, "/files?": 2, "/memories?": 1} {
			seen := map[string]bool{}
			for after, pages := "", 0; pages == 0 || after != ""; pages++ {
				p := decoded[feature.Listing[json.RawMessage]](r, r.want(200, asAnn, "GET "+path+"limit=1&after="+after, ""))
				if len(p.Items) != 1 || pages == want {
					t.Fatalf("page %d of %s has %s", pages, path, p.Items)
				}
				seen[string(p.Items[0])], after = true, p.Next
			}
			if len(seen) != want {
				t.Errorf("%s gave %v", path, seen)
			}
		}
	})
}

func TestBadInputGetsItsCause(t *testing.T) {
	withRig(t, func(r *rig) {
		chat := r.beginChat(asOperator) + "/messages"
		for _, c := range []struct {
			line, body string
			status     int
			want       string
		}{
			{"GET /nothing", "", 404, "openapi.json"},
			{"GET /files?limit=0", "", 400, "from 1 to 500"},
			{"GET /files?after=-1", "", 400, "after is no whole number"},
			{"GET /files?scope=ann", "", 400, "telegram:1001"},
			{"GET /file?path=../../tg/1/x", "", 422, "outside"},
			{"GET /file", "", 400, "path"},
			{"PUT /file", "x", 400, "path"},
			{"DELETE /file", "", 400, "path"},
			{"POST " + chat, `{"text": "hi"}`, 400, "key"},
			{"POST " + chat, `{"key": "k", "text": " "}`, 400, "empty"},
			{"POST " + chat, `{"key": "k", "txet": "hi"}`, 400, "txet"},
			{"POST " + chat, `{"text": "` + strings.Repeat("x", feature.MaxJSON), 413, "at most 1"},
			{"POST /send", `{"chat": "irc:1", "text": "hi"}`, 400, "no channel"},
			{"POST /tasks/j1/eat", "", 400, "pause, resume"},
			{"POST /skills?filename=a.zip", "junk", 422, "nothing was installed"},
			{"POST /people/ann/allow", "", 422, "Give an id"},
		} {
			r.has(r.want(c.status, asOperator, c.line, c.body), `"cause"`, c.want)
		}
		r.want(422, asOperator.asForm(), "POST "+chat, form("k", "a", "cut short")[:70])
	})
}
