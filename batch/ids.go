package batch

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxJobID is the highest id that can be stored. Limits.IDsPerBatch is usually lower.
const MaxJobID = math.MaxInt32

// IDRange is the job ids from First to Last, both included. Its JSON form is 7 or "1-50000".
type IDRange struct{ First, Last int64 }

// ParseIDRange reads "7" or "1-50000".
func ParseIDRange(text string) (IDRange, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	firstID, errFirst := strconv.ParseUint(strings.TrimSpace(first), 10, 63)
	lastID, errLast := strconv.ParseUint(strings.TrimSpace(last), 10, 63)
	switch {
	case errFirst != nil || errLast != nil:
		return IDRange{}, fmt.Errorf(`%s is not a job id or a range such as "1-50"; names go in "after"`, Quote(text))
	case firstID == 0:
		return IDRange{}, fmt.Errorf("%s is out of range: job ids start at 1", Quote(text))
	case firstID > lastID:
		return IDRange{}, fmt.Errorf(`the range %s runs backwards; write "%d-%d"`, Quote(text), lastID, firstID)
	case lastID > MaxJobID:
		return IDRange{}, fmt.Errorf("%s is out of range: no job id exceeds %d", Quote(text), MaxJobID)
	}
	return IDRange{First: int64(firstID), Last: int64(lastID)}, nil
}

// Len is the number of ids in the range.
func (r IDRange) Len() int64 { return r.Last - r.First + 1 }

func (r IDRange) String() string {
	if r.First == r.Last {
		return strconv.FormatInt(r.First, 10)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// MarshalJSON writes a single id as a number and a longer range as a string.
func (r IDRange) MarshalJSON() ([]byte, error) {
	if r.First == r.Last {
		return []byte(r.String()), nil
	}
	return []byte(`"` + r.String() + `"`), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (r *IDRange) UnmarshalJSON(text []byte) (err error) {
	*r, err = ParseIDRange(strings.Trim(string(text), `"`))
	return err
}
