from collections import Counter

import pytest

from penchant.console import charts


def test_a_short_scale_has_a_bar_for_each_step_and_each_value():
    bars = charts.histogram(Counter({4.0: 3, 2.5: 1}), 1, 4)
    assert bars == [("1", 0), ("1.5", 0), ("2", 0), ("2.5", 0.25), ("3", 0), ("3.5", 0), ("4", 0.75)]


def test_many_values_share_a_few_bars_and_none_is_lost():
    bars = charts.histogram(Counter(step / 100 for step in range(-1000, 1001)), -10, 10)
    assert [int(value) for value, _ in bars] == list(range(-10, 11, 2))
    assert sum(share for _, share in bars) == pytest.approx(1)


@pytest.mark.parametrize("points", [[(1, 0.0)], [(3, 0.9)], [(1, 0.9), (2, 0.9)], [(5, 1e9), (900, 1e-9)]])
def test_points_and_ticks_lie_inside_the_plot(points):
    plot = charts.plot({"fm": points})
    xs, ys = zip(*points, strict=True)
    for axis, ticks, values in (plot.x, plot.x_ticks, xs), (plot.y, plot.y_ticks, ys):
        assert 1 <= len(ticks) <= charts.MOST_TICKS + 1
        assert all(0 <= axis.at(value) <= 100 for value in (*ticks, *values))
