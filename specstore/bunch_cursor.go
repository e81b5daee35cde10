package specstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// cursor reads fields from bytes that cannot be trusted. After the first fault
// it returns zeros, so that a caller need check err only once.
type cursor struct {
	rest []byte
	err  error
}

var errFieldCutShort = errors.New("a field is cut short")

func (c *cursor) more() bool { return c.err == nil && len(c.rest) > 0 }

func (c *cursor) number(least, most int) int {
	if c.err != nil {
		return 0
	}
	n, width := binary.Uvarint(c.rest)
	switch {
	case width <= 0:
		c.err = errFieldCutShort
	case n > math.MaxInt32 || int(n) < least || int(n) > most:
		c.err = fmt.Errorf("the number %d is not between %d and %d", n, least, most)
	default:
		c.rest = c.rest[width:]
		return int(n)
	}
	return 0
}

// take limits the result's capacity, so that appending to it copies.
func (c *cursor) take(n int) []byte {
	if c.err == nil && n > len(c.rest) {
		c.err = errFieldCutShort
	}
	if c.err != nil {
		return nil
	}
	value := c.rest[:n:n]
	c.rest = c.rest[n:]
	return value
}

func (c *cursor) bytes() []byte { return c.take(c.number(0, MaxEntryBytes)) }

func (c *cursor) uint32() uint32 {
	value := c.take(4)
	if c.err != nil {
		return 0
	}
	return binary.LittleEndian.Uint32(value)
}
