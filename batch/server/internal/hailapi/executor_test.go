package hailapi_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch/server/internal/hailapi"
)

func TestWhatTheExecutorIsGiven(t *testing.T) {
	h := onSQLite(t)
	const copies = `"input_files":[{"from":"gs://bucket/a","to":"/io/a"},{"from":"gs://bucket2/a","to":"/io/b"}],"output_files":[{"from":"/io/c","to":"gs://bucket/d/"}]`
	b := h.createFast([]string{group(1, 0)}).path()
	h.updateFast(b, []string{group(1, 0)}, job(1, "show", in(1), copies, `"port":80,"regions":["far"]`),
		job(2, "show", `"input_files":[{"from":"gs://bucket/a","to":"/io/a"},{"from":"batch://b","to":"/io/b"}]`)).is(200)
	h.do("POST", b+"/jobs", `{"command":["show"],`+copies+`}`).is(200)
	h.drive()
	h.until(b, `{"complete":true}`)
	h.get(b + "/jobs/1/log/main").has("[{HAIL_BATCH_ID 1} {HAIL_JOB_ID 1} {HAIL_JOB_GROUP_ID 2} {HAIL_ATTEMPT_ID 1} {HAIL_REGION far} " +
		"{HAIL_BATCH_WORKER_PORT 80} {HAIL_BATCH_WORKER_IP 127.0.0.1}] [{batch://mapped/bucket/a /io/a} {gs://bucket2/a /io/b}] [{/io/c batch://mapped/bucket/d/}] keeps=false contentOnly=true")
	h.get(b + "/jobs/2").has(`{"state":"Error","status":{"error":"a job cannot copy files both in batch:// and in a mapped bucket"}}`)
	h.get(b + "/jobs/3/log/main").has("[] [{gs://bucket/a /io/a} {gs://bucket2/a /io/b}] [{/io/c gs://bucket/d/}] keeps=false contentOnly=false")
}

func TestHailsJobsKeepHailsRulesForFiles(t *testing.T) {
	h := onSQLite(t)
	const input = `"input_files":[{"from":"gs://bucket2/*.vcf","to":"/io/in"}]`
	b := h.createFast(nil, job(1, "show", input)).path()
	h.do("POST", b+"/jobs", `{"command":["show"],`+input+`}`).is(200)
	h.drive()
	h.until(b, `{"complete":true}`)
	hails, native := h.get(b+"/jobs/1/log/main"), h.get(b+"/jobs/2/log/main")
	if want := "[{gs://bucket2/*.vcf /io/in}] [] keeps=false contentOnly=true"; !strings.Contains(fmt.Sprint(hails), want) {
		t.Errorf("Hail's job got %v, want %s", hails, want)
	}
	native.has("[] [{gs://bucket2/*.vcf /io/in} gs://bucket2/*.vcf] [] keeps=true contentOnly=false")
}

func TestCleanUpStaysInTheMappedFolder(t *testing.T) {
	h := onSQLite(t)
	for _, project := range []string{"test", "default"} {
		for _, path := range []string{"mapped/bucket/tmp/1/a", "mapped/bucket/tmp/1/b/c", "mapped/bucket/tmp/10", "mapped/bucket2/a", "private"} {
			if r := h.do("PUT", "/projects/"+project+"/files/"+path, "x"); r.status/100 != 2 {
				t.Fatal(r)
			}
		}
	}
	const remove = "python3 -m hailtop.aiotools.delete "
	b := h.createFast(nil, job(1, remove+"gs://bucket/tmp//1/"), job(2, remove+"gs://bucket/never/written"),
		job(3, remove+"gs://bucket/../../private"), job(4, remove+"gs://bucket/.."), job(5, remove+"gs://bucket2/a")).path()
	h.do("POST", b+"/jobs", `{"annotations":{"hail":"forged","hail.grouped":"x"},"command":`+toJSON(strings.Fields(remove+"gs://bucket/../bucket2"))+`}`).is(200)
	h.drive()
	h.until(b, `{"complete":true}`)
	// The fifth is not in a mapped bucket, so it goes to the executor as any command does.
	h.get(b+"/jobs").lists("jobs", "state", "Success Success Failed Failed Success Failed")
	h.do("GET", "/projects/test/files", "").lists("files", "path", "mapped/bucket/tmp/10 mapped/bucket2/a private")
	if others := h.do("GET", "/projects/default/files", "").at("files").([]any); len(others) != 5 {
		t.Errorf("another project is left with %v", others)
	}
}

func TestConfigCheck(t *testing.T) {
	if err := config.Check(); err != nil {
		t.Error(err)
	}
	for want, bad := range map[string]hailapi.Config{
		"hail.regions":        {Regions: []string{"us, eu"}},
		"hail.worker":         {Worker: "a b"},
		"without gs://":       {Buckets: map[string]string{"gs://bucket": "a"}},
		"hail.buckets.empty":  {Buckets: map[string]string{"empty": ""}},
		"hail.buckets.whole":  {Buckets: map[string]string{"whole": "."}},
		"hail.buckets.rooted": {Buckets: map[string]string{"rooted": "/data"}},
		"hail.buckets.climbs": {Buckets: map[string]string{"climbs": "a/../b"}},
	} {
		if err := bad.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %s", bad, err, want)
		}
	}
}
