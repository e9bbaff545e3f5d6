//go:build browser

package pgfan_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfan/pgfan/internal/hosttest"
)

// The page runs the README's own lines, and reports what they add to it.
func TestTheREADMEsJavaScriptWorksInChromium(t *testing.T) {
	writer, reader := twoHosts(t)
	readme, err := os.ReadFile("README.md")
	must(t, err)
	_, snippet, _ := strings.Cut(string(readme), "```js\n")
	snippet, _, _ = strings.Cut(snippet, "```")
	snippet = strings.ReplaceAll(snippet, "127.0.0.1:7480", strings.TrimPrefix(reader.URL, "http://"))

	shown := make(chan string, 100)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			text, _ := io.ReadAll(r.Body)
			shown <- string(text)
			return
		}
		_, _ = fmt.Fprintf(w, `<!doctype html><meta charset=utf-8><script type=module>
			new MutationObserver(() => fetch("/", {method: "POST", body: document.body.textContent})).observe(document.body, {childList: true});
			%s</script><body>`, snippet)
	}))
	defer page.Close()
	openInChromium(t, page.URL)

	ctx := hosttest.Context(t)
	for _, step := range []struct{ chunk, want string }{{"<b>caf\xc3", "<b>caf"}, {"\xa9</b>", "<b>café</b>"}} {
		_, err := writer.Streams().Append(ctx, "chat/1", []byte(step.chunk))
		must(t, err)
		select {
		case got := <-shown:
			if got != step.want {
				t.Fatalf("the page shows %q, want %q", got, step.want)
			}
		case <-ctx.Done():
			t.Fatal("the page never changed")
		}
	}
}

func openInChromium(t *testing.T, url string) {
	profile, err := os.MkdirTemp("", "chromium")
	must(t, err)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-port=0", "--user-data-dir=" + profile, url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	browser := exec.Command("chromium", args...)
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, browser.Start())
	t.Cleanup(func() {
		must(t, syscall.Kill(-browser.Process.Pid, syscall.SIGKILL))
		_ = browser.Wait()
		hosttest.Eventually(t, "the profile is removed", func() bool { return os.RemoveAll(profile) == nil })
	})
}
