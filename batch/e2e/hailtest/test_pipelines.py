"""hailtop.batch and hailctl batch."""

import json
import subprocess
import sys
from pathlib import Path

import hailtop.batch as hb

from harness import ClientTest, finish, native, shell, start_server, states, submit

BUCKET = "/projects/default/files/buckets/scratch"


def setUpModule():
    start_server()


class Pipelines(ClientTest):
    def test_files_pass_between_jobs(self):
        native("PUT", BUCKET + "/in/words.txt", b"b\na\n")
        pipeline = hb.Batch(name="pipeline", backend=self.enterContext(hb.ServiceBackend()))
        words = pipeline.read_input("gs://scratch/in/words.txt")
        sort = pipeline.new_job("sort").cpu(0.5).memory("1Gi").storage("2Gi")
        sort.command(f"sort {words} > {sort.ofile}")
        split = pipeline.new_job("split")
        split.declare_resource_group(ends={"first": "{root}.first", "last": "{root}.last"})
        split.command(f"head -1 {sort.ofile} > {split.ends.first}; tail -1 {sort.ofile} > {split.ends.last}")
        join = pipeline.new_job("join")
        join.command(f"cat {split.ends.last} {split.ends.first} {sort.ofile} > {join.out}")
        pipeline.write_output(join.out, "gs://scratch/out/result.txt")

        b = pipeline.run(wait=False, disable_progress_bar=True)
        finish(b)
        self.assertEqual(states(b), ["Success"] * 4, b.debug_info())
        self.assertEqual(native("GET", BUCKET + "/out/result.txt"), b"b\na\na\nb\n")
        folders = {file["path"].split("/")[2] for file in native("GET", BUCKET)["files"]}
        self.assertIn("in", folders)
        self.assertNotIn("tmp", folders)

    def test_example_in_the_manual(self):
        example = Path("hail.md").read_text().split("```python")[1].split("```")[0]
        subprocess.run([sys.executable, "-c", example], check=True, timeout=300)
        self.assertEqual(native("GET", BUCKET + "/hello.txt"), b"HELLO\n")


def hailctl(*args):
    program = Path(sys.executable).with_name("hailctl")
    result = subprocess.run([program, "batch", *map(str, args)], capture_output=True, text=True, timeout=300)
    if result.returncode != 0:
        raise AssertionError(result.stdout + result.stderr)
    return result.stdout


def hailctl_json(*args):
    return json.loads(hailctl(*args, "-o", "json"))


class Hailctl(ClientTest):
    def test_submit_and_inspect(self):
        job = json.loads(hailctl("submit", "--image", "ubuntu:24.04", "--name", "hello", "-o", "json", "--", "echo", "hello"))
        batch_id = job["batch_id"]
        self.assert_has(hailctl_json("wait", batch_id), state="success", n_jobs=1)
        self.assertEqual(hailctl_json("list")[0], {"id": batch_id, "state": "Success"})
        self.assertEqual(hailctl_json("get", batch_id)[0]["attributes"], {"name": "hello"})
        self.assertEqual(len(hailctl_json("jobs", batch_id, "--state", "success", "--exit-code", 0, "--name", "hello")), 1)
        self.assert_has(hailctl_json("job", batch_id, 1)[0], state="Success", inst_coll="standard")
        self.assertEqual(hailctl("log", batch_id, 1, "--container", "main"), "hello\n")
        self.assert_has(hailctl_json("attempts", batch_id, 1)[0], reason="completed")

    def test_cancel_and_delete(self):
        b = self.client.create_batch()
        shell(b, "sleep 600")
        hailctl("cancel", submit(b).id)
        self.assertEqual(finish(b)["state"], "cancelled")
        hailctl("delete", b.id)
        self.assertIn("not found", hailctl("get", b.id))

    def test_billing(self):
        self.assertEqual([project["billing_project"] for project in hailctl_json("billing", "list")], ["default"])
        self.assertIn("status: open", hailctl("billing", "get", "default"))
