//go:build unix

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/xuri/excelize/v2"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

const faulty = `name: survey
jobs:
  - name: talk
    comand: i=0; while :; do i=$((i+1)); echo "tick $i."; sleep 0.3; done
  - name: count
    array: {count: 3}
    command: "true"
    resources: {cpu: 1, memory: lots}
  - name: report
    after: [count]
    command: echo "no such sample" >&2; exit 3
`

func TestSubmitWatchMendAndCancel(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open("/")
	b.signIn(b.admin.Token)
	b.see("main", "No batches yet")
	b.click(".empty a")
	b.see("h1", "Submit a batch")

	const warnsOfLeaving = `!dispatchEvent(new Event("beforeunload", {cancelable: true}))`
	untouched := eval[bool](b, warnsOfLeaving)
	if b.fill("#text", faulty); untouched || !eval[bool](b, warnsOfLeaving) {
		t.Error("leaving must be warned of once there is text to lose, and no sooner")
	}
	b.click("#send")
	b.see("#faults", "Line 4 /jobs/0/comand", "Line 8 /jobs/1/resources/memory")
	b.see(".gutter .faulty", "4 8")
	b.click(`[data-line="8"]`)
	if got := eval[string](b, `text.value.slice(text.selectionStart, text.selectionEnd)`); !strings.Contains(got, "memory: lots") {
		t.Errorf("the error leads to %q", got)
	}
	b.fill("#text", strings.NewReplacer("comand", "command", "lots", "1G").Replace(faulty))
	b.click("#check")
	b.see("#checked", "5 Jobs", "5 Cores", "10.5 GB Memory")
	b.see(".node", "count: 3 jobs", "report: 1 job")
	b.do(chromedp.DoubleClick(chromedp.CSS("#send")))

	b.see("h1", "survey")
	b.see("#failures", "Exit code 3 · 1 job report")
	b.see("#summary", "1 Running 3 Success 1 Failed")
	b.see(".node.s-failed", "report")
	if n := len(sheaftest.Get[batch.BatchPage](b.admin, "/batches").Batches); n != 1 {
		t.Fatalf("a refused submit, a check and a double click made %d batches", n)
	}

	b.click(".node.s-running")
	b.see("#log", "tick 1.")
	b.see("#log", fmt.Sprintf("tick %d.", strings.Count(b.text("#log"), "tick")+3))

	b.open("/batches/1")
	b.confirm("cancel", "seen enough")
	b.see(".title", "Failure")
	b.see("#trail", "Cancel seen enough admin")

	b.confirm("rerun", "")
	b.see("#notice", "2 jobs will run again")
	b.see("#summary", "1 Running 3 Success 1 Failed")
	b.open("/batches/1/jobs/1")
	b.see("#attempts", "Attempt 2 Running")
	b.confirm("cancel", "")
	b.see("#edit", "Edit and rerun")

	b.open("/batches/1/jobs/5")
	b.see("#log", "no such sample")
	b.see("#parents", "2 count Success 3 count Success 4 count Success")
	b.click("#edit")
	b.see("h1", "Edit report")
	spec := eval[string](b, `text.value`)
	b.fill("#text", strings.Replace(spec, `"name"`, `"timeout": "soon",`+"\n"+`"name"`, 1))
	b.click("#send")
	b.see("#faults", "Line 2 /timeout")
	b.fill("#text", strings.Replace(spec, "exit 3", "echo mended", 1))
	b.click("#send")
	b.see("#log", "mended")
	b.see("#attempts", "Attempt 3 Success")

	b.open("/batches/1")
	b.confirm("delete", "")
	b.see("#notice", "Batch 1 is deleted")
	b.admin.Must(404, "GET", "/batches/1", "")
}

func TestUsersTextStaysTextAndProjectsStayApart(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	const markup = `<script>document.title="ran"</script><img src=x>`
	id := b.admin.Submit(fmt.Sprintf(`{"name": %[1]q, "reason": %[1]q, "attributes": {"k": %[1]q}, "jobs": [
		{"name": %[1]q, "attributes": {"k": %[1]q}, "command": ["sh", "-c", "echo \"$0\"; exit 1", %[1]q]}]}`, markup))
	b.admin.Finish(id, batch.StateFailure)

	// Signing in leads on to the page that was asked for.
	b.open("/batches/%d/jobs/1", id)
	b.signIn(b.admin.Token)
	for path, places := range map[string][]string{
		"/ui/":                 {".name"},
		"/ui/batches/1":        {"h1", ".tags", "#failures", ".node", "#jobs .name", "#jobs .tag", "#trail"},
		"/ui/batches/1/jobs/1": {"h1", ".crumbs", ".command", "#log", ".tags"},
	} {
		b.open("%s", path)
		for _, place := range places {
			b.see(place, markup)
		}
		if eval[string](b, `document.querySelectorAll("main script, main img").length + " " + (document.title === "ran")`) != "0 false" {
			t.Errorf("%s took a user's text for markup", path)
		}
	}
	if cookies := eval[string](b, `"cookies: " + document.cookie`); cookies != "cookies: " {
		t.Errorf("a script can read %s", cookies)
	}

	b.click("#sign-out")
	b.signIn(b.outsider().Token)
	b.see("main", "No batches yet")
	b.expectError("status of 404")
	for _, path := range []string{"/ui/batches/1", "/ui/batches/1/jobs/1"} {
		b.open("%s", path)
		b.see("main", "Not found", "There is no batch 1 in your projects.")
	}

	// An open page notices that its token is revoked.
	b.open("/ui/")
	b.admin.Must(204, "DELETE", "/users/outsider/tokens/2", "")
	b.see("h1", "Sign in")
}

func TestTheListIsLiveAndWorksFromTheKeyboard(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.admin.Submit(`{"name": "first", "jobs": [{"name": "hold", "command": "sleep 600"}, {"name": "behind", "after": ["hold"], "command": "true"}]}`)
	b.open("/ui/")
	b.expectError("status of 403")
	b.keys("#token", "wrong\r")
	b.see(".problem", "That token is unknown or revoked")
	b.do(chromedp.Reload())
	b.signIn(b.admin.Token)

	// What is being typed survives an update.
	b.keys("[name=q]", "fir")
	b.admin.Submit(`{"name": "second", "jobs": [{"command": "true"}]}`)
	b.see("#batch-2", "second", "Success", "1 of 1 ended")
	b.do(chromedp.KeyEvent("st\r"))
	sheaftest.Eventually(t, "the search to be in the address", func() bool { return eval[string](b, "location.search") == "?q=first" })
	if b.see("tbody", "first"); strings.Contains(b.text("tbody"), "second") {
		t.Error("the search does not narrow the list")
	}

	tabTo := func(selector string) {
		for presses := 0; !eval[bool](b, `document.activeElement.matches(%q)`, selector); presses++ {
			if b.do(chromedp.KeyEvent(kb.Tab)); presses > 60 {
				t.Fatalf("Tab does not reach %s", selector)
			}
		}
	}
	tabTo("#batch-1 a")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.see("h1", "first")
	tabTo("#open-priority")
	b.do(chromedp.KeyEvent(kb.Enter), chromedp.KeyEvent(kb.ArrowUp), chromedp.KeyEvent(kb.Enter))
	b.see("#trail", "priority from 0 to 1")
	tabTo(".node.s-pending")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.see("#waiting", "1 of its parents have not ended", "#1")

	b.do(chromedp.EmulateViewport(390, 800))
	for _, path := range []string{"", "batches/1", "batches/1/jobs/1", "submit", "capacity", "projects", "projects/default", "admin", "users/admin", "api"} {
		if b.open("/ui/%s", path); !eval[bool](b, `document.documentElement.scrollWidth <= innerWidth`) {
			t.Errorf("/ui/%s is wider than a phone", path)
		}
	}

	// A graph that is too wide is shrunk or, where that would be too small, scrolled to its failure.
	chain := `{"name": "step 0", "command": "true"}`
	for i := 1; i < 12; i++ {
		chain += fmt.Sprintf(`, {"name": "step %d", "after": ["step %d"], "command": "test %[1]d != 10"}`, i, i-1)
	}
	wide := b.admin.Submit(`{"jobs": [` + chain + `]}`)
	b.admin.Finish(wide, batch.StateFailure)
	for width, want := range map[int64]string{390: "full size, in sight", 1280: "shrunk, in sight"} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.open("/ui/batches/%d", wide)
		if got := eval[string](b, `{ const { left, right } = document.querySelector(".node.s-failed").getBoundingClientRect();
			(document.querySelector(".fit").checked ? "shrunk" : "full size") + (left > 0 && right < innerWidth ? ", in sight" : "") }`); got != want {
			t.Errorf("at a width of %d the graph is %q", width, got)
		}
	}

	b.open("/ui/")
	b.expectError("net::ERR_")
	b.server.Stop()
	b.see("#offline:not([hidden])", "The server does not answer")
}

func TestFilesCanBeOpenedOrDropped(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open("/ui/submit")
	b.signIn(b.admin.Token)
	var windows []byte
	for _, unit := range utf16.Encode([]rune("\uFEFFjobs:\r\n  - {name: größe, command: ls}\r\n")) {
		windows = append(windows, byte(unit), byte(unit>>8))
	}
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{b.env.Write("jobs.yaml", string(windows))}))
	b.see(".node", "größe: 1 job")

	eval[bool](b, `{ const dataTransfer = new DataTransfer(); dataTransfer.items.add(new File([%q], "jobs.json"));
		text.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true})) }`, "{\"jobs\": [\n{\"command\": \"ls\"}\n{\"command\": \"ls\"}]}")
	b.see("#faults", "Line 3")

	b.expectError("status of 400")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{b.env.Write("latin.yaml", "command: ls\nname: caf\xE9\n")}))
	b.see(".problem", "latin.yaml", "Line 2", "save the file as UTF-8")
}

func TestASampleSheetFillsTheEditorsJobs(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open("/ui/submit")
	b.signIn(b.admin.Token)
	addSheet := func(name, content string) {
		b.do(chromedp.SetUploadFiles(chromedp.CSS("#sheet-file"), []string{b.env.Write(name, content)}))
	}
	b.fill("#text", "#!/bin/sh\necho größe $SAMPLE_ID\n")
	addSheet("accessions.txt", "SRR1\nSRR2\n")
	b.see("#faults", "accessions.txt:1", "none of the variables")
	addSheet("reserved.csv", "Run 3\nSample ID,SHEAF_ARRAY_INDEX\na,1\n")
	b.see("#faults", "reserved.csv:3: SHEAF_ARRAY_INDEX", "is set by the server")
	b.click("#sheet button")
	b.see("#checked", "1 Jobs")

	book := excelize.NewFile()
	for cell, value := range map[string]string{"A1": "Sample ID", "A2": "007", "A3": "008"} {
		if err := book.SetCellStr("Sheet1", cell, value); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	addSheet("samples.xlsx", saved.String())
	b.see("#checked", "Sheet: 2 rows of SAMPLE_ID.")
	b.click("#send")
	b.see("body", "Submitted 2 jobs")
	b.open("/ui/batches/1/jobs/2")
	b.see("main", "008")
}

func TestTheEditorRunsAScriptAsOneJobAndNeverGuessesCommands(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open("/ui/submit")
	b.signIn(b.admin.Token)
	b.fill("#text", "max_running:2\njobs:\n  - command: echo a\n")
	b.click("#send")
	b.see("#faults", "Line 1", "lacks a space after a colon")

	b.fill("#text", "echo a\necho b\n")
	b.click("#send")
	b.see("#faults", "Line 1", "does not start as YAML", `"One command a line"`)
	b.keys("#format", "One c")
	b.click("#check")
	b.see("#checked", "2 Jobs")

	// The choice does not carry over to a file that is opened.
	const script = "#!/bin/sh\r\n#SBATCH --array=3-4\r\nword=task\r\necho $word $SLURM_ARRAY_TASK_ID\r\n"
	refused := strings.Replace(script, "word=", "#SBATCH -o out\r\n#PBS -N a\r\nword=", 1)
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{b.env.Write("job.sh", "\uFEFF"+refused)}))
	b.see("#faults", "2 errors", "Line 3", "sheaf logs", "Line 4", "another scheduler")
	b.fill("#text", strings.ReplaceAll(script, "\r", "")) // a text area holds no CR
	b.click("#send")
	b.see("h1", "job.sh")
	b.see("#summary", "2 Success")
	b.open("/batches/1/jobs/2")
	b.see("#log", "task 4")
	b.see("#attempts", "Attempt 1 Success", " ms")
}

func TestARolloutShowsItsInstancesAndCanBeSteered(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.admin.Submit(`{"jobs": [{"name": "web", "command": "echo first version; sleep 600",
		"service": {"instances": 3, "keep": true, "rollout": {"watch": 0, "strategy": "batch", "pause_after_wave": true}}}]}`)
	b.open("/batches/1/jobs/1")
	b.signIn(b.admin.Token)
	b.see("#versions", "Version 1 3 – – – –")
	b.click("#edit")
	b.see("#send", "Start the rollout")
	b.fill("#text", strings.Replace(eval[string](b, `text.value`), "first", "second", 1))
	b.click("#send")
	b.see("#rollout", "Rollout to version 2 Roll forward paused", "Done 1 In flight 0 Remaining 2")
	b.see("#versions", "Version 2 1 – – – – Version 1 2 – – – –")
	b.confirm("resume", "looks well")
	b.see("#rollout", "Done 2 In flight 0 Remaining 1", "Roll forward paused")
	b.click(`#instances a[href*="instance=0"]`)
	b.see("#log", "second version")
	b.confirm("abort", "")
	b.see("#rollout", "Aborted")
}
