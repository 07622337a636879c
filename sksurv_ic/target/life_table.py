"""Turn repeated counts of the living into rows with a frequency."""

import numpy as np
import pandas as pd

from ..exceptions import refuse_rows


def count_outcomes(counts: pd.DataFrame) -> pd.DataFrame:
    """From the columns time, alive, removed, cluster and weight. The index is the table's row."""
    size = len(counts)

    def refuse(bad: pd.Series, cause: str, advice: str = "") -> None:
        refuse_rows(bad.reindex(range(size), fill_value=False).to_numpy(), cause, advice)

    uncounted = counts["alive"].isna() & (counts["removed"] > 0)
    refuse(uncounted, "Subjects were removed without a count")
    counts = counts.dropna(subset="alive").sort_values(["cluster", "time"], kind="stable")
    refuse(~np.isfinite(counts["time"]) | (counts["time"] < 0), "time is missing or negative")
    twice = counts.duplicated(["cluster", "time"])
    refuse(twice, "A unit is counted twice at one time", "Pass cluster= to tell units apart.")
    stays = counts["alive"] - counts["removed"]
    impossible = ~np.isfinite(stays) | (stays < 0) | (counts["removed"] < 0)
    refuse(impossible, "A count is negative, or more were removed than alive")
    units = counts.assign(stays=stays).groupby("cluster")
    refuse(units["weight"].diff().abs() > 0, "weight changes within a unit")
    deaths = units["stays"].shift() - counts["alive"]
    refuse(deaths < 0, "More are alive than after the count before")
    is_last = units["time"].shift(-1).isna()
    counts = counts.assign(entry=units["time"].transform("min"))
    died = counts.assign(left=units["time"].shift(), right=counts["time"], count=deaths)
    n_censored = counts["removed"] + stays * is_last
    censored = counts.assign(left=counts["time"], right=np.inf, count=n_censored)
    outcomes = pd.concat([died, censored]).sort_values(["cluster", "time"], kind="stable")
    return outcomes[outcomes["count"] > 0]
