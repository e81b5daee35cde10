package jobfile_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch/jobfile"
)

func TestListsOfCommandsAreRecognised(t *testing.T) {
	for text, jobs := range map[string]int{
		"uname -a\ndate -u\nseq 100000 | cksum\n": 3,
		"true\n\n# This one fails.\nexit 3\n":     2,
		"not-installed a.fq\n":                    1,
		"cd /tmp\n":                               1,
		"echo a: b,c\necho $HOME | wc\n":          2,
		"not-installed -t 4 a.fq > a.sam\nnot-installed -t 4 b.fq > b.sam\n": 2,
		"bwa mem -o a.sam ref.fa a.fq\nbwa  mem -o b.sam ref.fa b.fq\n":      2,
		"./run.sh SRR1\n./run.sh SRR2\n":                                     2,
		"python fit.py --a=0.1 --b=0.2\npython fit.py --a=0.2 --b=0.1\n":     2,
		"cd s1 && ls > list.txt\ncd s2 && ls > list.txt\n":                   2,
		"#PBS buffer, then water\n##SBATCH -c 2\n#$ ls\necho a\n":            1,
		"echo " + strings.Repeat("$(", 100_000) + "\n":                       1,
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
		{"", "id\treads\ns1\ta.fq\n", 1, "sample sheet"},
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
		{"", "date; mkdir x && cd x || exit\nrm -r *\n", 2, "shell script"},
		{"", "X=1\necho $X\n", 2, "shell script"},
		{"", "export X=1\nenv\n", 2, "shell script"},
		{"", "conda activate x\nenv\n", 2, "shell script"},
		{"", "sleep 1 &\nwait\n", 1, "shell script"},
		{"", "seq 3 > /tmp/n\nsort /tmp/n\n", 2, "shell script"},
		{"", "sample fastq\ntest a.fq\ntrue b.fq", 1, "sample sheet"},
		{"", "id\tgroup\ntest\ta", 1, "sample sheet"},
		{"", "chr1 100 200\nchr1 300 400", 1, "sample sheet"},
		{"", "bwa mem -o /d/a.sam ref.fa r.fq\nsamtools sort -o /d/a.bam /d/a.sam\nsamtools index /d/a.bam", 2, "shell script"},
		{"", "go build /d/r\ngo vet /d/r", 2, "shell script"},
		{"", "tool.py index ref.fa\ntool.py mem ref.fa r.fq", 2, "shell script"},
		{"", "mkdir out\ntouch out/a", 2, "shell script"},
		{"", "./step1 -v\n./step2 -v", 2, "shell script"},
		{"", "sh step1.sh\nsh step2.sh", 2, "shell script"},
		{"", "tool --in=a.txt --out=b.txt\ntool --in=b.txt --out=c.txt", 2, "shell script"},
		{"", "gzip a.fq &\ngzip b.fq &", 1, "shell script"},
		{"", "echo " + strings.Repeat("a", 100_000) + "\nls\n", 1, "too long"},
		{"job.sh", "echo a\necho b\n", 1, "shell script"},
		{"job.sh", "mkdir /tmp/a\ntouch /tmp/a/b\n", 2, "shell script"},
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
