// Package kubetest runs the real program against a real Kubernetes, which .ci/kube-up.sh starts.
package kubetest
