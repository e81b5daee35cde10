# Two servers, of which one drives the jobs at a time. Put your image in both places below, and
# create the Secret named sheaf, as docs/kubernetes.md shows.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sheaf
  namespace: sheaf
data:
  sheaf.yaml: |
    kubernetes:
      namespace: sheaf-jobs
      service_account: job
      helper_image: SHEAF_IMAGE
      server_url: http://sheaf.sheaf.svc:8080
---
apiVersion: v1
kind: Service
metadata:
  name: sheaf
  namespace: sheaf
spec:
  selector: {app: sheaf}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sheaf
  namespace: sheaf
spec:
  replicas: 2
  selector:
    matchLabels: {app: sheaf}
  template:
    metadata:
      labels: {app: sheaf}
    spec:
      serviceAccountName: sheaf
      # The variables that Kubernetes makes for the Service would begin with SHEAF_, like the flags'.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sheaf
          image: SHEAF_IMAGE
          args: [serve, --executor, kubernetes, --config, /etc/sheaf/sheaf.yaml, --log-format, json]
          env:
            - name: SHEAF_DB
              valueFrom: {secretKeyRef: {name: sheaf, key: db}}
            - name: SHEAF_STORE
              valueFrom: {secretKeyRef: {name: sheaf, key: store}}
            - name: SHEAF_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: sheaf, key: admin-token}}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            # An outage of the store hits all servers at once. They must stay in the Service, for
            # cancels and for the requests of jobs' pods.
            httpGet: {path: "/readyz?exclude=store", port: http}
            periodSeconds: 2
            timeoutSeconds: 6
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sheaf, readOnly: true}
            - {name: data, mountPath: /var/lib/sheaf}
      volumes:
        - {name: config, configMap: {name: sheaf}}
        - {name: data, emptyDir: {}}
