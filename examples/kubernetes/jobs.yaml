# A namespace for jobs. For a project with its own, apply a copy with another name.
apiVersion: v1
kind: Namespace
metadata:
  name: sheaf-jobs
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
# Jobs run under this account unless they name one. It has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: job
  namespace: sheaf-jobs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sheaf-run-jobs
  namespace: sheaf-jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sheaf-run-jobs}
subjects:
  - {kind: ServiceAccount, name: sheaf, namespace: sheaf}
