"""Causes by name, and the causes and deaths of tables with several rows for each subject."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksurv_ic import CompetingRisksSurvival, IntervalSurv, SampledCohortSurvival
from sksurv_ic.datasets import load_mgus
from sksurv_ic.exceptions import FollowUpWarning
from sksurv_ic.model_selection import StratifiedSurvivalKFold
from sksurv_ic.plotting import CoefficientDisplay, CumulativeIncidenceDisplay
from sksurv_ic.target.causes import cause_codes, causes_of, code_of_cause
from sksurv_ic.target.rules import read_target

INF = np.inf
ORDER = ["alive", "relapse", "death"]


def with_causes(cause):
    """Return a y of two events and a censored row."""
    return IntervalSurv.from_arrays([1, 2, 3], [2, 2, None], cause=cause)


def checked(y):
    return read_target(y, ["cause"])


@pytest.mark.parametrize(
    "cause",
    [
        ["relapse", "death", None],
        [" relapse", "death ", np.nan],
        ["relapse", "death", 0],
        ["relapse", "death", "NA"],
        np.array(["relapse", "death", "lost"]),
        pd.Series(["relapse", "death", pd.NA], dtype="string"),
        pd.Categorical(["relapse", "death", ""]),
    ],
)
def test_names_are_read_as_people_type_them(cause):
    assert with_causes(cause)["cause"].tolist() == ["relapse", "death", ""]


@pytest.mark.parametrize("cause", [["2", "1.0", ""], [2, 1, "censored"], pd.Categorical([2, 1, 0])])
def test_numbers_stay_numbers(cause):
    assert_array_equal(with_causes(cause), with_causes([2, 1, 0]), strict=True)


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        (["death", "Death", None], "but also"),
        (["death", "", None], "cause is missing in row 1"),
        (["death", "Censored", None], "says that there was none in row 1"),
        (["death", "relapse", "death"], "has the cause of an event in row 2"),
        (["death", 2, None], "without a letter in row 1"),
        (["1,0", "2,0", None], "no number in rows 0, 1"),
    ],
)
def test_doubtful_causes_are_refused(cause, message):
    with pytest.raises(ValueError, match=message):
        with_causes(cause)


@pytest.mark.parametrize("unknown", ["Unknown", "unknown cause", -1])
def test_an_unknown_cause_is_no_cause(unknown):
    y = checked(with_causes(["death", unknown, None]))
    assert causes_of(y).tolist() == ["death"]
    assert cause_codes(y, ["relapse", "death"]).tolist() == [2, -1, 0]


def test_a_category_keeps_its_order_when_saved_sliced_and_joined():
    y = with_causes(pd.Categorical(["death", "relapse", "alive"], ORDER))
    file = io.BytesIO()
    np.save(file, y, allow_pickle=False)
    file.seek(0)
    y = np.load(file)
    assert causes_of(checked(np.concatenate([y[:1], y[1:]]))).tolist() == ["relapse", "death"]
    assert cause_codes(checked(y[[0, 2]]), causes_of(y)).tolist() == [2, 0]
    assert cause_codes(checked(y[2:]), causes_of(y)).tolist() == [0]


def test_targets_that_were_built_apart_can_be_joined():
    parts = [with_causes(["relapse"] * 2 + [""]), with_causes(["death"] * 2 + [""])]
    y = checked(np.concatenate(parts))
    assert cause_codes(y, causes_of(y)).tolist() == [2, 2, 0, 1, 1, 0]


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.permutations(ORDER), st.lists(st.sampled_from(ORDER), min_size=1, max_size=6))
def test_no_order_of_levels_changes_a_rows_code(levels, labels):
    status = pd.Categorical(labels, levels)
    y = IntervalSurv.from_competing_risks(status, 1.0, censored="alive")
    assert cause_codes(checked(y), ORDER[1:]).tolist() == [ORDER.index(label) for label in labels]


def test_a_wrong_cause_is_told_the_right_ones():
    assert code_of_cause("Death ", ORDER[1:]) == code_of_cause("3", [1, 3]) == 2
    with pytest.raises(ValueError, match=r"one of \['relapse', 'death'\]; got 1"):
        code_of_cause(1, ORDER[1:])


@pytest.mark.parametrize(
    ("status", "censored", "message"),
    [
        (["lost", "death"], None, "Say which of them"),
        (["lost", "death"], "lots", "censored lists 'lots'"),
        (["lost", "alive"], "lost", "says that there was none in row 1"),
        (["lost", None], "lost", "cause is missing in row 1"),
        (["lost", "unknown"], "lost", "can mean two things, in row 1"),
    ],
)
def test_a_status_column_never_guesses_who_is_censored(status, censored, message):
    with pytest.raises(ValueError, match=message):
        IntervalSurv.from_competing_risks(status, [1, 2], censored=censored)


def test_several_labels_may_be_censored():
    status = ["Lost.", None, "death", "unknown cause"]
    y = IntervalSurv.from_competing_risks(status, 2, censored=["lost", ""])
    assert y[["right", "cause"]].tolist() == [(INF, ""), (INF, ""), (2, "death"), (2, "unknown")]


def test_every_way_to_give_episodes_their_causes_agrees():
    rows = pd.DataFrame({"id": list("aabbc"), "start": [0, 1, 0, 2, 0], "stop": [1, 3, 2, 4, 5]})
    rows["status"] = ["well", "relapse", "well", "death", "well"]
    names = ("id", "start", "stop")
    targets = [
        IntervalSurv.from_start_stop(*names, "status", rows, censored="well"),
        IntervalSurv.from_start_stop(*names, rows.status != "well", rows, cause="status"),
        IntervalSurv.from_episodes(
            "id", "start", [3, 3, 4, 4, 5], [3, 3, 4, 4, None], rows, cause="status"
        ),
    ]
    for y in targets:
        assert y["cause"].tolist() == ["relapse", "relapse", "death", "death", ""]
        assert y["right"].tolist() == [3, 3, 4, 4, INF]
    numbered = IntervalSurv.from_start_stop(*names, [0, 1, 0, 2, 0], rows)
    assert numbered["cause"].tolist() == [1, 1, 2, 2, 0]
    recoded = IntervalSurv.from_start_stop(*names, [9, 1, 9, 2, 9], rows, censored=9)
    assert_array_equal(recoded, numbered)
    with pytest.raises(ValueError, match="cause differs between the rows for subject 'b'"):
        IntervalSurv.from_start_stop(*names, [0, 1, 0, 1, 0], rows, cause=[0, 1, 1, 2, 0])


VISITS = pd.DataFrame(
    [
        ("a", 1, 0, "well"),
        ("a", 2, 1, "relapse"),
        ("a", 5, 1, "death"),  # after the first event
        ("b", 1, 0, "well"),
        ("b", 3, 1, "death"),
        ("c", 2, 0, "well"),
        ("d", 1, 0, "well"),
        ("d", 4, 1, "death"),
        ("d", 4, 1, "relapse"),  # found on the day of death
        ("e", 2, 0, "well"),
        ("e", 2, 1, "death"),  # on the day of a negative scan
    ],
    columns=["id", "time", "event", "status"],
)


def test_visits_give_the_first_cause_and_date_a_death_exactly():
    y = IntervalSurv.from_visits("id", "time", "event", VISITS, cause="status", exact="death")
    expected = [(1, 2, "relapse"), (3, 3, "death"), (2, INF, ""), (1, 4, "relapse")]
    assert y.tolist() == [*expected, (2, 2, "death")]
    y = IntervalSurv.from_visits("id", "time", "event", VISITS[:6], cause="status")
    assert y[1].tolist() == (1, 3, "death")
    with pytest.raises(ValueError, match="cause differs between the rows for subject 'd'"):
        IntervalSurv.from_visits("id", "time", "event", VISITS[:9], cause="status")
    with pytest.raises(ValueError, match=r"exact must be one of \['relapse', 'death'\]"):
        IntervalSurv.from_visits("id", "time", "event", VISITS, cause="status", exact="dead")


def test_a_partial_date_may_not_hide_which_event_came_first():
    dates = ["2020-03", "2020-03-15"]
    with pytest.raises(ValueError, match="which of two events came first"):
        IntervalSurv.from_visits(
            "a", dates, 1, cause=ORDER[1:], exact="death", origin="2020-01-01", unit="days"
        )


def scans(death, **keywords):
    """Return the y of three subjects, whose last visits are positive, unclear and missed."""
    results = [0, 1, 0, "?", 0, None]
    return IntervalSurv.from_visits(
        list("aabbcc"), [2, 4] * 3, results, unknown="?", death=death, **keywords
    )


def test_the_living_are_followed_to_their_last_news():
    death = [None, 4, None, None, None, None]
    assert scans(death).tolist() == [(2, 4, 4, True), (2, INF, 4, False), (2, INF, 2, False)]
    assert scans(death, last_alive=[9, 9, 3, 3, 6, 7])["time"].tolist() == [4, 4, 7]
    assert scans([9999] * 4 + [3, 3], never=9999)["dead"].tolist() == [False, False, True]


def test_deaths_long_after_the_visits_ask_for_the_last_news():
    death = [9, 9, None, None, None, None]
    with pytest.warns(FollowUpWarning, match="Subject 'a'"):
        scans(death)
    assert scans(death, last_alive=10)["time"].tolist() == [9, 10, 10]


@pytest.mark.parametrize(
    ("death", "keywords", "message"),
    [
        ([3, 3] + [None] * 4, {}, "after the death for subject 'a'.*row 1"),
        ([4, 5] + [None] * 4, {}, "death changes between visits for subject 'a'"),
        ([5] * 6, {"cause": 1}, "either death= or cause="),
        ([5] * 6, {"sensitivity": 0.9}, "cannot be combined with death"),
        (None, {"last_alive": 5}, "needs death="),
    ],
)
def test_impossible_deaths_are_refused(death, keywords, message):
    with pytest.raises(ValueError, match=message):
        scans(death, **keywords)


def test_a_wide_table_takes_dates_of_death():
    table = pd.DataFrame({"first": [0, 0], "second": [1, 0], "died": ["2020-03-11", ""]})
    y = IntervalSurv.from_wide_visits(
        ["2020-01-11", "2020-03"],
        ["first", "second"],
        table,
        death="died",
        last_alive="2020-04-10",
        origin="2020-01-01",
        unit="days",
    )
    assert y.tolist() == [(10, 70, 70, True), (60, INF, 100, False)]


@pytest.fixture(scope="module")
def mgus():
    X, y = load_mgus()
    names = pd.Categorical.from_codes(y["cause"], ["alive", "PCM", "death"])
    names = names.reorder_categories(["alive", "death", "PCM"])
    named = IntervalSurv.from_competing_risks(names, y["left"], censored="alive")
    return X[["age"]][:300], y[:300], named[:300]


@pytest.mark.parametrize("model", [CompetingRisksSurvival("weibull"), SampledCohortSurvival()])
def test_names_change_only_the_labels_of_a_fit(model, mgus):
    X, numbered, named = mgus
    expected_coef = model.fit(X, numbered).coef_[::-1]
    is_death = numbered["cause"] == 2
    expected_score = model.score(X[is_death], numbered[is_death])

    model.fit(X, named)
    assert_allclose(model.coef_, expected_coef, rtol=1e-5)
    assert_allclose(model.score(X[is_death], named[is_death]), expected_score, rtol=1e-5)
    assert model.summary().index.get_level_values("cause").tolist() == ["death", "PCM"]
    with pytest.raises(ValueError, match="but the model has 'death', 'PCM'"):
        model.score(X, numbered)


def test_plots_show_the_names(mgus):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, _, named = mgus
    model = CompetingRisksSurvival("weibull").fit(X, named)
    curves, coefficients = figure.subplots(2)
    CumulativeIncidenceDisplay.from_estimator(model, X[:1], level=None, ax=curves)
    assert [line.get_label() for line in curves.lines] == ["Death", "PCM"]
    CoefficientDisplay.from_estimator(model, ax=coefficients)
    assert [text.get_text() for text in coefficients.get_yticklabels()] == [
        "death: age",
        "PCM: age",
    ]


def test_folds_balance_named_causes(mgus):
    X, _, named = mgus
    folds = StratifiedSurvivalKFold(3).split(X, named)
    assert np.ptp([np.sum(named["cause"][test] == "PCM") for _, test in folds]) <= 1
