"""Status codes, partial dates, codes for "never" and visits, as people keep them in tables."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.util import Surv

from sksurv_ic import IntervalSurv, ParametricSurvival, Turnbull
from sksurv_ic.compare import logrank_test
from sksurv_ic.target.rules import read_target

inf = np.inf
IN_2020 = {"origin": "2020-01-01", "unit": "days"}


def test_a_scalar_stands_for_a_column():
    y = IntervalSurv.from_arrays([3, 4], 9, entry=2, cluster="a", count=np.float64(5))
    assert y.tolist() == [(3, 9, 2, "a", 5), (4, 9, 2, "a", 5)]
    assert IntervalSurv.from_current_status(7, [1, 0]).tolist() == [(0, 7), (7, inf)]
    data = pl.DataFrame({"a": [3], "b": [4]})
    assert IntervalSurv.from_dataframe("a", "b", data, entry=1).tolist() == [(3, 4, 1)]


@pytest.mark.parametrize("event", [[1, 0], [True, False], ["Dead", "alive"], ["event", "censored"]])
def test_from_right_censored(event):
    y = IntervalSurv.from_right_censored([2, 3], event, entry=1)
    assert y.tolist() == [(2, 2, 1), (3, inf, 1)]


@pytest.mark.parametrize(
    ("status", "codes"),
    [
        (["exact", "Right ", "left-censored", "interval"], None),
        ([1, 0, 2, 3], "survival"),
        ([0.0, 1.0, -1.0, 2.0], "brms"),
        (["none", "right", "left", "interval"], "brms"),
        (list("ERLI"), {"E": "exact", "R": "right", "L": "left", "I": "interval"}),
    ],
)
def test_from_status(status, codes):
    y = IntervalSurv.from_status([1, 2, 3, 4], status, [7, None, None, 5], codes=codes)
    assert y.tolist() == [(1, 1), (2, inf), (0, 3), (4, 5)]


@pytest.mark.parametrize(
    ("status", "codes", "message"),
    [
        ([0, 1], None, r"no stated meaning in rows 0, 1 .*codes='survival'"),
        (["none", "left"], None, "no stated meaning in row 0"),
        ([1, 3], "survival", "no time2 in row 1"),
        ([0, 1], "stata", "codes must be"),
    ],
)
def test_a_status_code_is_never_guessed(status, codes, message):
    with pytest.raises(ValueError, match=message):
        IntervalSurv.from_status([1, 2], status, codes=codes)


def test_a_flag_is_not_taken_for_its_opposite():
    table = pd.DataFrame({"censored": [True, False], "time": [1, 2]})
    with pytest.raises(ValueError, match=r"named 'censored'.* opposite"):
        Turnbull().fit(None, table)
    with pytest.raises(ValueError, match="named 'censored'"):
        IntervalSurv.from_right_censored(table["time"], table["censored"])
    for name in ("cens", "uncensored"):
        assert read_target(table.rename(columns={"censored": name})).tolist() == [(1, 1), (2, inf)]


def test_event_and_time_are_not_taken_for_left_and_right():
    event = np.arange(20) % 2
    time = np.arange(20) + 2.5
    for flags in (event, event == 1):
        with pytest.raises(ValueError, match="from_right_censored"):
            IntervalSurv.from_arrays(flags, time)
    assert_array_equal(IntervalSurv.from_arrays(np.where(event, 1, None), time)["left"], event)
    assert_array_equal(IntervalSurv.from_arrays(event, np.where(event, time, 1))["left"], event)


@pytest.mark.parametrize(
    "march",
    [["2020-03"], pd.period_range("2020-03", periods=1, freq="M"), np.array(["2020-03"], "M8[M]")],
)
def test_a_partial_date_widens_the_interval(march):
    assert IntervalSurv.from_arrays(march, march, **IN_2020).tolist() == [(60, 90)]
    assert IntervalSurv.from_right_censored(march, 0, **IN_2020).tolist() == [(60, inf)]
    assert IntervalSurv.from_current_status(march, 1, **IN_2020).tolist() == [(0, 90)]
    late = IntervalSurv.from_arrays(march, "2020", entry="2020-03-11", **IN_2020)
    assert late.tolist() == [(70, 365, 70)]
    for field in ("entry", "origin"):
        with pytest.raises(ValueError, match=f"{field} is a partial date in row 0"):
            IntervalSurv.from_arrays(["2020-05-01"], None, **IN_2020 | {field: march})


@pytest.mark.parametrize(
    "right",
    [
        ["2020-01-03", "9999-12-31"],
        [dt.date(2020, 1, 3), dt.date.max],
        np.array(["2020-01-03", "9999-12-31"], "M8[D]"),
        pl.Series([dt.date(2020, 1, 3), dt.date.max]),
    ],
)
def test_the_year_9999_is_never(right):
    origin = np.array(["2020-01-01"] * 2, "M8[ns]")
    y = IntervalSurv.from_arrays("2020-01-02", right, origin=origin, unit="days")
    assert y.tolist() == [(1, 2), (1, inf)]


def test_dates_across_a_change_of_summer_time():
    text = ["2021-03-27T12:00+01:00", "2021-03-29T12:00+02:00"]
    zoned = [dt.datetime(2021, 3, day, 12, tzinfo=ZoneInfo("Europe/Berlin")) for day in (27, 29)]
    for times in (text, zoned, [dt.datetime.fromisoformat(stamp) for stamp in text]):
        y = IntervalSurv.from_arrays(times, times, origin="2021-03-27T00:00+01:00", unit="hours")
        assert list(y["right"]) == [12, 59]
    with pytest.raises(ValueError, match="time zones, but none in row 1"):
        IntervalSurv.from_arrays([text[0], "2021-04-01"], None, origin=text[0], unit="days")


@pytest.mark.parametrize("code", [99, 9999])
def test_an_all_nines_code_is_refused_until_it_is_explained(code):
    left = [1, 5, 12]
    right = [3, 20, code]
    with pytest.raises(ValueError, match=f"code.* in row 2 .*never={code} .*never=None"):
        IntervalSurv.from_arrays(left, right)
    for unchecked in (
        pd.DataFrame({"left": left, "right": right}),
        Surv.from_arrays([True] * 3, right),
    ):
        with pytest.raises(ValueError, match="looks like a code"):
            Turnbull().fit(None, unchecked)
    assert IntervalSurv.from_arrays(left, right, never=code)["right"][2] == inf
    real = IntervalSurv.from_arrays(left, right, never=None)
    assert Turnbull().fit(None, real).unique_times_[-1] == code


@pytest.mark.parametrize("right", [[3, 20, 5000], [3, 80, 99]])
def test_a_long_tail_is_no_code(right):
    assert list(IntervalSurv.from_arrays(1, right)["right"]) == right


def test_none_and_na_are_labels():
    labels = ["none", "NA", "low"] * 4
    y = IntervalSurv.from_arrays(np.arange(12), np.arange(12) + 2, cluster=labels)
    assert list(y["cluster"]) == labels
    assert set(logrank_test(y[["left", "right"]], labels).groups.index) == set(labels)


def test_round_off_neither_refuses_nor_reorders():
    y = IntervalSurv.from_arrays([0.3, 0.1 + 0.2], [1, 0.3], entry=[0.1 + 0.2, 0.3 - 0.1 - 0.2])
    assert y.tolist() == [(0.3, 1, 0.3), (0.3, 0.3, 0)]
    narrow = IntervalSurv.from_arrays([1 - 1e-12], [1])
    assert narrow["right"] - narrow["left"] == pytest.approx(1e-12, rel=1e-3)


def visit_table(ids):
    """Return shuffled visits of subjects whose hazard ratio is e for each unit of x."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(ids))
    subject = np.repeat(np.arange(len(ids)), 4)
    day = np.tile([0.3, 0.6, 1, 2], len(ids))
    event_time = rng.exponential(size=len(ids)) / np.exp(x)
    ill = event_time[subject] <= day
    table = pd.DataFrame({"id": ids[subject], "day": day, "ill": ill, "x": x[subject]})
    return table.sample(frac=1, random_state=0, ignore_index=True)


NUMBERS = np.arange(400)
every_kind_of_id = pytest.mark.parametrize(
    "ids",
    [
        NUMBERS,
        np.array([f"{number:3d}" for number in NUMBERS], dtype=object),
        pd.Categorical.from_codes(NUMBERS, [f"P{number}" for number in NUMBERS]),
    ],
    ids=["numbers", "padded", "categorical"],
)


@every_kind_of_id
def test_features_line_up_or_are_refused(ids):
    table = visit_table(ids)
    model = ParametricSurvival("ph")
    X, y = IntervalSurv.from_visits("id", "day", "ill", table, features=["x"])
    expected = model.fit(X, y).coef_
    assert abs(expected[0] - 1) < 2 * model.standard_errors_[0]

    # A table from groupby shows its order by its index, also after y has been pickled.
    y = pickle.loads(pickle.dumps(IntervalSurv.from_visits("id", "day", "ill", table)))
    grouped = table.groupby("id", observed=True)[["x"]].first()
    assert_allclose(model.fit(grouped, y).coef_, expected)
    with pytest.raises(ValueError, match="paired wrongly"):
        make_pipeline(StandardScaler(), model).fit(grouped, y)  # its array has no index
    scaled = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    scores = cross_val_score(model, grouped, y, cv=2)
    assert_allclose(cross_val_score(scaled, grouped, y, cv=2), scores)

    # A table from drop_duplicates is in the order of the visits, whatever its index is.
    first = table.drop_duplicates("id")
    for wrong in (first, first.set_index("id"), first.reset_index(drop=True)):
        with pytest.raises(ValueError, match=r"paired wrongly.*features="):
            model.fit(wrong[["x"]], y)
        with pytest.raises(ValueError, match="paired wrongly"):
            cross_val_score(model, wrong[["x"]], y, cv=2, error_score="raise")

    # If the visits are sorted, both orders agree and even a bare array is accepted.
    table = table.sort_values("id")
    y = IntervalSurv.from_visits("id", "day", "ill", table)
    assert_allclose(model.fit(table.drop_duplicates("id")[["x"]].to_numpy(), y).coef_, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_features_are_those_of_the_first_visit(frame):
    table = frame({"id": list("bba"), "day": [2, 1, 1], "ill": [1, 0, 0], "x": [7.0, np.nan, 5.0]})
    X, y, subjects = IntervalSurv.from_visits(
        "id", "day", "ill", table, features="x", return_subjects=True
    )
    assert isinstance(X, frame)
    assert_array_equal(X["x"], [5, np.nan])
    assert y.tolist() == [(1, inf), (1, 2)]
    assert list(subjects) == ["a", "b"]


def test_unknown_results_and_reversals_have_a_way_through():
    results = ["neg", "pos", "unclear", "neg", "pos"]
    visits = {"subject": 1, "time": [1, 2, 3, 4, 5], "event": results}
    with pytest.raises(ValueError, match=r"row 2 \('unclear'\).*unknown="):
        IntervalSurv.from_visits(**visits)
    with pytest.raises(ValueError, match=r"subject 1\. Pass reversal="):
        IntervalSurv.from_visits(**visits, unknown="unclear")
    for reversal, expected in [("first_positive", (1, 2)), ("last_negative", (4, 5))]:
        y = IntervalSurv.from_visits(**visits, unknown=["Unclear"], reversal=reversal)
        assert y.tolist() == [expected]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_from_wide_visits(frame):
    results = frame({"r1": [0, None, 0, None], "r2": [None, 1, 0, None], "r3": [1, 1, None, None]})
    times = frame(
        {"t1": [1.0, None, 1.5, None], "t2": [None, 2.0, 2.5, None], "t3": [3, 4, None, 1]}
    )
    expected = [(1, 3), (0, 2), (2.5, inf), (0, inf)]
    assert IntervalSurv.from_wide_visits(times, results).tolist() == expected
    both = frame({name: part[name] for part in (times, results) for name in part.columns})
    assert IntervalSurv.from_wide_visits(times.columns, results.columns, both).tolist() == expected
    y = IntervalSurv.from_wide_visits([1, 2, 3], results, entry=0.5, cluster=list("aabb"))
    assert y.tolist()[:3] == [(1, 3, 0.5, "a"), (0.5, 2, 0.5, "a"), (2, inf, 0.5, "b")]
    with pytest.raises(ValueError, match="result but no time for subject 0"):
        IntervalSurv.from_wide_visits([[None, 2]], [[0, 1]])


@pytest.mark.parametrize(("time", "advice"), [(-1, "It comes before the origin.* "), (None, "")])
def test_a_bad_visit_is_named_by_its_subject_and_its_row(time, advice):
    with pytest.raises(ValueError, match=rf"subject 7\. {advice}See row 2\."):
        IntervalSurv.from_visits([5, 7, 7], [1, 1, time], 0)


@pytest.mark.parametrize("columns", [([0, 1, 2], None), (None, [5, 3, 1])])
def test_a_life_table_needs_its_times_and_counts(columns):
    with pytest.raises(ValueError, match="needs both time and alive"):
        IntervalSurv.from_life_table(*columns, cluster=[1, 2, 3])
