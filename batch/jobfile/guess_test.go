package jobfile_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch/jobfile"
)

func TestListsOfCommandsAreRecognised(t *testing.T) {
	for text, jobs := range map[string]int{
		"uname -a\ndate -u\nseq 100000 | cksum\n":                  3,
		"true\n\n# This one fails.\nexit 3\n":                      2,
		"not-installed a.fq\n":                                     1,
		"cd /tmp\n":                                                1,
		"not-installed -t 4 a.fq\nnot-installed b.fq > b.sam\n":    2,
		"true\ntrue\nnot-installed a\n":                            3,
		"./run.sh a\n/opt/x/bin/tool b\n\"$HOME\"/tool c\n":        3,
		"cd a && ls\nX=1 env\nX=1; echo $X\n(cd a; ls)\n":          4,
		"for i in 1 2; do echo $i; done\nls a \\\n  b\n":           2,
		"echo a > f; cat f\necho b > f; cat f\necho a: b,c\n":      3,
		"ls > /dev/null\ncat /dev/null\n":                          2,
		"#PBS buffer, then water\n##SBATCH -c 2\n#$ ls\necho a\n":  1,
		"echo " + strings.Repeat("$(", 100_000) + "\necho other\n": 2,
	} {
		d, err := read("list.txt", text)
		if err != nil {
			t.Errorf("%.80q: %v", text, err)
		} else if got := strings.Count(string(d.Body()), `{"command":`); got != jobs {
			t.Errorf("%.80q has %d jobs, want %d", text, got, jobs)
		}
	}
}

func TestOtherTextNeverRunsLineByLine(t *testing.T) {
	for _, c := range []struct {
		name, text string
		line       int
		like       string
	}{
		{"", "max_running:2\njobs:\n  - command: echo a\n", 1, "space after a colon"},
		{"", "max_running:2\n", 1, "space after a colon"},
		{"", "max_running = 2\njobs:\n  - command: echo a\n", 1, "YAML or JSON"},
		{"", "My pipeline\njobs:\n  - command: echo a\n", 2, "YAML or JSON"},
		{"", "{jobs:[{command:\"a\"}]}\n", 1, "YAML or JSON"},
		{"", "sample,reads\ns1,a.fq\n", 1, "sample sheet"},
		{"", "\"sample\",\"reads\"\n\"s1\",\"a.fq\"\n", 1, "sample sheet"},
		{"", "id\treads\ns1\ta.fq\n", 2, "sample sheet"},
		{"", "id;paired\ns1;true\n", 2, "sample sheet"},
		{"", "sample|reads\ns1|a.fq\n", 1, "sample sheet"},
		{"", "sample_id reads\ns1 a.fq\n", 1, "sample sheet"},
		{"", "SRR001\nSRR002\n", 1, "sample sheet"},
		{"", "./data/a.fq\n/data/b.fq\n", 1, "sample sheet"},
		{"", "rule all:\n    input: \"a.txt\"\n", 2, "Snakefile"},
		{"", "configfile: \"c.yaml\"\nrule all:\n    input: \"a\"\n", 1, "Snakefile"},
		{"", "all: a\n\techo a\n", 1, "Makefile"},
		{"", "CC = gcc\nall:\n\techo a\n", 1, "Makefile"},
		{"", "// main\nprocess align {\n  script:\n}\n", 3, "Nextflow"},
		{"", "version 1.0\ntask a {\n  command <<<\n  >>>\n}\n", 3, "WDL"},
		{"", "import os\nprint(os.getcwd())\n", 2, "Python"},
		{"a.py", "pass\n", 1, "Python"},
		{"", "for i in 1 2\ndo\n  echo $i\ndone\n", 1, "shell script"},
		{"", "cat <<EOF\necho a\nEOF\n", 1, "shell script"},
		{"", "echo a |\n  cat\n", 1, "shell script"},
		{"", "echo a\ncd x\nrm -r *\n", 2, "shell script"},
		{"", "date; mkdir x && cd x || exit\nrm -r *\n", 1, "shell script"},
		{"", "X=1\necho $X\n", 1, "shell script"},
		{"", "export X=1\nenv\n", 1, "shell script"},
		{"", "conda activate x\nenv\n", 1, "shell script"},
		{"", "sleep 1 &\nwait\n", 1, "shell script"},
		{"", "seq 3 > /tmp/n\nsort /tmp/n\n", 2, "shell script"},
		{"job.sh", "mkdir /tmp/a\ntouch /tmp/a/b\n", 1, "shell script"},
		{"", strings.Repeat("true\n", 1000) + "cd x\n", 1001, "shell script"},
	} {
		t.Run(c.text[:min(len(c.text), 30)], func(t *testing.T) {
			_, err := open(c.name, "", c.text)
			wantError(t, err, c.line, c.like)
			wantError(t, err, c.line, "--format commands")
			if _, err := jobfile.Parse(c.name, jobfile.Commands, []byte(c.text)); err != nil {
				t.Errorf("as a declared list of commands: %v", err)
			}
		})
	}
}

func TestAnEditorNeverGuessesCommands(t *testing.T) {
	_, err := jobfile.Parse("", "", []byte("# two jobs\necho a\necho b\n"))
	wantError(t, err, 2, "One command a line")
	_, err = jobfile.Parse("", "", []byte("max_running:2\njobs:\n- command: a\n"))
	wantError(t, err, 1, "space after a colon")
}

func TestADirectiveInAListOfCommandsIsRefused(t *testing.T) {
	for _, format := range []jobfile.Format{"", jobfile.Commands} {
		_, err := specsOf("", format, "echo a\n#SBATCH --array=1-10\necho b\n", jobfile.Fields{})
		wantError(t, err, 2, "the field array")
	}
}
