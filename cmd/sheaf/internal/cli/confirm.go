package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// confirm returns an error unless the user answers yes. With no terminal to ask on, it returns nil.
func (s *session) confirm(question string) error {
	if !s.canAsk() {
		return nil
	}
	agreed, err := s.ask(question)
	if err != nil {
		return err
	}
	if !agreed {
		return errors.New("nothing was changed")
	}
	return nil
}

// canAsk reports whether someone would see a question, and could answer it.
func (s *session) canAsk() bool {
	for _, stream := range []any{s.cmd.InOrStdin(), s.log} {
		file, ok := stream.(*os.File)
		if !ok || !term.IsTerminal(int(file.Fd())) {
			return false
		}
	}
	return true
}

// ask takes any answer but yes for no. Ctrl-C ends it.
func (s *session) ask(question string) (bool, error) {
	fmt.Fprintf(s.log, "%s [y/N] ", clean(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes", nil
	case <-s.ctx.Done():
		return false, s.ctx.Err()
	}
}
