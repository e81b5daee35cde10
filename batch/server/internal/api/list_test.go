package api_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

// pages follows a list to its end and returns a field of each page's entries, as JSON.
func (c client) pages(path, list, field string) string {
	c.h.t.Helper()
	var pages [][]any
	for cursor := ""; len(pages) < 20; {
		page := c.get(path + "&cursor=" + cursor)
		if pages = append(pages, page.column(list, field)); page.member("next") == nil {
			break
		}
		cursor = page.text("next")
	}
	return toJSON(pages)
}

func TestJobsAreListedInPagesAndFiltered(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [
			{"name": "index", "command": "true", "priority": -5, "attributes": {"team": "red"}},
			{"name": "align", "command": "true", "after": ["index"], "attributes": {"team": "blue"}, "array": {"items": [{"S": "a"}, {"S": "ab"}, {"S": "c"}]}},
			{"name": "Align", "command": "true", "priority": 9, "attributes": {"team": "red"}},
			{"command": "true"}]}`)
		for query, want := range map[string]string{
			"":                               `[[1,2,3,4,5,6]]`,
			"limit=3":                        `[[1,2,3],[4,5,6]]`,
			"limit=4":                        `[[1,2,3,4],[5,6]]`,
			"state=Ready&limit=2":            `[[1,5],[6]]`,
			"state=pending":                  `[[2,3,4]]`,
			"state=Ready,Pending&limit=4":    `[[1,2,3,4],[5,6]]`,
			"state=Failed&state=Pending":     `[[2,3,4]]`,
			"state=Success":                  `[[]]`,
			"attr=name=align&limit=2":        `[[2,3],[4]]`,
			"attr=S=a":                       `[[2]]`,
			"attr=team=blue&attr=S=c":        `[[4]]`,
			"attr=team=red&attr=S=c":         `[[]]`,
			"attr=eam=red":                   `[[]]`,
			"attr=team=red&state=Ready&q=Al": `[[5]]`,
			"q=lign":                         `[[2,3,4,5]]`,
			"q=red&limit=1":                  `[[1],[5]]`,
			"q=RED":                          `[[]]`,
		} {
			if got := h.pages(b+"/jobs?"+query, "jobs", "job_id"); got != want {
				h.t.Errorf("?%s lists %s, want %s", query, got, want)
			}
		}
		h.get(b+"/jobs?cursor=9223372036854775807").lists("jobs", "job_id", `[]`)

		many := h.create(`{"jobs": [{"command": "true", "array": {"count": 101}}]}`)
		h.get(many + "/jobs").has(`{"next": "100"}`)
		h.get(many + "/jobs?limit=1000").has(`{"next": null}`)
	})
}

func TestBatchesAreListedInPagesAndFiltered(t *testing.T) {
	each(t, func(h *harness) {
		ann, bob := h.newUser("ann", "default", "lab"), h.newUser("bob", "lab")
		h.create(`{"name": "a", "attributes": {"run": "1"}}`)
		ann.create(`{"name": "b", "attributes": {"run": "2"}, "jobs": [{"command": "true"}]}`)
		ann.create(`{"name": "c", "project": "lab", "attributes": {"run": "1"}}`)
		bob.post(bob.create(`{"name": "d"}`)+"/cancel", nil).fresh()
		bob.post(bob.create(`{"name": "e"}`)+"/commit", `{"n_jobs": 0}`).fresh()
		bob.delete(bob.create(`{"name": "deleted"}`)).fresh()
		for _, c := range []struct {
			client      client
			query, want string
		}{
			{h.client, "limit=2", `[["e","d"],["c","b"],["a"]]`},
			{ann, "limit=3", `[["e","d","c"],["b","a"]]`},
			{bob, "", `[["e","d","c"]]`},
			{h.newUser("cat"), "", `[[]]`},
			{h.client, "project=lab", `[["e","d","c"]]`},
			{bob, "project=default", `[[]]`},
			{h.client, "project=Lab", `[[]]`},
			{h.client, "user=ann&limit=1", `[["c"],["b"]]`},
			{bob, "user=ann", `[["c"]]`},
			{h.client, "user=nobody", `[[]]`},
			{ann, "state=open", `[["c","a"]]`},
			{ann, "state=running,SUCCESS&state=cancelled", `[["e","d","b"]]`},
			{ann, "attr=run=1", `[["c","a"]]`},
			{ann, "attr=run=1&attr=name=a", `[["a"]]`},
			{ann, "q=2", `[["b"]]`},
			{ann, "archived=true", `[[]]`},
		} {
			if got := c.client.pages("/batches?"+c.query, "batches", "name"); got != c.want {
				h.t.Errorf("?%s lists %s, want %s", c.query, got, c.want)
			}
		}
	})
}

func TestHostileTextStaysText(t *testing.T) {
	each(t, func(h *harness) {
		texts := []string{`%`, `_`, `\`, `' OR '1'='1`, `"; DROP TABLE jobs; --`, `?`, `a=b&c`, `<script>`, "nul\x00byte", "line\nend", `😀`, `É`, `é`, `pad `, `pad.`}
		var jobs []object
		var batches []string
		for _, text := range texts {
			labels := object{"name": text, "k": text}
			jobs = append(jobs, object{"command": "true", "attributes": labels})
			batches = append(batches, h.create(object{"attributes": labels}))
		}
		b := h.create(object{"jobs": jobs})
		for i, text := range texts {
			for _, query := range []string{"q=", "attr=name=", "attr=k="} {
				query += url.QueryEscape(text)
				h.get(b+"/jobs?"+query).lists("jobs", "name", toJSON([]string{text}))
				h.get("/batches?"+query).lists("batches", "id", "["+strings.TrimPrefix(batches[i], "/batches/")+"]")
			}
			h.get("/batches?user="+url.QueryEscape(text)).lists("batches", "id", `[]`)
			h.get("/batches?project="+url.QueryEscape(text)).lists("batches", "id", `[]`)
			h.get("/users/" + url.PathEscape(text)).refused(batch.CodeNotFound)
			h.get("/projects/" + url.PathEscape(text)).refused(batch.CodeNotFound)
			h.post(b+"/jobs?dry_run", object{"command": "true", "after": []string{text}}).has(`{"n_edges": 1}`)
		}
		h.get(b+"/jobs?attr=name=pad").lists("jobs", "name", `[]`)
		h.get("/users/admin%20").refused(batch.CodeNotFound)
		h.get("/users/%FF").refused(batch.CodeNotFound)
	})
}

func TestBadListParametersAreRefused(t *testing.T) {
	h := onSQLite(t)
	for _, path := range []string{"/batches", h.create(oneJobBatch) + "/jobs"} {
		for query, says := range map[string]string{
			"limit=0":                       "1 to 1000",
			"limit=1001":                    "1 to 1000",
			"limit=1&limit=2":               "too many times",
			"cursor=x":                      "cursor",
			"state=done":                    `"done"`,
			"attr=team":                     "KEY=VALUE",
			"attr==red":                     "KEY=VALUE",
			"q=%FF":                         "UTF-8",
			"q=100%":                        "percent-encode",
			strings.Repeat("attr=a=b&", 51): "too many times",
		} {
			h.get(fmt.Sprint(path, "?", query)).refused(batch.CodeInvalid, says)
		}
	}
}
