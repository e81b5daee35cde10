package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	clearLine = "\r\x1b[K"
	barCells  = 24
	// redrawGap is the least time between two drawings.
	redrawGap = 50 * time.Millisecond
)

// progressBar is one line that is drawn again and again. It is safe for concurrent use, and its zero
// value draws nothing.
type progressBar struct {
	to    io.Writer
	width int

	mu sync.Mutex
	// bar is nil while nothing is drawn. total and text are those that it was last given.
	bar    *progressbar.ProgressBar
	total  int64
	text   string
	redraw *time.Timer
}

// newProgressBar returns a bar that draws only on a terminal. It must be cleared before anything else is printed.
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

// show draws the bar with a text after it. With a total of 0 it draws a spinner in place of the bar.
func (p *progressBar) show(done, total int64, text string) {
	if p.to == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = p.fit(clean(text), total)
	// A bar that was once full is never drawn again, so the next step needs a new one.
	if p.bar == nil || p.bar.IsFinished() || total != p.total {
		p.bar = p.newBar(total)
		p.total = total
	}
	// The text goes first, so that a bar which this fills is drawn with it.
	if p.bar.IsStarted() || total == 0 {
		p.bar.Describe(p.text)
	}
	_ = p.bar.Set64(min(done, total))
	// The library drops what comes right after a drawing, but nothing may follow this for hours.
	if p.redraw == nil {
		p.redraw = time.AfterFunc(redrawGap, p.drawLatest)
	}
	p.redraw.Reset(redrawGap)
}

func (p *progressBar) newBar(total int64) *progressbar.ProgressBar {
	options := []progressbar.Option{
		progressbar.OptionSetWriter(p.to),
		progressbar.OptionSetWidth(barCells),
		progressbar.OptionSetTheme(progressbar.Theme{BarStart: "[", Saucer: "=", SaucerPadding: " ", BarEnd: "]"}),
		progressbar.OptionSetDescription(p.text),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetSpinnerChangeInterval(0), // Any other interval starts a goroutine.
		progressbar.OptionThrottle(redrawGap),
		progressbar.OptionUseANSICodes(true),
	}
	if total == 0 {
		const unknownTotal = -1
		return progressbar.NewOptions64(unknownTotal, options...)
	}
	return progressbar.NewOptions64(total, append(options, progressbar.OptionShowCount())...)
}

// fit shortens a text, since a line that wraps cannot be cleared. The library shortens only the bar.
func (p *progressBar) fit(text string, total int64) string {
	room := p.width - len(fmt.Sprintf(" 100%% [] (%d/%[1]d)  ", total)) - 1
	runes := []rune(text)
	return string(runes[:min(len(runes), max(room, 0))])
}

func (p *progressBar) drawLatest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		p.bar.Describe(p.text)
	}
}

func (p *progressBar) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		fmt.Fprint(p.to, clearLine)
		p.bar = nil
	}
}
