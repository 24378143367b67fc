//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"image/png"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

func sentFile(e *Env, room Room, name string) (data []byte) {
	e.Await(name, func() bool {
		for _, sent := range e.Board().In(room) {
			if len(sent.Files) == 1 && sent.Files[0].Name == name {
				data = sent.Files[0].Data
			}
		}
		return data != nil
	})
	return data
}

func TestToolsSpreadsheetComesBackAsAChartAndAReport(t *testing.T) {
	if exec.Command("/usr/bin/python3", "-c", "import docx, matplotlib, pandas").Run() != nil {
		t.Skip("install python3-pandas, python3-matplotlib and python3-docx")
	}
	e := OnTelegram(t).Start()
	gbk := "\xb3\xc7\xca\xd0,\xcf\xfa\xc1\xbf\r\n\xb1\xb1\xbe\xa9,42\r\n\xc9\xcf\xba\xa3,17\r\n"
	last := e.Turn(Incoming{From: Ann, File: &File{Name: "销量.csv", Data: []byte(gbk)}},
		Tool("python", "code", "import pandas as pd\nsales = pd.read_csv('downloads/销量.csv', encoding='gbk')\nsales['销量'].sum()"),
		Tool("python", "code", `sales.plot.bar(x='城市', y='销量').figure.savefig('chart.png')
import docx
report = docx.Document()
report.add_heading('销售报告')
report.add_paragraph(f"{sales.loc[sales['销量'].idxmax(), '城市']}领先")
report.add_picture('chart.png')
report.save('报告.docx')`),
		Tool("read_file", "path", "报告.docx"),
		Tool("send_file", "path", "chart.png"),
		Tool("send_file", "path", "报告.docx"))
	results := last.Results()
	Has(t, "the sum", Worked(t, results[0]), "59")
	Has(t, "the report as read back", Worked(t, results[1])+Worked(t, results[2]), "销售报告", "北京领先")
	if chart, err := png.DecodeConfig(bytes.NewReader(sentFile(e, DM(Ann), "chart.png"))); err != nil || chart.Width < 300 {
		t.Errorf("the chart is %+v: %v", chart, err)
	}
	data := sentFile(e, DM(Ann), "报告.docx")
	report, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	body, err := report.Open("word/document.xml")
	if err != nil {
		t.Fatal(err)
	}
	text, _ := io.ReadAll(body)
	Has(t, "the report as sent", string(text), "北京领先", "<pic:pic")
}

func TestToolsPathThatACommandPrintsCanBeSent(t *testing.T) {
	e := OnTelegram(t).Start()
	printed := e.Use(Ann, shell(`sleep 600 & echo made > out.txt; realpath out.txt`))
	Worked(t, e.Use(Ann, Tool("send_file", "path", strings.Fields(printed)[0])))
	Has(t, "the file", string(sentFile(e, DM(Ann), "out.txt")), "made")
}

func TestToolsStopAndTheDaemonsDeathEndTheProcesses(t *testing.T) {
	for name, end := range map[string]func(*Env){"stop": func(e *Env) { e.Slash(Ann, "/stop") }, "kill": (*Env).Kill} {
		t.Run(name, func(t *testing.T) {
			e := OnTelegram(t).Start()
			e.Send(Incoming{From: Ann}, Then("done", shell(`setsid sh -c 'echo $$ > pid; exec sleep 600' & sleep 600`)))
			e.Await("the detached child", func() bool { return strings.HasSuffix(inWorkspace(e, "pid"), "\n") })
			process := "/proc/" + strings.TrimSpace(inWorkspace(e, "pid"))
			if _, err := os.Stat(process); err != nil {
				t.Fatal(err)
			}
			end(e)
			e.Await("its end", func() bool { _, err := os.Stat(process); return err != nil })
		})
	}
}

func TestToolsBackgroundJobReportsItsEndOrItsLoss(t *testing.T) {
	e := OnTelegram(t).Start()
	result := Word()
	Worked(t, e.Use(Ann, Tool("shell", "command", "until [ -e go ]; do sleep 0.1; done; cat go", "background", true)))
	e.Use(Ann, Tool("write_file", "path", "go", "content", result))
	e.AwaitText(DM(Ann), result)

	Worked(t, e.Use(Ben, Tool("shell", "command", "sleep 601", "background", true)))
	e.Kill()
	e.Start().AwaitText(DM(Ben), "sleep 601")
}

func TestToolsFoldersAndGroupsFollowTheConfiguration(t *testing.T) {
	e, canary := OnTelegram(t), Word()
	log := e.Write("logs/app.log", canary)
	e.Set("folders", []map[string]any{{"name": "logs", "path": "logs", "chats": []string{e.Person(Ann)}}})
	e.Set("tools", []map[string]any{{"for": e.Person(Ben), "deny": []string{"shell"}}}).Start()

	last := e.Turn(Incoming{From: Ann}, Tool("read_file", "path", log), shell("cat "+log), shell("echo x >> "+log), Tool("write_file", "path", log, "content", "x"))
	Has(t, "the system prompt", last.Messages[0].Text(), filepath.Dir(log))
	for i, result := range last.Results() {
		if i < 2 {
			Has(t, "the granted file", result, canary)
		} else {
			Refused(t, "writing to a read-only folder", result)
		}
	}
	Lacks(t, "her request in a group", e.Turn(Incoming{From: Ann, Group: 7, Mention: true}, shell("cat "+log), Tool("read_file", "path", log)).Text(), canary)
	last = e.Turn(Incoming{From: Ben}, shell("true"), Tool("python", "code", "1"), Tool("system"), Tool("browser", "action", "read"))
	for _, result := range last.Results() {
		Has(t, "a tool that is off", result, "error: there is no tool")
	}
	Lacks(t, "his tools", string(last.Tools), "shell", "python", "browser")
	Has(t, "the owner's system tool", strings.ToLower(Worked(t, e.Use(Owner, Tool("system")))), "memory")
}

func TestToolsListedHostCommandNeedsNoApprovalAndANewMessageCancelsOne(t *testing.T) {
	e := OnTelegram(t).Set("sandbox.approved", []string{"env"}).Start()
	Lacks(t, "the host command's environment", Worked(t, e.Use(Owner, Tool("shell", "command", "env", "host", true))), ModelKey)

	mark := filepath.Join(e.Dir, "ran")
	e.Send(Incoming{From: Owner}, Then("done", Tool("shell", "command", "env; touch "+mark, "host", true)))
	e.AwaitText(DM(Owner), "/approve")
	Has(t, "the next request", e.Turn(Incoming{From: Owner, Text: "never mind"}).Text(), "it was not run")
	e.Slash(Owner, "/approve")
	time.Sleep(Settle)
	if _, err := os.Stat(mark); err == nil {
		t.Error("the cancelled command ran")
	}
}

func TestToolsOverwrittenFileIsRestored(t *testing.T) {
	e := OnTelegram(t).Start()
	e.Turn(Incoming{From: Ann, File: &File{Name: "a.txt", Data: []byte("precious")}}, shell("echo oops > downloads/a.txt"))
	e.Slash(Ann, "/files restore downloads/a.txt")
	Has(t, "the file", inWorkspace(e, "downloads/a.txt"), "precious")
}

func TestToolsEveryCallIsAuditedWithoutSecrets(t *testing.T) {
	e := OnTelegram(t).Start()
	e.Turn(Incoming{From: Ann}, shell("echo "+ModelKey), Tool("read_file", "path", "missing"))
	data, err := os.ReadFile(filepath.Join(e.DataDir(), "audit", "audit.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var calls []string
	for line := range bytes.Lines(data) {
		var call struct {
			Time                      time.Time
			Tool, Who, Where, Outcome string
			MS                        *int
		}
		if err := json.Unmarshal(line, &call); err != nil || call.Time.IsZero() || call.MS == nil || call.Who != e.Person(Ann) || call.Where == "" {
			t.Errorf("the line %s: %v", line, err)
		}
		calls = append(calls, call.Tool+" "+call.Outcome)
	}
	Has(t, "the calls", strings.Join(calls, ", "), "shell ok, read_file error")
	Lacks(t, "the audit log", string(data), ModelKey)
}

func TestToolsGreetingStaysSmall(t *testing.T) {
	if size := len(OnTelegram(t).Start().Turn(Incoming{From: Owner, Text: "hi"}).Raw); size >= 8000 {
		t.Errorf("an owner's greeting sends %d bytes", size)
	}
}

func TestToolsBrowserReadsOnlyAllowedPages(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("install chromium")
	}
	closed, visits := site(t, "<p>inside</p>")
	open, _ := site(t, `<img src="`+closed+`"><p id="a"></p><script>a.textContent = "drawn by " + "script"</script>`)
	e := OnTelegram(t).Set("web.allow_private", []string{strings.TrimPrefix(open, "http://")}).Start()
	Has(t, "the page", Worked(t, e.Use(Owner, Tool("browser", "action", "open", "url", open))), "drawn by script")
	Refused(t, "a file", e.Use(Owner, Tool("browser", "action", "open", "url", "file://"+e.ConfigPath())))
	if status := e.Stop(); status != 0 || visits.Load() > 0 {
		t.Errorf("exit status %d, and %d visits to the other server", status, visits.Load())
	}
}

func TestToolsSubagentsKeepTheirOwnVariables(t *testing.T) {
	e, tasks := OnTelegram(t).Start(), []string{Word(), Word()}
	for _, task := range tasks {
		e.Model.On(task, Then("Done.", Tool("python", "code", "assert 'mine' not in globals()\nmine = '"+task+"'"), Tool("python", "code", "mine")))
	}
	e.Use(Ann, Tool("delegate", "tasks", tasks))
	for _, task := range tasks {
		Has(t, "its variable", e.AwaitRequest(task, 2).Results()[1], task)
	}
}
