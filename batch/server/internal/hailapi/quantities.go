package hailapi

import (
	"math"
	"math/big"
	"regexp"
	"strings"

	"example.com/sheaf/batch"
)

// These are Hail's patterns for quantities. Its errors quote them, so ours do too.
const numberPattern = `[+]?((?:[0-9]*[.])?[0-9]+)`

var (
	cpuPattern   = regexp.MustCompile(`^` + numberPattern + `(m)?$`)
	bytesPattern = regexp.MustCompile(`^` + numberPattern + `([KMGTP]i?)?B?$`)
)

// parseQuantity reads a number and its unit. It returns their exact product, rounded down, and whether
// the rounding dropped anything. An amount beyond any worker's is capped at one that is still safe to
// compute with.
func parseQuantity(
	pattern *regexp.Regexp, text string, scaleOf func(unit string) int64,
) (n int64, rounded, ok bool) {
	const (
		maxLength = 64
		maxAmount = math.MaxInt64 >> 12
	)
	if len(text) > maxLength {
		return 0, false, false
	}
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false, false
	}
	whole, fraction, _ := strings.Cut(match[1], ".")
	digits, _ := new(big.Int).SetString(whole+fraction, 10)
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(len(fraction))), nil)
	quotient, rest := digits.QuoRem(digits.Mul(digits, big.NewInt(scaleOf(match[2]))), divisor, new(big.Int))
	if !quotient.IsInt64() {
		return maxAmount, false, true
	}
	return min(quotient.Int64(), maxAmount), rest.Sign() > 0, true
}

// millicores rounds down, as Hail does.
func millicores(text string) (int64, bool) {
	n, _, ok := parseQuantity(cpuPattern, text, func(unit string) int64 {
		if unit == "m" {
			return 1
		}
		return 1000
	})
	return n, ok
}

// byteCount rounds up.
func byteCount(text string) (int64, bool) {
	n, rounded, ok := parseQuantity(bytesPattern, text, func(unit string) int64 {
		scale, _ := batch.Quantity("1" + unit + "B").Bytes() // the pattern allows only units that this knows
		return scale
	})
	if rounded {
		n++
	}
	return n, ok
}
