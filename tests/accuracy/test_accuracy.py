"""Held-out scores on real data stay at those recorded in ``scores/``.

After a change that improves them, record them: ``BH_RECORD=1 pytest tests/accuracy``.
"""

import json
import os
import warnings
from pathlib import Path

import pytest
from accuracy_jobs import JOBS, geometric_mean, league_entry, over_peers

import ball_hausdorff as bh

SCORES = Path(__file__).with_name("scores")
#: How far one score, and the geometric mean of a family of them, may move from the record.
ONE, TOGETHER = 0.03, 0.005

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def complaints(found, recorded):
    """Names each move that is too large. A gain counts, since it must be recorded to be kept."""
    ratios = {name: found[name] / recorded[name] for name in recorded.keys() | found.keys()}
    moves = {name: ratio for name, ratio in ratios.items() if not abs(ratio - 1) <= ONE}
    if not abs((together := geometric_mean(ratios.values())) - 1) <= TOGETHER:
        moves["their geometric mean"] = together
    return [
        f"{name} is {ratio:.3f} of its record" + "; record the gain" * (ratio < 1)
        for name, ratio in sorted(moves.items())
    ]


@pytest.mark.parametrize("family", JOBS)
def test_the_scores_keep_their_record(family, real_map, data_file):
    found = {
        f"{name}: {score}": float(f"{value:.5g}")
        for name, job in JOBS[family].items()
        for score, value in job(real_map, data_file).items()
    }
    record = SCORES / f"{family}.json"
    if os.environ.get("BH_RECORD"):
        record.write_text(json.dumps(found, indent=2) + "\n", encoding="utf-8")
    assert not complaints(found, json.loads(record.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("factors", "wanted"),
    [
        ([1.02, 0.98, *[1] * 8], []),
        ([1.04, *[1] * 9], ["0 is 1.040 of its record"]),
        ([1.006] * 10, ["their geometric mean is 1.006 of its record"]),
        ([0.96, *[1] * 9], ["0 is 0.960 of its record; record the gain"]),
    ],
)
def test_a_move_is_noticed(factors, wanted):
    found = {str(number): 2.0 * factor for number, factor in enumerate(factors)}
    assert complaints(found, dict.fromkeys(found, 2.0)) == wanted


def test_the_recorded_scores_lead_the_peers(data_file):
    record = json.loads((SCORES / "flexible.json").read_text(encoding="utf-8"))
    ratios = over_peers(record, data_file)
    assert ratios.pop("best rmse") <= 1.02
    assert ratios.pop("best crps") <= 1.00
    assert max(ratios.values()) <= 0.975


@pytest.mark.parametrize("name", ["ames", "lake", "meuse", "moss_zn", "sic2004_joker"])
def test_a_skewed_set_raises_no_false_alarm(name, real_map, data_file):
    entry = league_entry(data_file, name)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = real_map(f"league/{name}")
        assert bh.fit(
            table, entry["response"], smooth=entry["covariates"], transform="auto"
        ).converged
