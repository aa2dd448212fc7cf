"""Finds the ground energy of the Heisenberg ring with an SU(2) circuit that starts from singlets.

python examples/heisenberg_ring.py --out heisenberg_ring.png
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import tfq_ginv as tg


def ansatz(n: int, depth: int) -> tg.layers.Chain:
    """Evolves under the odd bonds and the even bonds in turn, so the total spin stays 0."""
    bonds = tg.hamiltonians.alternating_heisenberg(n)
    even, (odd,) = bonds.fixed, bonds.terms
    start = tg.layers.State(tg.circuits.singlets(n), dtype="float64")
    layer = tg.layers.Equivariant(
        tg.groups.SU2(n),
        depth,
        readout=even + odd,
        generators=[odd, even],
        dtype="float64",
    )
    # The weights start as a short anneal, which turns the odd bonds on.
    angles = [0.25 * share for k in range(depth) for share in ((k + 1) / depth, 1)]
    layer.set_symbol_values(dict(zip(layer.symbol_values(), angles, strict=True)))
    return tg.layers.Chain([start, layer])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=16)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--out", type=Path, default=Path("heisenberg_ring.png"))
    options = parser.parse_args()

    ring = tg.hamiltonians.alternating_heisenberg(options.qubits)
    (exact,) = tg.feature_maps.GroundState(ring).energies([1.0])
    print(f"{options.qubits} sites. The exact energy is {exact:.6f}.")
    ax = plt.subplots(layout="constrained")[1]
    for method in ("lbfgs", "natural"):
        chain = ansatz(options.qubits, options.depth)
        found = tg.optimizers.minimize(chain, method, steps=options.steps, tolerance=1e-7)
        errors = found.history / -exact + 1
        print(
            f"{method:8} {found.value:.6f} after {len(errors) - 1} steps on "
            f"{len(chain.symbol_values())} weights: {errors[-1]:.4%} too high"
        )
        ax.semilogy(errors, label=method)
    ax.set(xlabel="step", ylabel="relative error of the energy")
    ax.legend()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(options.out, dpi=120)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
