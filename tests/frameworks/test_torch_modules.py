"""Layers as modules in PyTorch's own loops and transformations."""

import cirq
import numpy as np
import pytest
from framework_models import FEATURES, STATES, Q, W, X, encode, layers, pqc

from tfq_ginv.layers.frameworks import FRAMEWORK

if FRAMEWORK != "torch":
    pytest.skip("for KERAS_BACKEND=torch", allow_module_level=True)

import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = torch.nn.Linear(1, 1), torch.nn.Linear(2, 1)
        self.quantum = layers.Chain([encode(), pqc()])

    def forward(self, x):
        return self.after(self.quantum(self.before(x)).mul_(2))


def test_a_users_own_loop(tmp_path):
    net, x = Net(), torch.tensor(FEATURES)
    optimizer = torch.optim.Adam(net.parameters(), 0.05)  # Before the first call.
    start, losses = net.quantum.symbol_values(), []
    for _ in range(100):
        optimizer.zero_grad()
        loss = ((net(x) - x**2) ** 2).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 20
    assert all(value != start[name] for name, value in net.quantum.symbol_values().items())

    torch.save(net.state_dict(), tmp_path / "net.pt")
    other = Net()
    other.load_state_dict(torch.load(tmp_path / "net.pt"))
    assert torch.equal(other(x), net(x))
    assert torch.allclose(torch.compile(net, backend="eager")(x), net(x))


def test_torchs_own_checks_of_complex_derivatives():
    first, last = encode(dtype="float64"), pqc(dtype="float64")
    states = torch.tensor(STATES[:2], dtype=torch.complex128, requires_grad=True)
    x = torch.tensor(FEATURES[:2], dtype=torch.float64, requires_grad=True)

    def normalised(states, x):
        return first([states / states.norm(dim=1, keepdim=True), x])

    for function in normalised, lambda *inputs: last(normalised(*inputs)):
        options = {"fast_mode": True}
        assert torch.autograd.gradcheck(function, (states, x), check_forward_ad=True, **options)
        assert torch.autograd.gradgradcheck(
            function, (states, x), check_fwd_over_rev=True, **options
        )


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
def test_functional_transformations(outer, inner):
    layer = layers.PQC(cirq.Circuit(cirq.rx(W * X)(Q[0])), cirq.Z(Q[0]), [X])
    layer.set_symbol_values({W: 0.7})
    actual, expected = (
        outer(outer(inner(function)))(torch.tensor(FEATURES[:2])).detach()
        for function in (lambda x: layer(x.exp()), lambda x: torch.cos(0.7 * x.exp()))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_tensors_with_any_strides():
    layer, states = pqc(), torch.tensor(STATES)
    for view in states.T.contiguous().T, states.conj(), states[:1].expand(4, 4):
        assert torch.equal(layer(view), layer(view.resolve_conj().contiguous()))


def test_a_trace_is_refused():
    """It would hold the outputs for its example as constants."""
    for record in torch.jit.trace, torch.export.export:
        with pytest.raises(ValueError, match="runs Python code"):
            record(Net(), (torch.tensor(FEATURES),))
