package hailapi

import (
	"encoding/json"
	"time"
)

// timestamp is a time as Hail writes it. The zero value is null.
type timestamp time.Time

func (t timestamp) MarshalJSON() ([]byte, error) {
	if time.Time(t).IsZero() {
		return []byte("null"), nil
	}
	return json.Marshal(time.Time(t).UTC().Format("2006-01-02T15:04:05.000Z"))
}

func optionalTimestamp(t *time.Time) timestamp {
	if t == nil {
		return timestamp{}
	}
	return timestamp(*t)
}

// millisBetween is nil unless both times are known.
func millisBetween(start, end *time.Time) *int64 {
	if start == nil || end == nil {
		return nil
	}
	return new(max(0, end.Sub(*start).Milliseconds()))
}

func formatMillis(millis *int64) *string {
	if millis == nil {
		return nil
	}
	return new((time.Duration(*millis) * time.Millisecond).String())
}

func epochMillis(t *time.Time) *int64 {
	if t == nil {
		return nil
	}
	return new(t.UnixMilli())
}
