"""Times circuits with structure beside the best specialist for each, and checks that they agree.

    python -m benchmarks.structured [CASE...] [--tencirpauli PYTHON] [--monoprop PYTHON]

Each option names the interpreter of an environment with that package. No specialist for `set` can
be installed, so it stands beside our own state vector, and beside TFQ on `qgcnn-12` as a yardstick.
"""

import argparse
import sys

import numpy as np

from benchmarks.run import measure

CASES = ["hop-20", "hop-40", "hop-60", "ising-40", "ising-100", "set-16", "set-40", "set-100"]
SPECIALISTS = {"hop": ("tencirpauli", "TenCirPauli"), "ising": ("monoprop", "monoprop")}
WIDEST_VECTOR = 20


def rival(case, ours, options):
    """The name and the milliseconds of what `case` is held against."""
    family, n = case.split("-")[0], int(case.split("-")[1])
    if family in SPECIALISTS:
        simulator, name = SPECIALISTS[family]
        python, tolerance = getattr(options, simulator), 1e-9
    elif n <= WIDEST_VECTOR:
        simulator, name, python, tolerance = "ours-vector", "our state vector", sys.executable, 1e-4
    else:
        return "TFQ on `qgcnn-12`", measure(sys.executable, "tfq", ["qgcnn-12"])["qgcnn-12"]["ms"]
    if python is None:
        return None
    theirs = measure(python, simulator, [case])[case]
    for part in ("loss", "gradient"):
        np.testing.assert_allclose(ours[part], theirs[part], rtol=0, atol=tolerance, err_msg=name)
    return name, theirs["ms"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    for simulator, _ in SPECIALISTS.values():
        parser.add_argument(f"--{simulator}", metavar="PYTHON")
    options = parser.parse_args()
    print("| case | ours, ms | building and first step, s | beside | its ms | ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for case in options.cases:
        ours = measure(sys.executable, "ours", [case])[case]
        cells = [case, f"{ours['ms']:.3g}", f"{ours['first_s']:.1f}", "", "", ""]
        if found := rival(case, ours, options):
            name, ms = found
            cells[3:] = name, f"{ms:.3g}", f"{ms / ours['ms']:.1f}x"
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
