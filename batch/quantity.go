package batch

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Quantity is an amount of CPU or bytes as its author wrote it, such as "0.25", "250m" or "8Gi".
// In JSON it may also be a number. The empty Quantity means absent.
type Quantity string

// amountPattern matches a number and its unit. It bounds the digits and the exponent, which keeps exact
// arithmetic cheap whatever is sent.
var amountPattern = regexp.MustCompile(
	`^\+?((?:\d{1,40}(?:\.\d{1,40})?|\.\d{1,40})(?:[eE][+-]?\d{1,2})?) ?([A-Za-z]*)$`)

// splitAmount separates a non-negative decimal number from the unit that follows it.
func splitAmount(text string) (number *big.Rat, unit string, ok bool) {
	text = strings.TrimSpace(text)
	// Most amounts are whole numbers, for which the pattern would be most of the cost of sizing a job.
	digits := strings.TrimRight(text, "KMGTPiBm")
	if whole, err := strconv.ParseUint(digits, 10, 64); err == nil && len(digits) <= 40 {
		return new(big.Rat).SetUint64(whole), text[len(digits):], true
	}
	match := amountPattern.FindStringSubmatch(text)
	if match == nil {
		return nil, "", false
	}
	number, ok = new(big.Rat).SetString(match[1])
	return number, match[2], ok
}

// scaleUp returns number × scale rounded up, and whether that fits an int64.
func scaleUp(number *big.Rat, scale int64) (int64, bool) {
	product := new(big.Int).Mul(number.Num(), big.NewInt(scale))
	quotient, remainder := product.QuoRem(product, number.Denom(), new(big.Int))
	if remainder.Sign() > 0 {
		quotient.Add(quotient, big.NewInt(1))
	}
	return quotient.Int64(), quotient.IsInt64()
}

// Millicores reads the quantity as CPU, rounded up to a millicore.
func (q Quantity) Millicores() (int64, error) {
	number, unit, ok := splitAmount(string(q))
	if !ok || unit != "" && unit != "m" {
		return 0, fmt.Errorf(`%s is not an amount of CPU; write cores (2, 0.25) or millicores ("250m")`, Quote(string(q)))
	}
	scale := int64(1000)
	if unit == "m" {
		scale = 1
	}
	mcpu, ok := scaleUp(number, scale)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is more CPU than can be counted", Quote(string(q)))
	case mcpu == 0:
		return 0, errors.New("cpu must be more than 0")
	}
	return mcpu, nil
}

var bytesPerUnit = map[string]int64{
	"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40, "pi": 1 << 50,
}

// Bytes reads the quantity as a size, rounded up to a byte. It refuses the two forms that are
// usually mistakes: a lone "m" (milli, to Kubernetes) and a small number with no unit, other than 0.
func (q Quantity) Bytes() (int64, error) {
	text := strings.TrimSpace(string(q))
	number, unit, ok := splitAmount(text)
	scale, known := bytesPerUnit[strings.TrimSuffix(strings.ToLower(unit), "b")]
	if !ok || !known {
		return 0, fmt.Errorf(
			`%s is not a size; write a positive number and one of K M G T P Ki Mi Gi Ti Pi, such as "8Gi"`, Quote(text))
	}
	if unit == "m" {
		digits := strings.TrimSpace(strings.TrimSuffix(text, "m"))
		return 0, fmt.Errorf(`%s is ambiguous, since "m" also means milli; write "%sM" or "%[2]sMi"`, Quote(text), digits)
	}
	bytes, ok := scaleUp(number, scale)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is more bytes than can be counted", Quote(text))
	case unit == "" && bytes > 0 && bytes < 1<<20:
		return 0, fmt.Errorf(`%s has no unit and would mean bytes; write "%[1]sGi" or "%[1]sMi"`, text)
	}
	return bytes, nil
}

// Duration is a length of time as its author wrote it: seconds ("90", or a JSON number), a number
// of days ("7d"), or Go's notation ("1h30m"). The empty Duration means absent.
type Duration string

// Parse returns the length of time, which is always positive.
func (d Duration) Parse() (time.Duration, error) {
	length, err := time.ParseDuration(strings.TrimSpace(string(d)))
	ok := err == nil
	if number, unit, isAmount := splitAmount(string(d)); isAmount && (unit == "" || unit == "d") {
		scale := time.Second
		if unit == "d" {
			scale = 24 * time.Hour
		}
		var nanoseconds int64
		nanoseconds, ok = scaleUp(number, int64(scale))
		length = time.Duration(nanoseconds)
	}
	if !ok || length <= 0 {
		return 0, fmt.Errorf(`%s is not a positive length of time; write seconds (90) or a duration ("2h", "1h30m", "7d")`,
			Quote(string(d)))
	}
	return length, nil
}

// ParseOr is Parse for a length of time that may be 0, or be left out and have a default.
func (d Duration) ParseOr(byDefault time.Duration) (time.Duration, error) {
	if d == "" {
		return byDefault, nil
	}
	if length, err := time.ParseDuration(string(d)); err == nil && length == 0 {
		return 0, nil
	}
	return d.Parse()
}
