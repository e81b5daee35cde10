package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const clearLine = "\r\x1b[K"

// progressBar is one line that is drawn again and again. Off a terminal it draws nothing.
type progressBar struct {
	to    io.Writer
	width int

	mu sync.Mutex
	// next is the line that waits to be drawn, if any.
	next  string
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

// show draws the bar with a text after it. With a total of 0 it draws the text alone. What comes
// right after a drawing is held back but never dropped, since nothing may follow it for hours.
func (p *progressBar) show(done, total int64, text string) {
	const cells, shortestGap = 24, 50 * time.Millisecond
	if p.to == nil {
		return
	}
	if total > 0 {
		full := int(cells * min(done, total) / total)
		text = fmt.Sprintf("[%s%s] %d/%d %s", strings.Repeat("=", full), strings.Repeat(" ", cells-full), done, total, text)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	scheduled, wait := p.next != "", time.Until(p.drawn.Add(shortestGap))
	p.next = text
	if wait <= 0 {
		p.draw()
	} else if !scheduled {
		time.AfterFunc(wait, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.draw()
		})
	}
}

func (p *progressBar) draw() {
	if line := []rune(clean(p.next)); len(line) > 0 {
		fmt.Fprint(p.to, clearLine+string(line[:min(len(line), p.width-1)])) // a line that wraps cannot be cleared
		p.next, p.drawn = "", time.Now()
	}
}

func (p *progressBar) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.drawn.IsZero() {
		fmt.Fprint(p.to, clearLine)
	}
	p.next, p.drawn = "", time.Time{}
}
