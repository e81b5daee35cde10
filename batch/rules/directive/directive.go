// Package directive recognises the comments that give options to a scheduler, such as
// "#SBATCH --mem=4G". To a shell they are only comments, so one that is not obeyed must be refused.
package directive

import (
	"regexp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// Directive is one such comment.
type Directive struct {
	// Scheduler is the word after the "#".
	Scheduler string
	Options   string
}

// Slurm is the only Scheduler whose directives Sheaf can obey.
const Slurm = "SBATCH"

// The other schedulers' words also start plain comments, so an option must follow them. As in Slurm,
// "##SBATCH" and "# SBATCH" are switched off.
var directiveLine = regexp.MustCompile(
	`^#(?:(SBATCH)\s*([^\s#].*)|(PBS|BSUB|\$|HQ|MSUB|OAR|COBALT|PJM|(?i:flux:))\s+([-–—].*))`)

// Parse returns the directive that a line is, if it is one.
func Parse(line string) (Directive, bool) {
	match := directiveLine.FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return Directive{}, false
	}
	return Directive{Scheduler: match[1] + match[3], Options: match[2] + match[4]}, true
}

// Disable turns a directive's line into a plain comment.
func Disable(line string) string {
	return strings.Replace(line, "#", "##", 1)
}

// InHeader returns the first directive above a script's first command, which is where a scheduler
// reads them. It looks no further than that command.
func InHeader(script string) (Directive, bool) {
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			break
		}
		d, found := Parse(line)
		if found {
			return d, true
		}
	}
	return Directive{}, false
}

// String quotes the directive for a message.
func (d Directive) String() string {
	return batch.Quote("#" + d.Scheduler + " " + d.Options)
}

// An equivalent is how Sheaf does what some options of other schedulers do.
type equivalent struct {
	advice string
	// options are long options and the keys of resource lists, which mean the same everywhere, and
	// short options behind their scheduler's word.
	options string
}

var equivalents = []equivalent{
	{"give --name (the field name)", "job-name name SBATCH-J PBS-N BSUB-J $-N"},
	{"give --cpu (the field resources.cpu)",
		"cpus-per-task ntasks ntasks-per-node cpus ncpus ppn procs SBATCH-c SBATCH-n BSUB-n $-pe"},
	{"give --memory (the field resources.memory)", "mem mem-per-cpu mem-per-gpu pmem vmem h_vmem mem_free h_data BSUB-M"},
	{"give --time-limit (the field timeout)", "time time-limit walltime h_rt s_rt SBATCH-t BSUB-W"},
	{"give --gpu (the field resources.gpu), which is a count", "gres gpu gpus ngpus gpus-per-node gpus-per-task SBATCH-G"},
	{"give a script --array or --each (the field array)", "array each-line SBATCH-a PBS-J PBS-t $-t"},
	{"give --max-running (the batch's field max_running)", "$-tc"},
	{"give --env NAME=VALUE (the field env)", "export export-file env get-user-env PBS-v PBS-V $-v $-V"},
	{"give --project (the batch's field project)", "account SBATCH-A PBS-A PBS-P BSUB-P $-A $-P"},
	{"give --priority (the batch's field priority)", "nice priority qos SBATCH-q PBS-p BSUB-sp $-p"},
	{"give --image (the field image)", "container container-image"},
	{"Sheaf chooses a pool that fits, or the one in the field resources.pool", "partition SBATCH-p PBS-q BSUB-q $-q"},
	{"write the field resources.storage", "tmp"},
	{"write the field after", "dependency depend hold_jid SBATCH-d BSUB-w"},
	{"write the field retry", "requeue no-requeue PBS-r BSUB-r $-r"},
	{"write the field placement", "constraint nodelist exclude SBATCH-C SBATCH-w SBATCH-x BSUB-m"},
	{"give --wait, or write the batch's field callback", "mail-type mail-user PBS-m PBS-M BSUB-u BSUB-N BSUB-B $-m $-M"},
	{"Sheaf keeps the job's output and errors, and `sheaf logs` prints them",
		"output error stdout stderr open-mode SBATCH-o SBATCH-e " +
			"PBS-o PBS-e PBS-j BSUB-o BSUB-e BSUB-oo BSUB-eo $-o $-e $-j"},
	{"a job starts in an empty folder of its own, so use cd, or write the field input_files",
		"chdir cwd wd SBATCH-D PBS-d"},
	{"a job runs on one machine", "nodes SBATCH-N"},
	{`the "#!" line chooses the shell`, "PBS-S $-S BSUB-L"},
}

// optionName finds the name of an option, or a key such as the one in "-l mem=4gb".
var optionName = regexp.MustCompile(`(?:^|\s)(--?)([A-Za-z][\w-]*)|\b([a-z_]+)=`)

// Advice says what to write in place of the directive.
func (d Directive) Advice() string {
	var names []string
	for _, match := range optionName.FindAllStringSubmatch(d.Options, 20) {
		if match[1] == "-" && len(match[2]) <= 2 {
			names = append(names, d.Scheduler+"-"+match[2])
		} else {
			names = append(names, match[2]+match[3])
		}
	}
	if d.Scheduler == "BSUB" && strings.Contains(d.Options, "[") && slices.Contains(names, "BSUB-J") {
		names = append(names, "array") // as in -J "name[1-10]"
	}
	var advice []string
	for _, e := range equivalents {
		options := strings.Fields(e.options)
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(options, name) }) {
			advice = append(advice, e.advice)
		}
	}
	if len(advice) == 0 {
		return "remove it, since no flag or field of Sheaf matches it"
	}
	return "remove it: " + strings.Join(advice, "; ")
}
