"""What a notebook shows."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from every_model import survey

import ball_hausdorff as bh

NAME = "<b>$x$ & </table>\"'"


def parsed(value):
    return ElementTree.fromstring(value._repr_html_().replace("<br>", "<br/>"))


def test_users_text_stays_text():
    data = survey(24).rename(columns={"value": NAME, "height": NAME + "2"}).rename_axis(NAME)
    data.index = data.index + NAME
    data["soil"] += NAME
    data = data.set_crs(data.crs.to_wkt().replace("WGS 84", "<b>&", 1), allow_override=True)
    options = {"covariates": NAME + "2", "source": "soil", "kernel": bh.Exponential(3e5, 1)}
    for value in (
        bh.balls(data),
        bh.fit(data, NAME, **options),
        bh.cross_validate(data, NAME, folds=2, **options),
    ):
        page = parsed(value)
        assert page.find(".//b") is None
        assert any(NAME in (cell.text or "") for cell in page.iter("th"))


@pytest.mark.parametrize("n", [0, 10, 11, 12, 100_000])
@pytest.mark.parametrize("index", [None, "levels"])
def test_balls_show_their_first_and_last_rows(n, index):
    labels = index and pd.MultiIndex.from_arrays([np.arange(n)] * 2)
    balls = bh.Balls(4_500_000.5 + np.arange(2 * n).reshape(n, 2), 1, index=labels)
    rows = [[cell.text for cell in row] for row in parsed(balls).iterfind(".//tbody/tr")]
    expected = range(n) if n <= 10 else [*range(5), "...", *range(n - 5, n)]
    assert [row[0] for row in rows] == list(map(str, expected))
    assert not n or rows[0][-4:] == ["4500000.5", "4500001.5", "1", "True"]
