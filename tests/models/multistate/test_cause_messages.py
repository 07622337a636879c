"""What errors and summaries tell a user whose causes have names."""

import numpy as np
import pytest

from sksurv_ic import CompetingRisksSurvival, FineGraySurvival, IntervalSurv
from sksurv_ic.compare import gray_test
from sksurv_ic.datasets import make_competing_visits

X, NUMBERED = make_competing_visits(80, random_state=0)
NAMES = np.array(["", "relapse", "death"])[NUMBERED["cause"]]
Y = IntervalSurv.from_arrays(NUMBERED["left"], NUMBERED["right"], cause=NAMES)


def test_the_default_cause_asks_for_a_name():
    with pytest.raises(ValueError, match="pass cause= with a name"):
        gray_test(Y, X["arm"])
    with pytest.raises(ValueError, match="pass cause= with a name"):
        FineGraySurvival().fit(X, Y)


def test_the_npmle_says_which_columns_it_takes():
    with pytest.raises(ValueError, match="only the columns that strata= names"):
        CompetingRisksSurvival("step", strata="arm").fit(X, Y)


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_a_summary_says_whether_the_fit_is_penalised(alpha):
    summary = CompetingRisksSurvival("weibull", alpha=alpha).fit(X, Y).summary()
    assert ("A penalty shrinks" in repr(summary)) == (alpha > 0)
