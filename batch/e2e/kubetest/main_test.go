//go:build linux

package kubetest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
)

var script, _ = filepath.Abs("../../../.ci/kube-up.sh")

// lacking is why there is no cluster.
var lacking string

// TestMain starts a cluster and runs this program again inside its network namespace, the only
// place from which its addresses mean the cluster.
func TestMain(m *testing.M) {
	flag.Parse()
	if !insideCluster() && !testing.Short() && flag.Lookup("test.list").Value.String() == "" {
		said, err := exec.Command(script, "check").CombinedOutput()
		if err == nil {
			os.Exit(runInCluster())
		}
		lacking = fmt.Sprintf("a Kubernetes cluster (%s)", strings.TrimSpace(string(said)))
	}
	sheaftest.Main(m)
}

func insideCluster() bool {
	own, err := os.Stat("/proc/self/ns/net")
	clusters, absent := os.Stat("/run/netns/" + os.Getenv("KUBE_NETNS"))
	return err == nil && absent == nil && os.SameFile(own, clusters)
}

func runInCluster() int {
	dir, err := os.MkdirTemp("/tmp", "kube-") // short, for its sockets
	if err == nil {
		// No module can be fetched from inside.
		err = exec.Command("go", "list", "-deps", "example.com/sheaf/cmd/sheaf").Run()
	}
	if err == nil {
		// The tests mostly wait, so more can run at once than there are cores.
		cmd := exec.Command(script, slices.Concat([]string{"run", dir, os.Args[0], "-test.parallel=10"}, os.Args[1:])...)
		// The program is copied into other images as their supervisor, so it must need no libraries.
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		err = cmd.Run()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "kubetest: %v; the cluster's logs are in %s/log\n", err, dir)
		return 1
	}
	_ = os.RemoveAll(dir)
	return 0
}
