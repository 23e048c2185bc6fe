import pytest

from recsys.fairness.frontier import Point, over_seeds


def test_points_are_averaged_by_setting():
    points = [
        Point("m", "a", {"x": 1, "y": None}),
        Point("m", "b", {"x": 9, "y": 1}),
        Point("m", "a", {"x": 3, "y": 2}),
    ]
    first, second = over_seeds(points)
    assert (first.figures, first.spread["x"]) == ({"x": 2, "y": None}, pytest.approx(2**0.5))
    assert (second.figures, second.spread) == ({"x": 9, "y": 1}, None)


def test_the_ranking_frontier_shows_each_step_and_the_offset(faircda, trained_copy, market):
    arguments = (
        "frontier",
        "--home",
        trained_copy,
        "--interactions",
        market[0],
        "--items",
        market[1],
        "--seeds",
        1,
    )
    printed = faircda(*arguments, "--methods", "fair-cda", "--methods", "erm")
    parity = {
        " ".join(words[words[0].isdigit() : -5]): words[-2]
        for words in map(str.split, printed.splitlines())
        if len(words) > 5
    }
    assert float(parity["baseline"]) + 0.1 < float(parity["heads, floors, calibration"])
    assert float(parity["baseline"]) + 0.1 < float(parity["group offset, 2 times the mean lean"])
    assert {"heads", "heads, floors", "erm, strength 0"} < set(parity)
    assert "group offset" in (trained_copy / "frontier.html").read_text(encoding="utf-8")
    assert "ranking has only ids" in faircda(*arguments, "--methods", "fair-mixup", code=2)
