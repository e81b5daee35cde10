package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

func (cs *commandSet) logsCommand() *cobra.Command {
	var options client.LogOptions
	var instance int
	var raw bool
	const short = "Print a job's log; JOB may be left out if the batch has only one"
	cmd := cs.defineTargeted("logs BATCH [JOB]", short, func(s *session, t target) error {
		options.Instance = ifSet(s, "instance", &instance)
		if t.job == 0 {
			if err := s.checkHasOneJob(t.batch); err != nil {
				return err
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
	flags.BoolVarP(&options.Follow, "follow", "f", false,
		"keep printing until the attempt ends; wait for it to begin if need be")
	flags.IntVar(&options.Attempt, "attempt", 0, "this attempt, counted from 1 (default: the latest)")
	flags.IntVar(&instance, "instance", 0, "this instance of a service, counted from 0")
	flags.Int64Var(&options.Tail, "tail-bytes", 0, "only so many bytes from the end")
	flags.BoolVar(&raw, "raw", false, "pass escape codes to a terminal too")
	return cmd
}

func (s *session) checkHasOneJob(batchID int64) error {
	status, err := s.client.Batch(s.ctx, batchID)
	if err != nil {
		return err
	}
	if status.NJobs != 1 {
		return fmt.Errorf("batch %d has %s; name one, as `sheaf jobs %[1]d` lists them",
			batchID, count(status.NJobs, "job"))
	}
	return nil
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

// copyText prints exactly what a job wrote, except that a terminal gets control characters only if raw is set.
func (s *session) copyText(from io.Reader, raw bool) error {
	if raw || !isTerminal(s.out) {
		_, err := io.Copy(s.out, from)
		return err
	}
	return copyEscaped(s.out, from)
}

// copyEscaped holds back the start of a character until its end has come.
func copyEscaped(to io.Writer, from io.Reader) error {
	buffer := make([]byte, 32<<10)
	heldBack := 0
	for {
		n, readErr := from.Read(buffer[heldBack:])
		text := buffer[:heldBack+n]
		complete := len(text)
		if readErr == nil {
			complete = completeRunesEnd(text)
		}
		if _, err := io.WriteString(to, escape(string(text[:complete]), "\t\r\n")); err != nil {
			return err
		}
		heldBack = copy(buffer, text[complete:])
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// completeRunesEnd returns where an unfinished last character starts, or else the length of the text.
func completeRunesEnd(text []byte) int {
	for start := max(0, len(text)-utf8.UTFMax+1); start < len(text); start++ {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}
	return len(text)
}
