package jobfile_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch/jobfile"
)

// project makes a folder of inputs, with one file beside it.
func project(t *testing.T) (dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "project")
	for _, err := range []error{
		os.MkdirAll(dir+"/data", 0o755), os.Mkdir(dir+"/empty", 0o755), os.Mkdir(dir+"/loop", 0o755),
		os.WriteFile(dir+"/data/0.fq", nil, 0o644), os.WriteFile(dir+"/run.sh", []byte("true"), 0o755), os.WriteFile(dir+"/../ref.fa", nil, 0o644),
		os.Mkdir(dir+"/odd", 0o755), os.WriteFile(dir+"/odd/[a]1", nil, 0o644), os.WriteFile(dir+"/odd/a1", nil, 0o644),
		os.Symlink("nowhere", dir+"/odd/broken"),
		os.Symlink("../../ref.fa", dir+"/data/1.fq"), os.Symlink(".", dir+"/loop/again"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func rewrite(t *testing.T, in *jobfile.Inputs, from, rest string) (string, error) {
	t.Helper()
	job, err := in.Rewrite(jobsOf(t, "input_files: [{from: '"+from+"', to: x}]\n"+rest)[0])
	return string(job.JSON), err
}

func TestLocalInputsMoveToTheBatchsFolder(t *testing.T) {
	dir := project(t)
	t.Setenv("HOME", dir)
	for _, c := range []struct{ from, rest, want, uploads string }{
		{"gs://b/a", "", `"gs://b/a"`, ""},
		{"./run.sh", "", `"batch://in/run.sh"`, "in/run.sh"},
		{"data/", "", `"batch://in/data/"`, "in/data/0.fq in/data/1.fq"},
		{"../ref.fa", "", `"batch://in.up/ref.fa"`, "in.up/ref.fa"},
		{"~/run.sh", "", `"batch://in.home/run.sh"`, "in.home/run.sh"},
		{dir + "/run.sh", "", `"batch://in.root` + dir + `/run.sh"`, "in.root" + dir + "/run.sh"},
		{"data/${SHEAF_ARRAY_INDEX}.fq", "array: {count: 2}", `"batch://in/data/${SHEAF_ARRAY_INDEX}.fq"`, "in/data/0.fq in/data/1.fq"},
		{"${D}/${S}.fq", "env: {D: data}\narray: {items: [{S: 1}, {S: 1}]}", `"batch://in/${D}/${S}.fq"`, "in/data/1.fq"},
		{"${D}/ref.fa", "env: {D: ..}\narray: {count: 100000000}", `"batch://in.up/ref.fa","to":"x"}],"env":{"D":".."},"array":{"count":100000000}`, "in.up/ref.fa"},
		{"${D}/0.fq", "env: {D: data}\narray: {count: 100000000}", `"batch://in/${D}/0.fq"`, "in/data/0.fq"},
		{"${B}/${SHEAF_ARRAY_INDEX}", "env: {B: 'gs://b'}\narray: {count: 100000000}", `"${B}/${SHEAF_ARRAY_INDEX}"`, ""},
		{"./${D}/${SHEAF_ARRAY_INDEX}.fq", "env: {D: ./data}\narray: {count: 2}", `"${SHEAF_INPUT_0}"`, "in/data/0.fq in/data/1.fq"},
		{"data/*.fq", "", `"batch://in/data/*.fq"`, "in/data/0.fq in/data/1.fq"},
		{"**/[!1].fq", "", `"batch://in/**/[!1].fq"`, "in/data/0.fq"},
		{"d?ta", "", `"batch://in/d?ta"`, "in/data/0.fq in/data/1.fq"},
		{"~/r*", "", `"batch://in.home/r*"`, "in.home/run.sh"},
		{"../*.fa", "", `"batch://in.up/*.fa"`, "in.up/ref.fa"},
		{"odd/[a]1", "", `"batch://in/odd/[a]1"`, "in/odd/[a]1"},
		{"odd/${S}", "array: {items: [{S: '[a]1'}]}", `"batch://in/odd/${S}"`, "in/odd/[a]1"},
		{"${S}", "array: {items: [{S: './odd/[a]1'}]}", `"${SHEAF_INPUT_0}","to":"x"}],"array":{"items":[` +
			`{"S":"./odd/[a]1","SHEAF_INPUT_0":"batch://in/odd/[a]1"}]}`, "in/odd/[a]1"},
		{"odd/${S}*", "array: {items: [{S: '[a]'}]}", `"batch://in/odd/${S}*"`, "in/odd/[a]1"},
		{"${P}*.${E}", "env: {E: fa}\narray: {items: [{P: ../re}]}", `"${SHEAF_INPUT_0}*.${E}"`, "in.up/ref.fa"},
		{"${F}", "array: {items: [{F: 'gs://b/a'}]}", `"${F}"`, ""},
		{"${F}", "array: {items: [{F: 'gs://b/a'}, {F: ../ref.fa}]}", `"${SHEAF_INPUT_0}","to":"x"}],"array":{"items":[` +
			`{"F":"gs://b/a","SHEAF_INPUT_0":"gs://b/a"},{"F":"../ref.fa","SHEAF_INPUT_0":"batch://in.up/ref.fa"}]}`, "in.up/ref.fa"},
	} {
		in := &jobfile.Inputs{Dir: dir, Folder: "in"}
		got, err := rewrite(t, in, c.from, c.rest)
		var paths []string
		for _, u := range in.Uploads {
			paths = append(paths, u.Path)
			if isScript := strings.HasSuffix(u.Source, ".sh"); u.Executable != isScript || (u.Size == 4) != isScript {
				t.Errorf("got %+v", u)
			}
			if source := in.SourceOf(u.Path); source != u.Source {
				t.Errorf("%+v is traced back to %s", u, source)
			}
		}
		if err != nil || !strings.Contains(got, `"from":`+c.want) || !slices.Equal(paths, strings.Fields(c.uploads)) {
			t.Errorf("%s: got %s, %v, %v", c.from, got, paths, err)
		}
	}
}

func TestInputsThatCannotBeUploaded(t *testing.T) {
	dir := project(t)
	for _, c := range []struct{ from, rest, cause string }{
		{"none", "", "no such file"},
		{"empty", "", "no file to upload"},
		{"loop", "", "link to a folder that contains it"},
		{os.DevNull, "", "neither a file nor a folder"},
		{"data/${SHEAF_ARRAY_INDEX}.fq", "array: {count: 3}", "for element 2: cannot upload"},
		{"data/*.bam", "", "no file matches"},
		{"data/${S}", "array: {items: [{S: '*'}]}", "no such file"},
		{"data/${S}", "array: {items: [{S: 0.fq}, {S: ''}]}", `for element 1: the variable "S" is empty`},
		{"${S}", "array: {items: [{S: ''}]}", `for element 0: the variable "S" is empty`},
		{"${S}", "array: {count: 1}", `variable "S"`},
	} {
		_, err := rewrite(t, &jobfile.Inputs{Dir: dir, Folder: "in"}, c.from, c.rest)
		if err == nil || !strings.HasPrefix(err.Error(), "/input_files/0/from: ") || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v", c.from, err)
		}
	}
}

func TestOptionalInputsAreSkippedOnlyIfThereIsNothing(t *testing.T) {
	dir := project(t)
	for _, c := range []struct {
		from, rest, want string
		uploads          int
	}{
		{"none", "", `"from":"batch://in/none","to":"x","optional":true`, 0},
		{"empty", "", `"from":"batch://in/empty"`, 0},
		{"none/*.fq", "", `"from":"batch://in/none/*.fq"`, 0},
		{"data/${S}", "array: {items: [{S: 0.fq}, {S: ''}]}", `"from":"batch://in/data/${S}"`, 1},
		{"${S}", "array: {items: [{S: ''}]}", `"from":"batch://in/${S}"`, 0},
		{"${S}", "array: {items: [{S: ../ref.fa}, {S: ''}]}", `{"S":"","SHEAF_INPUT_0":""}`, 1},
		{"odd", "", `odd/broken": no such file`, 2},
	} {
		in := &jobfile.Inputs{Dir: dir, Folder: "in"}
		job, err := in.Rewrite(jobsOf(t, "input_files: [{from: '"+c.from+"', to: x, optional: true}]\n"+c.rest)[0])
		got := string(job.JSON)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || len(in.Uploads) != c.uploads {
			t.Errorf("%s: got %s and %v", c.from, got, in.Uploads)
		}
	}
}
