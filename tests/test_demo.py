import tfq_ginv as tg
from tfq_ginv import demo


def test_the_demo_learns_connectivity(tmp_path, capsys):
    assert demo.main(["--output", str(tmp_path)]) >= 0.97
    assert "majority class" in capsys.readouterr().out
    assert (tmp_path / "connectivity.png").stat().st_size > 0
    assert tg.load_model(tmp_path / "connectivity.keras").output_shape == (None, 1)
