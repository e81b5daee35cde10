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

// missing says why there is no cluster.
var missing string

// TestMain starts a cluster and runs this program again inside its network namespace, the only
// place from which its addresses mean the cluster.
func TestMain(m *testing.M) {
	flag.Parse()
	if !insideCluster() && !testing.Short() && flag.Lookup("test.list").Value.String() == "" {
		said, err := exec.Command(script, "check").CombinedOutput()
		if err == nil {
			if err := runInCluster(); err != nil {
				fmt.Fprintln(os.Stderr, "kubetest:", err)
				os.Exit(1)
			}
			return
		}
		missing = fmt.Sprintf("a Kubernetes cluster (%s)", strings.TrimSpace(string(said)))
	}
	sheaftest.Main(m)
}

func insideCluster() bool {
	own, err := os.Stat("/proc/self/ns/net")
	clusters, absent := os.Stat("/run/netns/" + os.Getenv("KUBE_NETNS"))
	return err == nil && absent == nil && os.SameFile(own, clusters)
}

func runInCluster() error {
	dir, err := os.MkdirTemp("/tmp", "kube-") // The path must be short, because it holds sockets.
	if err != nil {
		return err
	}
	// No module can be fetched from inside, so this fetches any that is missing.
	if err := exec.Command("go", "list", "-deps", sheaftest.Program).Run(); err != nil {
		return fmt.Errorf("listing the program's packages: %w", err)
	}
	// The tests mostly wait for pods, so many run at once, whatever is asked of other packages.
	cmd := exec.Command(script, slices.Concat([]string{"run", dir}, os.Args, []string{"-test.parallel=10"})...)
	cmd.Env = os.Environ()
	if os.Getenv("CGO_ENABLED") != "0" {
		// The program is copied into other images as their supervisor, so it must be built to need no libraries.
		cmd.Env = append(cmd.Env, "CGO_ENABLED=0", sheaftest.SharedProgramVariable()+"=")
	}
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w; the cluster's logs are in %s/log", err, dir)
	}
	_ = os.RemoveAll(dir)
	return nil
}
