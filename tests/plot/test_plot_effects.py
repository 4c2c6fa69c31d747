import numpy as np
import pytest
from fields import table
from numpy.testing import assert_allclose

import ball_hausdorff as bh


def test_each_panel_draws_its_table(rng):
    names = {"$a": rng.random(90), "crew": np.array(["$x", "y$", "z"])[np.arange(90) % 3]}
    data = table(rng.random((90, 2)), y=np.sin(6 * names["$a"]) + rng.normal(0, 0.3, 90), **names)
    model = bh.fit(data, "y", smooth="$a", groups="crew")
    curve, levels = bh.plot.effects(model)
    curve.figure.canvas.draw()
    assert_allclose(curve.lines[0].get_xydata(), model.effect("$a")["mean"].reset_index())
    order = np.argsort(levels.lines[0].get_xdata())
    assert_allclose(
        levels.lines[0].get_ydata()[order].astype(float), np.sort(model.effect("crew")["mean"])
    )
    assert bh.plot.effects(model, "crew", ax=levels) == [levels]
    with pytest.raises(ValueError, match="one Axes for each"):
        bh.plot.effects(model, ax=levels)
    with pytest.raises(ValueError, match="no effects"):
        bh.plot.effects(bh.fit(data, "y"))
