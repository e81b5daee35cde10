# The server's account, and all that it may do.
apiVersion: v1
kind: Namespace
metadata:
  name: sheaf
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sheaf
  namespace: sheaf
---
# This grants nothing by itself. jobs.yaml binds it in a namespace of jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf-run-jobs
rules:
  # patch stops a pod without losing its log, and removes its finalizer.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Each instance of a service has one, for an address that lasts.
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, list, watch, patch, delete]
  # A script of more than 192 KiB reaches its pod in one, which Kubernetes deletes with the pod.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # Only events say that a pod waits for a secret or a disk.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
# Optional: lets the server count the workers that a preemptible pool could not get.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf-count-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sheaf-count-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sheaf-count-nodes}
subjects:
  - {kind: ServiceAccount, name: sheaf, namespace: sheaf}
