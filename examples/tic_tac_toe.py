"""Who has won a game of tic-tac-toe? The same circuit with and without the square's symmetry.

Both models see the same boards for the same number of steps, with the same optimiser and gates.
One ties the weights of gates that rotations and reflections of the board map to each other.

    python examples/tic_tac_toe.py
"""

import argparse
import functools

import cirq
import networkx as nx
import numpy as np
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras

CELLS = np.arange(9).reshape(3, 3)
LINES = np.array([*CELLS, *CELLS.T, CELLS.diagonal(), CELLS[::-1].diagonal()])
NEIGHBOURS = nx.Graph(pair for a, b, c in LINES.tolist() for pair in ((a, b), (b, c)))
SQUARE = tg.groups.Automorphisms(NEIGHBOURS)
NO_SYMMETRY = tg.groups.Generated(qubits=9)
QUBITS = SQUARE.qubits


def winner(board: tuple[int, ...]) -> int:
    """1 if crosses have a line, -1 if noughts have, and otherwise 0."""
    return int(np.sign((np.take(board, LINES).sum(axis=1) / 3).astype(int).sum()))


def positions() -> np.ndarray:
    """All 5,478 boards that can arise in a game, with 1 for a cross and -1 for a nought."""
    boards = [(0,) * 9]
    latest = boards
    for player in [1, -1] * 4 + [1]:
        moves = {
            (*board[:cell], player, *board[cell + 1 :])
            for board in latest
            if not winner(board)
            for cell in range(9)
            if not board[cell]
        }
        latest = sorted(moves)
        boards += latest
    return np.array(boards, np.float32)


def datasets(seed: int) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Training and test boards with equally many of each class, so that guessing scores 1/3.

    No test board is a rotation or reflection of a training board.
    """
    boards, rng = positions(), np.random.default_rng(seed)
    labels = np.array([winner(board) + 1 for board in boards])
    turns = [np.rot90(cells, k).ravel() for cells in (CELLS, CELLS.T) for k in range(4)]
    orbits = (boards[:, turns] @ 3 ** np.arange(9)).min(axis=1)
    held_out = np.isin(orbits, rng.permutation(np.unique(orbits))[::3])

    def balanced(allowed: np.ndarray) -> tf.data.Dataset:
        classes = [rng.permutation(np.flatnonzero(allowed & (labels == k))) for k in range(3)]
        rows = np.ravel(list(zip(*classes, strict=False)))
        return tf.data.Dataset.from_tensor_slices((boards[rows], labels[rows]))

    return balanced(~held_out), balanced(held_out)


def build(group: tg.groups.Group, rounds: int, seed: int) -> keras.Model:
    """Encodes the board and applies a trainable layer, `rounds` times over."""
    cells = sympy.symbols("cell:9")
    encode = cirq.Circuit(cirq.rx(2 * np.pi / 3 * x)(q) for x, q in zip(cells, QUBITS, strict=True))
    gates = [pauli(qubit) for pauli in (cirq.X, cirq.Y) for qubit in QUBITS]
    gates += [cirq.Z(QUBITS[a]) * cirq.Z(QUBITS[b]) for a, b in NEIGHBOURS.edges]
    small = keras.initializers.RandomNormal
    layers = []
    for index in range(rounds):
        weights = small(stddev=0.3, seed=seed + index)
        layers.append(tg.layers.State(encode, cells))
        layers.append(tg.layers.Equivariant(group, 1, generators=gates, initializer=weights))
    layers.append(tg.layers.Invariant(group, units=3, locality=1, seed=seed))
    # Expectations lie between -1 and 1, which is too narrow a range for logits.
    model = keras.Sequential(
        [keras.Input((9,)), tg.layers.Chain(layers), keras.layers.Rescaling(10.0)]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"])
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boards", type=int, default=240, help="training boards")
    parser.add_argument("--steps", type=int, default=400, help="optimiser steps")
    parser.add_argument("--rounds", type=int, default=4, help="encodings of the board")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    train, test = datasets(seed=0)
    tg.testing.assert_invariant(build(SQUARE, options.rounds, 0), SQUARE, positions()[::500])
    print(f"{options.boards} training boards, {len(test)} test boards, {options.seeds} seeds")
    for name, group in {"with symmetry": SQUARE, "without symmetry": NO_SYMMETRY}.items():
        model = functools.partial(build, group, options.rounds)
        curve = tg.diagnostics.learning_curve(
            model, train, test, [options.boards], repeats=options.seeds, steps=options.steps
        )
        accuracy = 1 - curve.test_error
        print(
            f"{name:17} {model(0).count_params():4} weights, "
            f"training accuracy {1 - curve.train_error.mean():.3f}, "
            f"test accuracy {accuracy.mean():.3f} ({accuracy.min():.3f} to {accuracy.max():.3f})"
        )


if __name__ == "__main__":
    main()
