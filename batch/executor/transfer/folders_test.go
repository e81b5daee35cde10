//go:build unix

package transfer

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/specstore/storetest"
)

func wantPaths(t *testing.T, store files, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(store)), " "); got != want {
		t.Errorf("the store has %q, want %q", got, want)
	}
}

func matching(pattern, to string) []Copy { return []Copy{{From: pattern, Pattern: pattern, To: to}} }

func TestAFolderArrivesAsItWasLeft(t *testing.T) {
	emulator, name := storetest.FakeGCS(t)
	for _, url := range []string{"batch://run", "gs://" + name + "/run"} {
		cfg := Config{Files: files{}, GCSEmulator: emulator}
		parent, child := newCopier(t, cfg), newCopier(t, cfg)
		parent.run(t, `mkdir -p out/a/empty nothing; cd out; echo text >.file; echo : >tool; chmod +x tool
			ln -s missing dangling; ln -s /no/such/reference outside; mkfifo fifo; touch -t 200101010000 z.bam; touch a.bai`)
		parent.cfg.Plan.Outputs = append(one("out", url+"/out"), one("nothing", url+"/nothing")...)
		report, err := parent.Outputs(t.Context(), true, nil)
		if err != nil || !report.Copied || !strings.Contains(fmt.Sprint(report.Notes), `"out/fifo"`) {
			t.Errorf("the report is %+v (%v)", report, err)
		}

		must(t, child.copyIn(t, append(one(url+"/out", "out"), one(url+"/nothing", "nothing")...)))
		const describe = "rm -f out/fifo; find . | sort; readlink out/dangling out/outside; cat out/.file; test -x out/tool"
		if got, want := child.run(t, describe), parent.run(t, describe); got != want {
			t.Errorf("through %s came\n%swant\n%s", url, got, want)
		}
		if strings.HasPrefix(url, "gs:") { // the folder in memory keeps no times
			child.run(t, "test out/a.bai -nt out/z.bam")
		}
	}
}

func TestUploadedFilesAreNoNewerThanAnyOtherInput(t *testing.T) {
	now := time.Now()
	made := now.Add(-time.Hour)
	downloads := []download{{}, {file: executor.File{Modified: now}}, {file: executor.File{Modified: made}}}
	fillModifiedTimes(downloads, now)
	if !downloads[0].file.Modified.Equal(made) || !downloads[1].file.Modified.Equal(now) {
		t.Errorf("got %+v", downloads)
	}
}

func TestPatterns(t *testing.T) {
	store := files{}
	c := newCopier(t, Config{Files: store})
	c.run(t, "mkdir -p s1 s2/deep d.vcf; touch a.vcf .b.vcf c.txt d.vcf/in s1/x.vcf s2/x.vcf s2/deep/y.vcf 'n[1]' n1")
	for _, test := range [][2]string{
		{"*.vcf", "to/a.vcf to/d.vcf/in"},
		{"/io/s?/x.vcf", "to/s1/x.vcf to/s2/x.vcf"},
		{"s2/**/*.vcf", "to/deep/y.vcf to/x.vcf"},
		{"n[1]", "to"}, // the file of that very name
	} {
		clear(store)
		must(t, c.copyOut(t, matching(test[0], "batch://to")))
		wantPaths(t, store, test[1])
	}
	wantError(t, c.copyOut(t, matching("*.bam", "batch://to")), "no file matches")
	wantError(t, c.copyOut(t, matching("n[", "batch://to")), "not a pattern")

	c = newCopier(t, Config{Files: files{"a.vcf": {}, "parts/1.vcf": {}, "parts/2.vcf": {}, "parts/2.log": {}}})
	must(t, c.copyIn(t, append(matching("batch://parts/*.vcf", "in"), matching("batch://*.vcf", ".")...)))
	if got := c.run(t, "echo * in/*"); got != "a.vcf in in/1.vcf in/2.vcf\n" {
		t.Errorf("scratch has %s", got)
	}
	wantError(t, c.copyIn(t, matching("batch://parts/*.bam", "in")), "no file matches")
}

func TestOptionalFilesMayBeMissing(t *testing.T) {
	store := files{"there": {}}
	c := newCopier(t, Config{Files: store})
	optional := func(from, to string) Copy { return Copy{From: from, Pattern: from, To: to, Optional: true} }
	must(t, c.copyIn(t, []Copy{optional("batch://missing", "a"), optional("batch://*.no", "b"), optional("batch://there", "c")}))
	must(t, c.copyOut(t, []Copy{optional("a", "batch://a"), optional("b/*", "batch://b"), optional("c", "batch://c")}))
	wantPaths(t, store, "c there")

	c.run(t, "ln -s /dev/zero a")
	wantError(t, c.copyOut(t, []Copy{optional("a", "batch://a")}), "leads out")
}

func TestNothingIsCopiedIfAnOutputIsMissingOrHasAnothersTarget(t *testing.T) {
	store := files{}
	c := newCopier(t, Config{Files: store})
	c.run(t, "mkdir a b; touch a/x b/x")
	wantError(t, c.copyOut(t, append(one("a", "batch://all"), one("b", "batch://all")...)), `"a/x" and "b/x" both go to "batch://all/x"`)
	wantError(t, c.copyOut(t, append(one("a", "batch://a"), one("missing", "batch://b")...)), `"missing"`)
	wantPaths(t, store, "")

	c.cfg.Plan.AlwaysCopy = true
	report, err := c.Outputs(t.Context(), true, nil)
	wantError(t, err, `"missing"`)
	if wantPaths(t, store, "a/x"); !report.Copied {
		t.Errorf("the report is %+v", report)
	}
}

// gathering takes no file until as many wait as may be copied at once.
type gathering struct {
	files
	arrivals *sync.WaitGroup
}

func (g gathering) Put(ctx context.Context, file executor.File, content io.Reader) error {
	g.arrivals.Done()
	g.arrivals.Wait()
	return g.files.Put(ctx, file, content)
}

func TestSmallFilesAreCopiedInParallel(t *testing.T) {
	store := gathering{files{}, new(sync.WaitGroup)}
	store.arrivals.Add(ParallelCopies)
	c := newCopier(t, Config{Files: store})
	c.run(t, fmt.Sprintf("touch $(seq %d)", ParallelCopies))
	must(t, c.copyOut(t, one(".", "batch://all")))
	if len(store.files) != ParallelCopies {
		t.Errorf("the store has %v", store.files)
	}
}

func TestTwoInputsCannotShareATarget(t *testing.T) {
	c := newCopier(t, Config{Files: files{"a/x": {Content: "a"}, "b/x": {Content: "b"}}})
	wantError(t, c.copyIn(t, append(one("batch://a/x", "in/"), one("batch://b/x", "in/")...)), `"batch://a/x" and "batch://b/x" both go to "in/x"`)
	wantError(t, c.copyIn(t, append(one("batch://a", "in"), one("batch://b", "in")...)), "both go to")

	must(t, c.copyIn(t, append(one("batch://a", "in"), one("batch://b/x", "in/x")...)))
	if got := c.run(t, "cat in/x"); got != "b" {
		t.Errorf("the file that was named to replace the folder's holds %q", got)
	}
}

func TestALinkToWhatGoesWithTheJobIsNoOutput(t *testing.T) {
	for _, target := range []string{"/sheaf-job/tmp/r.vcf", "../sheaf-job/home/r.vcf", "/tmp/r.vcf"} {
		c := newCopier(t, Config{Files: files{}, AttemptFolders: []string{"/sheaf-job"}})
		c.run(t, "ln -s "+target+" first; ln -s first a.vcf")
		wantError(t, c.copyOut(t, matching("*.vcf", "batch://v")), "does not outlast the job")
	}
}

func TestKeptFilesMayHaveAnyName(t *testing.T) {
	store := files{}
	c := newCopier(t, Config{Files: store, Plan: Plan{KeepIn: "batch://jobs/1"}})
	c.run(t, `touch "$(printf 'Icon\r')" é`)
	must(t, c.copyOut(t, nil))
	wantPaths(t, store, "jobs/1/Icon%0D jobs/1/é")
	if got := storableName("caf\xe9\n"); got != "caf%E9%0A" {
		t.Errorf("got %q", got)
	}
}
