//go:build !race

package sheaftest

const raceEnabled = false
