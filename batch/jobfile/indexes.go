package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
)

// taskIDVar holds an element's own number, as under Slurm.
const taskIDVar = "SLURM_ARRAY_TASK_ID"

// Indexes are the numbers of an array's elements.
type Indexes struct {
	// ids is in rising order, without repeats, and not empty.
	ids []int64
	// maxRunning is 0 for no limit.
	maxRunning int64
}

var (
	indexRange   = regexp.MustCompile(`^(\d{1,18})(?:-(\d{1,18})(?::(\d{1,18}))?)?$`)
	errIndexForm = errors.New("write indexes such as 1-10, 0,6,16-32 or 0-15:4, and then %4 to run at most 4 at once")
)

// ParseIndexes reads the value of sbatch's --array.
func ParseIndexes(text string) (*Indexes, error) {
	list, throttle, isThrottled := strings.Cut(text, "%")
	x := &Indexes{}
	if isThrottled {
		n, ok := parseCount(throttle)
		if !ok {
			return nil, errIndexForm
		}
		x.maxRunning = int64(n)
	}
	most := batch.DefaultLimits().JobsPerRequest
	for part := range strings.SplitSeq(list, ",") {
		match := indexRange.FindStringSubmatch(part)
		if match == nil {
			return nil, errIndexForm
		}
		// The pattern allows only numbers that fit.
		first, _ := strconv.ParseInt(match[1], 10, 64)
		last, _ := strconv.ParseInt(cmp.Or(match[2], match[1]), 10, 64)
		step, _ := strconv.ParseInt(cmp.Or(match[3], "1"), 10, 64)
		if last < first || step == 0 {
			return nil, errIndexForm
		}
		if int64(len(x.ids))+(last-first)/step >= most {
			return nil, fmt.Errorf("an array has at most %d elements", most)
		}
		for id := first; id <= last; id += step {
			x.ids = append(x.ids, id)
		}
	}
	slices.Sort(x.ids)
	x.ids = slices.Compact(x.ids)
	return x, nil
}

func (x *Indexes) last() int64 { return x.ids[len(x.ids)-1] }

func (x *Indexes) items() batch.Items {
	items := make(batch.Items, len(x.ids))
	for i, id := range x.ids {
		items[i] = fmt.Appendf(nil, `{"%s":"%d"}`, taskIDVar, id)
	}
	return items
}

// variables are those that all the elements share.
func (x *Indexes) variables() batch.Env {
	return batch.Env{
		{Name: "SLURM_ARRAY_TASK_COUNT", Value: strconv.Itoa(len(x.ids))},
		{Name: "SLURM_ARRAY_TASK_MIN", Value: strconv.FormatInt(x.ids[0], 10)},
		{Name: "SLURM_ARRAY_TASK_MAX", Value: strconv.FormatInt(x.last(), 10)},
	}
}

// step is the distance between the indexes, or 0 if they are not evenly spaced.
func (x *Indexes) step() int64 {
	if len(x.ids) == 1 {
		return 1
	}
	step := x.ids[1] - x.ids[0]
	for i := range x.ids[1:] {
		if x.ids[i+1]-x.ids[i] != step {
			return 0
		}
	}
	return step
}

// made reports whether a stored job is an element of an array with these indexes.
func (x *Indexes) made(spec *batch.Spec) bool {
	for _, shared := range x.variables() {
		if value, _ := variable(spec, shared.Name); value != shared.Value {
			return false
		}
	}
	value, _ := variable(spec, taskIDVar)
	id, err := strconv.ParseInt(value, 10, 64)
	_, found := slices.BinarySearch(x.ids, id)
	return err == nil && found
}
