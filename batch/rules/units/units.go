// Package units writes amounts of resources for messages. Sizes and cores are exact, and batch.Quantity reads
// them back unchanged, so a user can paste one into a spec. A library's formatting would round them.
package units

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// byteUnits are the units of a size, largest first.
var byteUnits = []struct {
	name  string
	bytes int64
}{
	{"Pi", humanize.PiByte}, {"P", humanize.PByte},
	{"Ti", humanize.TiByte}, {"T", humanize.TByte},
	{"Gi", humanize.GiByte}, {"G", humanize.GByte},
	{"Mi", humanize.MiByte}, {"M", humanize.MByte},
	{"Ki", humanize.KiByte}, {"K", humanize.KByte},
}

// FormatBytes writes a size in the largest unit that needs at most two decimals, such as "3.75G".
func FormatBytes(bytes int64) string {
	for _, unit := range byteUnits {
		whole, rest := bytes/unit.bytes, bytes%unit.bytes
		if whole > 0 && rest*100%unit.bytes == 0 {
			decimals := strings.TrimRight(fmt.Sprintf(".%02d", rest*100/unit.bytes), ".0")
			return strconv.FormatInt(whole, 10) + decimals + unit.name
		}
	}
	return strconv.FormatInt(bytes, 10) + "B"
}

// FormatCores writes millicores as a number of cores, such as "0.25".
func FormatCores(mcpu int64) string {
	return strconv.FormatInt(mcpu/1000, 10) + strings.TrimRight(fmt.Sprintf(".%03d", mcpu%1000), ".0")
}

// FormatGPUs returns a text such as "1 GPU" or "2 GPUs".
func FormatGPUs(n int) string { return fmt.Sprintf("%d %s", n, english.PluralWord(n, "GPU", "GPUs")) }
