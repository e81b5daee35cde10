package jobfile

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A lookalike is a kind of file that people submit by mistake. It is recognised so that an error can
// name it. That such a text does not run line by line rests on the rules in guess.go.
type lookalike struct {
	// what completes "this looks like".
	what string
	// names are file names and extensions, in lower case.
	names []string
	// mark finds a line that is typical of the kind.
	mark *regexp.Regexp
}

// The advice that fits all the languages that Sheaf does not read.
const runItInstead = ", which Sheaf does not read; submit a script that runs it"

var otherLanguages = []lookalike{
	{"a Snakefile" + runItInstead, []string{"snakefile", ".smk"},
		regexp.MustCompile(`(?m)^(rule|checkpoint) \w+:\s*$|^configfile:`)},
	{"a Nextflow file" + runItInstead, []string{".nf"},
		regexp.MustCompile(`(?m)^(process \w+|workflow) *\{|^nextflow\.\w|^params\.\w+ *=`)},
	{"a WDL file" + runItInstead, []string{".wdl"},
		regexp.MustCompile(`(?m)^(task|workflow) \w+ *\{|^version (\d\.\d|development)\s*$`)},
	{"a Makefile" + runItInstead, []string{"makefile", "gnumakefile", ".mk"},
		regexp.MustCompile(`(?m)^[\w.%/$()][\w.%/$() -]*:.*\n\t[^\s-]|^\.PHONY *:`)},
	{`a Python program, which runs as one job if its first line is "#!/usr/bin/env python3"`, []string{".py"},
		regexp.MustCompile(`(?m)^(import [\w.]+( as \w+)?\s*$|from [\w.]+ import |def \w+\(|print\()`)},
	{`an R program, which runs as one job if its first line is "#!/usr/bin/env Rscript"`, []string{".r"},
		regexp.MustCompile(`(?m)^(library\(|[\w.]+ <- )`)},
}

const (
	likeShellScript = `a shell script, which runs as one job if its first line is "#!/bin/bash"`
	likeSheet       = "a sample sheet, which goes with --each beside a jobs file"
	likePipeline    = "YAML or JSON with a mistake"
)

var (
	shellScriptNames = []string{".sh", ".bash", ".zsh", ".ksh", ".sbatch", ".slurm", ".pbs", ".lsf", ".sge"}
	// pipelineField finds a field that every pipeline has.
	pipelineField = regexp.MustCompile(`(?m)^[\s\[{-]*["']?(jobs|command)["']?\s*:|"(jobs|command)"\s*:`)
	// tableRow matches a line whose first word is followed by a separator of cells.
	tableRow = regexp.MustCompile(`^("[^"]*"|[^\s,;|]*)[,;|\t]`)
)

func isOtherLanguage(sample string) bool {
	return languageOfText(sample) != ""
}

func languageOfText(sample string) string {
	if pipelineField.MatchString(sample) {
		return ""
	}
	for _, language := range otherLanguages {
		if language.mark.MatchString(sample) {
			return language.what
		}
	}
	return ""
}

// languageOfName returns what a file's name says that it is, or "".
func languageOfName(name string) string {
	base := strings.ToLower(filepath.Base(name))
	for _, language := range otherLanguages {
		if slices.Contains(language.names, base) || slices.Contains(language.names, filepath.Ext(base)) {
			return language.what
		}
	}
	return ""
}

func hasShellScriptName(name string) bool {
	return slices.Contains(shellScriptNames, strings.ToLower(filepath.Ext(name)))
}

// resemblance says what a text that is no jobs file looks like, or "" if nothing is recognised.
func resemblance(o opening) string {
	switch language := languageOfText(o.sample); {
	case language != "":
		return language
	case keyWithoutSpace.MatchString(o.first):
		return "YAML that lacks a space after a colon"
	case pipelineField.MatchString(o.sample):
		return likePipeline
	case tableRow.MatchString(o.first):
		return likeSheet
	}
	return ""
}
