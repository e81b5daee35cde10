"""Runs tasks on a private HyperQueue in the current folder, and prints the microseconds from submission to end.

The one argument is the JSON of a shortJobs, from peers.go.
"""
import json
import os
import sys
import time

import hyperqueue
from hyperqueue.cluster import WorkerConfig

work = json.loads(sys.argv[1])
# By default each task gets a file for its output, and another for its errors.
streams = {} if work["Output"] else {"stdout": None, "stderr": None}

job = hyperqueue.Job()
parents = []
for _ in range(work["Count"]):
    task = job.program(work["Command"], deps=parents, **streams)
    if work["Chained"]:
        parents = [task]

with hyperqueue.LocalCluster(os.getcwd(), WorkerConfig(cores=work["Cores"])) as cluster:
    client = cluster.client()
    start = time.monotonic_ns()
    submitted = client.submit(job)
    # This raises an exception if a task fails. It returns on a whole second, and so overstates a short run.
    client.wait_for_jobs([submitted])
    end = time.monotonic_ns()
print((end - start) // 1000)
