"""Times a training step beside other simulators, one process at a time, and checks that they agree.

    python -m benchmarks.run [CASE...] [--peers PYTHON] [--mindquantum PYTHON]

TensorFlow Quantum runs in this environment. Lightning, TensorCircuit and qsim cannot share it, and
run only if `--peers` names the interpreter of one with `benchmarks/peers.txt` installed.
MindQuantum needs an environment of its own.
"""

import argparse
import json
import subprocess
import sys

import numpy as np

CASES = [
    *(f"{family}-{n}" for family in ("qgcnn", "hea") for n in (8, 12, 16, 20)),
    *("gsp-4", "gsp-12", "random-10", "random-16", "random-20", "random-24"),
]
PEERS = ["tfq", "lightning", "tc-greedy", "tc-plain", "mindquantum"]
SECONDS_A_CASE = 200


def applies(simulator, case):
    family, n = case.split("-")[0], int(case.split("-")[1])
    if simulator.startswith("tc-"):
        # From 16 qubits the worse contractor takes minutes and fills the memory.
        better = "tc-greedy" if family == "hea" else "tc-plain"
        return family != "random" and (n < 16 or (n <= 20 and simulator == better))
    return {
        "ours-graphs": family == "qgcnn",
        "engine": n <= 8 and family != "gsp",
        "empty": n <= 8 and family != "gsp",
        "ours-forward": family == "random",
        "qsim": family == "random",
        "mindquantum": family in ("qgcnn", "hea"),
        "lightning": family != "random" and case != "gsp-4",
    }.get(simulator, True)


def measure(python, simulator, cases):
    cases = [case for case in cases if applies(simulator, case)]
    print(f"Timing {simulator}", file=sys.stderr, flush=True)
    command = [python, "-m", "benchmarks.steps", simulator, *cases]
    done = subprocess.run(command, capture_output=True, timeout=SECONDS_A_CASE * (1 + len(cases)))
    if done.returncode:
        sys.exit(done.stderr.decode())
    rows = (json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{"))
    return {row["case"]: row for row in rows}


def report(case, found):
    """A row of the table, from each simulator's result."""
    ours, ms = found["ours"], {name: row["ms"] for name, row in found.items()}
    for name in {*PEERS, "qsim", "engine"}.intersection(found):
        np.testing.assert_allclose(found[name]["loss"], ours["loss"], atol=2e-3, err_msg=name)
        if name != "qsim":
            gradient = found[name]["gradient"]
            np.testing.assert_allclose(gradient, ours["gradient"], atol=3e-3, err_msg=name)
    ms["tc"] = min((ms[name] for name in ms if name.startswith("tc-")), default=None)
    fastest = min(ms[name] for name in PEERS if name in ms)
    notes = []
    if "empty" in ms:
        notes += [f"{ms['ours'] / ms['empty']:.2f}x an empty layer; engine {ms['engine']:.2f}"]
    if "ours-graphs" in ms:
        notes += [f"`QGCNN` takes {ms['ours-graphs'] / ms['ours']:.2f}x"]
    if "qsim" in ms:
        notes += [f"forward {ms['qsim'] / ms['ours-forward']:.1f}x qsim"]
    times = [ms.get(name) for name in ("ours", "tfq", "lightning", "tc", "mindquantum")]
    cells = ["" if t is None else f"{t:,.0f}" if t >= 100 else f"{t:.3g}" for t in times]
    ratios = [f"{other / ms['ours']:,.1f}x" for other in (ms["tfq"], fastest)]
    return "| " + " | ".join([case, *cells, *ratios, "; ".join(notes)]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="such as hea-13 or qgcnn-10-1000")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--mindquantum", metavar="PYTHON")
    options = parser.parse_args()
    here = ["ours", "empty", "engine", "ours-graphs", "ours-forward", "tfq"]
    pythons = dict.fromkeys(here, sys.executable)
    pythons |= dict.fromkeys([*PEERS[1:-1], "qsim"] if options.peers else [], options.peers)
    pythons |= {"mindquantum": options.mindquantum} if options.mindquantum else {}
    results = {name: measure(python, name, options.cases) for name, python in pythons.items()}
    peers = "TFQ | Lightning | TensorCircuit | MindQuantum"
    print(f"| case | ours, ms | {peers} | vs TFQ | vs fastest | |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|---|")
    for case in options.cases:
        print(report(case, {name: rows[case] for name, rows in results.items() if case in rows}))


if __name__ == "__main__":
    main()
