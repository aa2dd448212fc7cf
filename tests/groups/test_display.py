from xml.dom import minidom

import cirq
import pytest
from symmetry_cases import GROUPS

from tfq_ginv import groups
from tfq_ginv.groups.bases import Basis

a, b = cirq.LineQubit.range(2)


def cells(value):
    """The text of each cell. Parsing also shows that the markup is well formed."""
    page = minidom.parseString(f"<p>{value._repr_html_()}</p>")
    return [cell.firstChild.data for cell in page.getElementsByTagName("td")]


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_every_group_and_commutant_is_shown_as_a_table(group):
    assert len(cells(group)) == 2 * (len(group.unitaries) + len(group.lie_terms))
    basis = groups.commutant(group)
    assert cells(basis)[:2] == ["0", basis[0].label]


def test_what_the_tables_say():
    assert cells(groups.Dihedral(4))[1::2] == ["(0 1 2 3)", "(0 3)(1 2)"]
    assert "of order 8" in groups.Dihedral(4)._repr_html_()
    assert cells(groups.Cyclic(3).generators[0]) == ["0", "(0 1 2)"]
    assert cells(groups.commutant(groups.Symmetric(2)))[5] == "0.5 X₀ + 0.5 X₁"
    assert cells(groups.lie_closure([cirq.X(a) * cirq.Z(b) - 0.5 * cirq.Y(b)]))[1] == (
        "X₀ Z₁ - 0.5 Y₁"
    )
    assert repr(groups.Generated([[1, 0]], [cirq.Z(a)])) == "Generated(<2 qubits: (0 1); Z₀>)"
    assert repr(groups.SU2(2).on_copies(3)) == "SU2(2).on_copies(3)"


def test_huge_things_are_shown_briefly():
    swap = groups.commutant(groups.Unitary(40), copies=2)
    assert "too many Pauli terms" in cells(swap)[-1]
    complement = groups.orthogonal_complement(groups.SU2(40))
    assert cells(complement)[-1] == "1.209e+24 more"
    assert repr(Basis([a], 10**5000, str)) == "<Basis of 1.000e+5000 operators on 1 qubit>"
    for value in (complement, groups.Symmetric(500), groups.Unitary(100)):
        assert len(value._repr_html_()) < 3000


def test_users_text_is_escaped():
    qubit = cirq.NamedQubit("<i>&")
    group = groups.Generated(lie_generators=[cirq.Z(qubit)])
    named = groups.Element(1, (cirq.X(a),), "<i>&")
    explanation = groups.explain_invariance(cirq.X(qubit), group)
    basis = groups.commutant(group)
    for value in (group, named, explanation, basis, basis[1], groups.lie_closure(group)):
        assert "&lt;i&gt;&amp;" in value._repr_html_()
        assert "<i>" not in value._repr_html_()
