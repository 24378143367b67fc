package setup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"magpie/internal/app/config"
	"magpie/internal/app/doctor"
)

func TestWrittenValuesLoadAsTheyWereGiven(t *testing.T) {
	t.Setenv("SET", "expanded")
	for _, key := range []string{"${SET}", "$${SET:-x}}", "${", "a$", "0123", `"a" 'b' \n # c: d`, "密钥"} {
		d, path := newDraft(), filepath.Join(t.TempDir(), "config.yaml")
		d.model.Provider, d.model.APIKey = "deepseek", key
		if err := savePrivate(path, d.file(), false); err != nil {
			t.Fatal(err)
		}
		if cfg, err := config.Load(path, nil); err != nil || cfg.Models[0].APIKey != key {
			t.Errorf("%q loads as %+v, %v", key, cfg, err)
		}
	}
}

func TestAProvidersKeyGoesToNoOtherServer(t *testing.T) {
	t.Setenv("MODEL_KEY", "")
	t.Setenv("MODEL_PROVIDER", "deepseek")
	t.Setenv("DEEPSEEK_API_KEY", "usual")
	for address, want := range map[string]string{"": "usual", "http://other.example": ""} {
		t.Setenv("MODEL_URL", address)
		d := newDraft()
		if err := d.readInputs(); err != nil || d.model.APIKey != want {
			t.Errorf("with the URL %q the key is %q, want %q (%v)", address, d.model.APIKey, want, err)
		}
	}
}

func TestSudoLineKeepsTheVariablesAndQuotesPaths(t *testing.T) {
	for _, name := range neededVariables(new(config.Config)) {
		t.Setenv(name, "")
	}
	t.Setenv("USED", "secret")
	cfg := &config.Config{Path: "/home/o'neil/my bot/config.yaml", Text: "a: ${USED}\nb: ${NOT_SET_ANYWHERE:-x}\n# ${PATH}"}
	const want = `sudo --preserve-env=USED /opt/magpie init service --config '/home/o'\''neil/my bot/config.yaml'`
	if got := sudoLine(cfg, "/opt/magpie", false); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestASecretsFileMayComeFromAWindowsEditor(t *testing.T) {
	for _, content := range []string{"key\n", "\ufeffkey\r\n", "\xff\xfek\x00e\x00y\x00\r\x00\n\x00"} {
		d := newDraft()
		d.key.file = filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(d.key.file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := d.readInputs(); err != nil || d.model.APIKey != "key" {
			t.Errorf("%q gives %q, %v", content, d.model.APIKey, err)
		}
	}
}

func TestNothingIsAskedOrTestedAfterACancel(t *testing.T) {
	w := &Wizard{draft: newDraft(), err: errCancelled} // it has no command, so a question would panic
	w.test("model", nil, func(context.Context) doctor.Findings {
		t.Error("a test was run")
		return nil
	})
	if err := w.interview(); !errors.Is(err, errCancelled) {
		t.Errorf("the interview ends with %v", err)
	}
}
