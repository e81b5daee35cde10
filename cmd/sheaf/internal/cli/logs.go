package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

func (a *app) logsCommand() *cobra.Command {
	var options client.LogOptions
	var instance int
	var raw bool
	cmd := a.targeted("logs BATCH [JOB]", "Print a job's log; JOB may be left out if the batch has only one", func(s *session, t target) error {
		if s.cmd.Flags().Changed("instance") {
			options.Instance = &instance
		}
		if t.job == 0 {
			status, err := s.client.Batch(s.ctx, t.batch)
			if err != nil {
				return err
			}
			if status.NJobs != 1 {
				return fmt.Errorf("batch %d has %s; name one, as `sheaf jobs %[1]d` lists them", t.batch, count(status.NJobs, "job"))
			}
			t.job = 1
		}
		log, err := s.client.Log(s.ctx, t.batch, t.job, options)
		if err != nil {
			return err
		}
		defer log.Close()
		if s.json {
			return s.printLogLines(log)
		}
		return s.copyText(log, raw)
	})
	flags := cmd.Flags()
	flags.BoolVarP(&options.Follow, "follow", "f", false, "keep printing until the attempt ends; wait for it to begin if need be")
	flags.IntVar(&options.Attempt, "attempt", 0, "this attempt, counted from 1 (default: the latest)")
	flags.IntVar(&instance, "instance", 0, "this instance of a service, counted from 0")
	flags.Int64Var(&options.Tail, "tail-bytes", 0, "only so many bytes from the end")
	flags.BoolVar(&raw, "raw", false, "pass escape codes to a terminal too")
	return cmd
}

func (s *session) printLogLines(log io.Reader) error {
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, int(batch.DefaultLimits().LogBytes)*2)
	for lines.Scan() {
		if err := s.printJSON(map[string]string{"line": lines.Text()}); err != nil {
			return err
		}
	}
	return lines.Err()
}

// copyText prints what a job wrote: exactly, except that a terminal is not given control characters.
func (s *session) copyText(from io.Reader, raw bool) error {
	if raw || !isTerminal(s.out) {
		_, err := io.Copy(s.out, from)
		return err
	}
	return copyEscaped(s.out, from)
}

// copyEscaped holds back the start of a character until its end has come.
func copyEscaped(to io.Writer, from io.Reader) error {
	buffer, held := make([]byte, 32<<10), 0
	for {
		n, readErr := from.Read(buffer[held:])
		text := buffer[:held+n]
		held = 0
		for back := 1; readErr == nil && back < utf8.UTFMax && back <= len(text); back++ {
			if end := text[len(text)-back:]; utf8.RuneStart(end[0]) && !utf8.FullRune(end) {
				held = back
			}
		}
		_, err := io.WriteString(to, escape(string(text[:len(text)-held]), "\t\r\n"))
		copy(buffer, text[len(text)-held:])
		if errors.Is(readErr, io.EOF) {
			return err
		}
		err = cmp.Or(err, readErr)
		if err != nil {
			return err
		}
	}
}
