# sheaf serve --config examples/sheaf.yaml
# Every key is optional; docs/operating.md lists them all.

# A job that names no pool goes to the first one that it fits.
pools:
  - name: standard
    cores: 8
    memory_per_core: 4Gi
    storage: 200Gi
    image: debian:13 # on a cluster, for jobs that name none
  - name: highmem
    cores: 32
    memory_per_core: 8Gi
    preemptible: true
    price_per_core_hour: 0.02
  - name: gpu
    cores: 12
    memory_per_core: 7Gi
    gpu: 1
    projects: [vision]

limits:
  request_bytes: 16Mi
  jobs_per_request: 200000
  log_bytes: 16Mi

executor:
  pass_env: [LANG, TZ]
  kill_grace: 30s

housekeeping:
  update_expiry: 6h
  backup_window: 30d
