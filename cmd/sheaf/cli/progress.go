package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const clearLine = "\r\x1b[K"

// progressBar is one line that is drawn again and again. Off a terminal it draws nothing.
type progressBar struct {
	to    io.Writer
	width int
	drawn time.Time
}

// newProgressBar starts a bar, which must be cleared before anything else is printed.
func (s *session) newProgressBar() *progressBar {
	if !isTerminal(s.log) {
		return &progressBar{}
	}
	width, _, err := term.GetSize(int(s.log.(*os.File).Fd()))
	if err != nil || width <= 0 {
		width = 80
	}
	return &progressBar{to: s.log, width: width}
}

// show draws the bar with a text after it. With a total of 0 it draws the text alone.
func (p *progressBar) show(done, total int64, text string) {
	const cells, shortestGap = 24, 20 * time.Millisecond
	if p.to == nil || time.Since(p.drawn) < shortestGap {
		return
	}
	if p.drawn = time.Now(); total > 0 {
		full := int(cells * min(done, total) / total)
		text = fmt.Sprintf("[%s%s] %d/%d %s", strings.Repeat("=", full), strings.Repeat(" ", cells-full), done, total, text)
	}
	line := []rune(clean(text))
	fmt.Fprint(p.to, clearLine+string(line[:min(len(line), p.width-1)])) // a line that wraps cannot be cleared
}

func (p *progressBar) clear() {
	if p.to != nil && !p.drawn.IsZero() {
		fmt.Fprint(p.to, clearLine)
		p.drawn = time.Time{}
	}
}
