"""Draws Figs. 2, 3 and 4 of Umeano and Kyriienko, "Ground state-based quantum feature maps".

python examples/ground_state_figures.py --out figures
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from tqdm.auto import tqdm

import tfq_ginv as tg
from tfq_ginv.feature_maps import Adiabatic, ImaginaryTime, Tower

QUBITS = 4
CHAIN = tg.hamiltonians.ising(QUBITS, h=0.2)
MAGNETISATION = CHAIN.terms[0]
COLOURS = ["m", "indigo", "tab:blue"]


def panels(title: str) -> tuple[Figure, np.ndarray]:
    figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
    figure.suptitle(title)
    for letter, ax in zip("abcd", axes.flat, strict=True):
        ax.set_title(f"({letter})", loc="left")
    return figure, axes.ravel()


def preparation(shrink: int) -> Figure:
    figure, (a, b, c, d) = panels("Fig. 2: adiabatic preparation of the Ising ring, N = 4")
    cooled, x = ImaginaryTime(CHAIN, tau=20), np.linspace(0, 4, 800 // shrink + 1)
    spins = np.diag(MAGNETISATION.matrix()).real
    a.plot(x, abs(tg.analysis.basis_functions(cooled, x) @ spins), "r")
    a.set(xlabel="x", ylabel="|magnetisation|")

    anneals = [Adiabatic(CHAIN, t / shrink, 10 * t // shrink, "exact") for t in (10, 100, 1000)]
    for anneal, colour in zip(tqdm(anneals, "Fig. 2b", leave=False), COLOURS, strict=True):
        label = f"T = {anneal.time:g}, M = {anneal.steps:,}"
        tg.analysis.plot_fidelity(anneal, cooled, x, b, color=colour, label=label)
    b.legend(title="dashed: approximate", loc="lower right", fontsize="small")

    times, ideal = np.geomspace(1, 1000 / shrink, 40), cooled.states([1.9])
    for steps, colour in (10_000 // shrink, "tab:blue"), (100 // shrink, "goldenrod"):
        bar = tqdm(times, f"Fig. 2c, M = {steps}", leave=False)
        states = np.array([Adiabatic(CHAIN, t, steps, "exact").states([1.9])[0] for t in bar])
        pair = states, np.broadcast_to(ideal, states.shape)
        c.loglog(times, 1 - tg.analysis.fidelity(*pair), ".-", c=colour, label=f"M = {steps:,}")
        c.loglog(times, 1 - tg.analysis.approximate_fidelity(*pair), "--", c=colour)
    c.set(xlabel="T", ylabel="infidelity at x = 1.9")
    c.legend(title="dashed: approximate")

    inset = d.inset_axes((0.66, 0.2, 0.31, 0.45))
    for ax, points in tqdm([(d, x), (inset, 1.9 + x / 20)], "Fig. 2d", leave=False):
        tg.analysis.plot_basis_functions(anneals[-1], points, ax, color="tab:blue", linewidth=0.8)
        tg.analysis.plot_basis_functions(cooled, points, ax, color="r", linewidth=0.8)
    inset.set(xlabel="", ylabel="")
    d.legend([d.lines[0], d.lines[-1]], [label, "ideal"], loc="upper left")
    return figure


def spectra(shrink: int) -> Figure:
    figure, (a, b, c, d) = panels("Fig. 3: spectra, N = 4")
    anneal = Adiabatic(CHAIN, time=1, steps=5)
    for ax, spectrum_of in (a, tg.analysis.mode_spectrum), (b, tg.analysis.gap_spectrum):
        spectrum_of(anneal).plot(ax, unit=anneal.time / anneal.steps**2)
        ax.set_xlabel("frequency in units of dt²/T")
    tg.analysis.gap_spectrum(Tower(QUBITS)).plot(c)
    for ax, title in (a, "anneal's modes, M = 5"), (b, "anneal's gaps"), (c, "tower's gaps"):
        ax.set_title(title)

    sizes = range(2, 21, shrink)
    curves = {
        "tower": Tower,
        "anneal, gap 1/N: T = N²": lambda n: Adiabatic(tg.hamiltonians.ising(n), n**2, 100),
        "anneal, gap 2^(-N/2): T = 2^N": lambda n: Adiabatic(tg.hamiltonians.ising(n), 2**n, 100),
    }
    for (label, build), colour in zip(curves.items(), ["C0", "C1", "darkred"], strict=True):
        degrees = [tg.analysis.gap_spectrum(build(n)).degree for n in sizes]
        d.semilogy(sizes, degrees, c=colour, label=label)
    d.set(xlabel="N", ylabel="degree of the gap spectrum", xticks=sizes[::2])
    d.legend()
    return figure


def coefficients(shrink: int) -> Figure:
    figure, axes = panels("Fig. 4: Fourier coefficients of the magnetisation")
    protocols = [(100, 100), (1000, 100), (100, 1000), (1000, 1000)]
    for ax, (steps, time) in zip(axes, tqdm(protocols, "Fig. 4", leave=False), strict=True):
        anneal = Adiabatic(CHAIN, time / shrink, steps // shrink)
        series = tg.analysis.fourier_series(anneal, MAGNETISATION, progress=True)
        series.plot(ax)
        ax.set(yscale="log", ylim=(1e-8, 3))
        ax.set_title(f"M = {anneal.steps:,}, T = {anneal.time:,g}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder to write to")
    parser.add_argument("--quick", action="store_true", help="a tenth of each time and step count")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for number, draw in enumerate(tqdm([preparation, spectra, coefficients], "Figures"), 2):
        path = options.out / f"figure_{number}.png"
        draw(10 if options.quick else 1).savefig(path, dpi=120)
        tqdm.write(f"Wrote {path}")


if __name__ == "__main__":
    main()
