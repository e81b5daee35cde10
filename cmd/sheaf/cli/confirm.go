package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

var errDeclined = errors.New("nothing was changed")

// confirm returns errDeclined unless the user answers yes. With no terminal to ask on, it returns nil.
func (s *session) confirm(question string) error {
	in, isFile := s.cmd.InOrStdin().(*os.File)
	if !isFile || !term.IsTerminal(int(in.Fd())) {
		return nil
	}
	fmt.Fprintf(s.log, "%s [y/N] ", question)
	// The read cannot be interrupted, so it must not hold up Ctrl-C.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // the end of the input means no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-s.ctx.Done():
		return s.ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errDeclined
		}
		return nil
	}
}
