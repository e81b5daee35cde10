package main

import (
	"testing"

	"github.com/spf13/pflag"

	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestDefaultAddressIsLoopback(t *testing.T) {
	if got := serveCommand().Flag("listen").DefValue; got != "127.0.0.1:8080" {
		t.Errorf("got %s", got)
	}
}

func TestDocsGiveEveryCommandAndFlag(t *testing.T) {
	const manual = "docs/operating.md"
	serveCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		sheaftest.WantIn(t, sheaftest.Section(t, manual, "Flags"), "`--"+flag.Name+"`")
	})
	for _, command := range adminCommand().Commands() {
		sheaftest.WantIn(t, sheaftest.Section(t, manual, "Commands"), "`sheaf admin "+command.Use+"`")
	}
}
