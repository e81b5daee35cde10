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
		{"${S}", "array: {count: 1}", `variable "S"`},
	} {
		_, err := rewrite(t, &jobfile.Inputs{Dir: dir, Folder: "in"}, c.from, c.rest)
		if err == nil || !strings.HasPrefix(err.Error(), "/input_files/0/from: ") || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v", c.from, err)
		}
	}
}
