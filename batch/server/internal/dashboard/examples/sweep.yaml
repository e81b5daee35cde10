name: sweep
max_running: 10
jobs:
  - name: trial
    array: {count: 20}
    command: echo "trial $SHEAF_ARRAY_INDEX"
    resources: {cpu: 250m, memory: 128Mi}
    timeout: 10m
    retry: {attempts: 3}

  - name: summary
    after: [trial]
    always_run: true
    command: echo "every trial has ended"
