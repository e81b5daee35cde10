package client

// splitPieces is how many pieces a refused bunch is split into.
const splitPieces = 4

// splitter sends bunches, and splits those that are too large although they were cut to the server's
// limits. A proxy may have a lower limit, and only the server can count some things, such as the edges
// to a batch's older jobs.
//
// It is safe for concurrent use.
type splitter struct {
	// template is only ever copied, since reading a graph changes its spool's buffer.
	template cutter
	send     func(*bunch) error
	// resumed is true if an earlier submission may have stored some of the bunches.
	resumed bool
}

// newSplitter is for the bunches of c. It must be called before c starts to cut.
func newSplitter(c *cutter, resumed bool, send func(*bunch) error) splitter {
	template := cutter{resolver: c.clone(), limits: c.limits, dryRun: c.dryRun}
	return splitter{template: template, send: send, resumed: resumed}
}

// sendOrSplit sends a bunch or, if it is too large, its jobs in smaller bunches, in order. Those depend on
// that bunch alone, and not on what became of the others, so that a repeat sends the same.
func (s splitter) sendOrSplit(b *bunch) error {
	err := s.send(b)
	if b.refusedAsTooLarge(err) {
		return s.split(b)
	}
	if !s.resumed || !isContentConflict(err) || b.size.jobs == 1 {
		return err
	}
	// The earlier submission may have split this bunch. The server finds the conflict with those pieces
	// before it counts the edges, so only the pieces can show whether the content is the same.
	piecesErr := s.split(b)
	if onlyFaults(piecesErr) != nil {
		return err
	}
	return piecesErr
}

func (s splitter) split(b *bunch) error {
	// From here on s, which is a copy, has the lower limits, and so has any split of the pieces.
	if len(b.sources) > 1 {
		s.template.limits.bunch.specs = int64(len(b.sources)+splitPieces-1) / splitPieces
	} else {
		s.template.limits.array.jobs = 1 // It is one array of items, which can only go as plain jobs.
	}
	c := s.template
	c.resolver = c.clone()
	c.current = &bunch{offset: b.offset}
	c.emit = s.sendOrSplit
	for sources := b.sources; len(sources) > 0; {
		n := 1
		for n < len(sources) && sources[n].entry == sources[0].entry {
			n++
		}
		if err := c.addAgain(sources[0], int32(n)); err != nil {
			return err
		}
		sources = sources[n:]
	}
	return c.flush()
}

// addAgain adds n specs of a refused bunch that came from one entry: that entry, or a run of its elements.
func (c *cutter) addAgain(first specSource, n int32) error {
	if first.element == wholeSpec {
		return c.addEntry(first.entry)
	}
	array, err := c.prepare(first.entry)
	if err != nil {
		return err
	}
	return c.addElements(array, first.element, first.element+n)
}
