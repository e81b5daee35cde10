package jobfile

import (
	"strings"
	"testing"
)

func TestDittoMarksSwallowNoRow(t *testing.T) {
	for _, sheet := range []string{
		"sample\tstate\ns1\tfresh\ns2\t\"\ns3\t\"\ns4\tx\n",
		"state,sample\nfresh,s1\n\",s2\n\",s3\n",
	} {
		rows, err := rowsOfText(sheet)
		if err == nil || !strings.Contains(err.Error(), "ditto") {
			t.Errorf("%q gave %d rows and the error %v", sheet, len(rows), err)
		}
	}
}
