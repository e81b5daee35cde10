//go:build !linux

package leftover

func inspect(pids []int) []process { return inspectWithLsof(pids) }
