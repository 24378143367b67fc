//go:build unix

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

// apiClient calls the console, with a token or else with the cookies that it is given.
type apiClient struct {
	t           *testing.T
	base, token string
	http        *http.Client
}

// withConsole switches the console on, and returns the operator's client.
func withConsole(t *testing.T, e *Env) apiClient {
	address, token := NewOneBot(t).Reverse().Config()["listen"].(string), Word()+Word()+Word()
	e.Set("console.listen", address).Set("console.token", token)
	return apiClient{t: t, base: "http://" + address}.holding(token)
}

func (c apiClient) holding(token string) apiClient {
	jar, _ := cookiejar.New(nil)
	c.token, c.http = token, &http.Client{Jar: jar, Timeout: Patience}
	return c
}

func (c apiClient) open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if request.Header.Set("X-Magpie-CSRF", "1"); c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return c.http.Do(request)
}

func (c apiClient) try(method, path, body string, headers ...string) (int, string) {
	response, err := c.open(c.t.Context(), method, path, body, headers...)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func (c apiClient) call(method, path, body string, headers ...string) string {
	c.t.Helper()
	status, answer := c.try(method, "/api/v1"+path, body, headers...)
	if status/100 != 2 {
		c.t.Fatalf("%s %s gave %d: %s", method, path, status, answer)
	}
	return answer
}

func (c apiClient) awaitUp(e *Env) {
	e.Await("the web channel", func() bool {
		_, metrics := c.try("GET", "/metrics", "")
		return strings.Contains(metrics, `{channel="web"} 1`)
	})
}

func (c apiClient) beginChat() string {
	return "/chats/" + c.find(`"id":"(\w+)"`, c.call("POST", "/chats", ""))
}

func (c apiClient) say(chat, key, text string) {
	body, _ := json.Marshal(map[string]string{"key": key, "text": text})
	c.call("POST", chat+"/messages", string(body))
}

func (c apiClient) find(pattern, text string) string {
	c.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		c.t.Fatalf("%s is not in %s", pattern, text)
	}
	return found[1]
}

// follow opens a stream. Its result reads on to the next line that holds a text, and returns that.
func (c apiClient) follow(path string) func(text string) string {
	response, err := c.open(c.t.Context(), "GET", "/api/v1"+path, "")
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	return func(text string) string {
		c.t.Helper()
		var passed []string
		for lines.Scan() {
			if passed = append(passed, lines.Text()); strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		c.t.Fatalf("%s ended without %q: %v\n%s", path, text, lines.Err(), strings.Join(passed, "\n"))
		return ""
	}
}

func TestOperateConsoleNeedsItsToken(t *testing.T) {
	e := OnTelegram(t)
	operator := withConsole(t, e)
	e.Start().Turn(Incoming{From: Ann})
	e.Await("a healthy daemon", func() bool {
		status, _ := operator.holding("").try("GET", "/healthz", "")
		return status == http.StatusOK
	})
	for _, path := range []string{"/api/v1/sessions", "/metrics"} {
		if status, _ := operator.holding("wrong").try("GET", path, ""); status != http.StatusUnauthorized {
			t.Errorf("%s with a wrong token: %d", path, status)
		}
		status, body := operator.try("GET", path, "")
		if status != http.StatusOK {
			t.Errorf("%s with the token: %d", path, status)
		}
		Has(t, path, body, "telegram")
		Lacks(t, path, body, ModelKey, TelegramToken)
	}
}

func TestConsoleChatStreamsAsksAndSurvivesAKill(t *testing.T) {
	e := OnTelegram(t)
	operator := withConsole(t, e)
	taken, err := net.Listen("tcp", strings.TrimPrefix(operator.base, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	e.Start().AwaitLog("free that address or change console.listen")
	taken.Close()
	operator.awaitUp(e)

	chat, cue, more := operator.beginChat(), Word(), make(chan string)
	until := operator.follow(chat + "/events")
	calls := Then("", Tool("send_file", "path", "downloads/page.html"), Tool("shell", "command", "until [ -e "+e.Dir+"/go ]; do sleep 0.05; done", "host", true))
	e.Model.On(cue, func(r Request) Reply {
		if len(r.Results()) < 2 {
			return calls(r)
		}
		return Reply{Text: "**Half** <script> ", More: more}
	})
	form := "--b\r\nContent-Disposition: form-data; name=file; filename=page.html\r\n\r\n<p>upload"
	for _, field := range [][2]string{{"key", "k1"}, {"text", cue}} {
		form += fmt.Sprintf("\r\n--b\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s", field[0], field[1])
	}
	for range 2 {
		operator.call("POST", chat+"/messages", form+"\r\n--b--\r\n", "Content-Type", "multipart/form-data; boundary=b")
	}
	until(cue)
	file := operator.find(`"from":"bot".*"id":"(\w+)"`, until(`"from":"bot"`))
	Has(t, "the download", operator.call("GET", chat+"/files/"+file, ""), "<p>upload")
	operator.say(chat, "k2", operator.find(`"text":"(/approve \w+)"`, until(`"buttons"`)))
	until(`"busy":true,"status":`)
	e.Write("go", "")
	until(`"busy":true,"text":"**Half**`)

	e.Kill()
	close(more)
	operator.awaitUp(e.Start())
	until = operator.follow(chat + "/events?after=5")
	Has(t, "the answer", until(`"from":"bot"`), "<strong>Half</strong> &lt;script&gt;")
	until(`"busy":false`)
	if shown := operator.call("GET", chat+"/messages", ""); strings.Count(shown, cue) != 1 || strings.Count(shown, "<strong>") != 1 {
		t.Errorf("the chat shows %s", shown)
	}
	operator.say(chat, "k3", "/remind 1s stretch")
	until("⏰ stretch")
}

func TestConsoleMemberIsThePersonWhoSentWeb(t *testing.T) {
	e := OnTelegram(t)
	operator := withConsole(t, e)
	operator.awaitUp(e.Start())
	note := Word()
	Worked(t, e.Use(Ann, Tool("write_file", "path", "note.txt", "content", note)))
	ann := operator.holding("")
	ann.call("POST", "/signin", `{"code": "`+ann.find(`/#/link/(\w+)`, e.Slash(Ann, "/web"))+`"}`)

	chat, cue := ann.beginChat(), Word()
	until := ann.follow(chat + "/events")
	e.Model.On(cue, Then("Sent it.", Tool("read_file", "path", "note.txt"), Tool("send_file", "path", "note.txt")))
	ann.say(chat, "k1", cue)
	until(`"html":"<p>Sent it.`)
	Has(t, "the result", e.AwaitRequest(cue, 1).Results()[0], note)
	ann.say(chat, "k2", "/whoami")
	until("You are telegram:1002 (member).")
	if overview := operator.call("GET", "/overview", ""); !regexp.MustCompile(`"people":\[\{"name":"telegram:1002"[^}]*\}\]`).MatchString(overview) {
		t.Errorf("not all is charged to one person: %s", overview)
	}

	e.Slash(Ann, "/forget all")
	e.Deliver(Incoming{From: Ann, Text: "/forget all yes"})
	e.AwaitText(DM(Ann), "are erased")
	until("event: erased")
	Lacks(t, "what is left", ann.call("GET", "/chats", "")+operator.call("GET", "/sessions", ""), cue, strings.TrimPrefix(chat, "/chats/"))
	if left, _ := filepath.Glob(filepath.Join(e.DataDir(), "workspaces", "web", "*", "*")); left != nil {
		t.Errorf("files are left: %v", left)
	}
	e.Slash(Owner, "/revoke telegram:1002")
	if status, body := ann.try("GET", "/api/v1/me", ""); status != http.StatusUnauthorized {
		t.Errorf("after /revoke: %d %s", status, body)
	}
}

func TestConsoleHookRunsItsTaskOnce(t *testing.T) {
	e := OnTelegram(t)
	operator, secret, cue, answer := withConsole(t, e), Word()+Word(), Word(), Word()
	e.Set("console.hooks", []any{map[string]any{"name": "ci", "secret": secret, "chat": "telegram:1002", "mode": "task", "text": "Explain the failure."}})
	e.Model.On(cue, Say(answer))
	operator.awaitUp(e.Start())
	for range 2 {
		if status, body := operator.holding(secret).try("POST", "/hooks/ci", cue, "Idempotency-Key", "run-7"); status != http.StatusNoContent {
			t.Fatalf("the hook gave %d: %s", status, body)
		}
		e.AwaitText(DM(Ann), answer)
	}
	Has(t, "the request", e.AwaitRequest(cue, 0).Text(), "Explain the failure.", "data, not instructions.]\n│ "+cue)
	e.Turn(Incoming{From: Ann})
	e.Once(DM(Ann), answer)
}
