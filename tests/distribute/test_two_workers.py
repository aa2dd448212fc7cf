import contextlib
import importlib.util
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

TASKS = ["symmetric_states", "graphs", "circuits", "features"]
TIME_LIMIT = 400


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def run_workers(folder, legacy):
    cluster, workers = {"worker": free_addresses(2)}, []
    with contextlib.ExitStack() as stack:
        for index in range(2):
            environment = os.environ | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                ),
                "TF_USE_LEGACY_KERAS": str(int(legacy)),
                "CUDA_VISIBLE_DEVICES": "",
                "no_grpc_proxy": "127.0.0.1",
            }
            log = stack.enter_context((folder / f"{index}.log").open("w"))
            script = Path(__file__).with_name("worker.py")
            command = [sys.executable, script, folder / f"{index}.json", *TASKS]
            worker = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        deadline = time.monotonic() + TIME_LIMIT
        # A worker waits for ever for one that has failed.
        while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
    logs = "\n".join(path.read_text()[-3000:] for path in sorted(folder.glob("*.log")))
    assert codes == [0, 0], logs
    return [json.loads((folder / f"{index}.json").read_text()) for index in range(2)]


@pytest.mark.slow
@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_two_workers_learn_what_one_does(package, tmp_path):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed.")
    first, second = run_workers(tmp_path, legacy=package == "tf_keras")
    runs = zip(TASKS, first["alone"], first["together"], second["together"], strict=True)
    for task, alone, *together in runs:
        assert np.abs(np.subtract(alone["after"], alone["before"]))[0] > 1e-5, task
        for worker in together:
            assert (worker["shard"], alone["shard"]) == (4, 8), task
            for key in "before", "after", "losses":
                np.testing.assert_allclose(worker[key], alone[key], atol=2e-6, err_msg=task)
