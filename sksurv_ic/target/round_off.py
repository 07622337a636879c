"""Make times equal that differ by round-off alone, since step curves depend on their order."""

import numpy as np

from .._typing import Array

# Below this relative width, density times width beats a difference of probabilities.
NARROW = 1e-7

# A difference of two calendar years, such as 2020.31 - 2020.3, keeps about this many digits.
ROUND_OFF = 1e-10
# A row's two ends this close are one time. Further apart they are a narrow interval.
_ONE_TIME = 1e-13
# A time is round-off of 0 if it is under the first share of a typical one, with no other time
# under the second. Otherwise the times really run down that far.
_NEAR_ZERO = 1e-13, 1e-9


def merge_round_off(times: dict[str, Array]) -> dict[str, Array]:
    """The same columns, with each run of nearly equal times moved to its smallest."""
    pooled = np.concatenate(list(times.values()))
    pooled = np.sort(np.abs(pooled[np.isfinite(pooled) & (pooled != 0)]))
    if not pooled.size:
        return times
    merged, gaps = dict(times), np.diff(pooled)
    apart = gaps > ROUND_OFF * pooled[1:]
    if gaps[~apart].any():
        smallest = pooled[np.append(True, apart)]
        for name, column in times.items():
            run = np.searchsorted(smallest, column, side="right") - 1
            merged[name] = np.where((column > 0) & np.isfinite(column), smallest[run], column)
        with np.errstate(invalid="ignore"):
            width = times["right"] - times["left"]
        narrow = (merged["left"] == merged["right"]) & (width > _ONE_TIME * times["right"])
        merged["left"] = merged["left"] - np.where(narrow, width, 0.0)
    limits = pooled[len(pooled) // 2] * np.array(_NEAR_ZERO)
    n_tiny, n_small = np.searchsorted(pooled, limits)
    if 0 < n_tiny == n_small:
        # A positive time of an event is a measurement, however early.
        measured = (merged["left"] == merged["right"]) & (merged["right"] > 0)
        for name, column in merged.items():
            kept = measured if name in ("left", "right") else False
            merged[name] = np.where((np.abs(column) < limits[0]) & ~np.array(kept), 0.0, column)
    return merged


def snap(times: Array, known: Array, tolerance: float = ROUND_OFF) -> Array:
    """The times, with each that is round-off of a sorted `known` one replaced by that."""
    place = np.searchsorted(known, times * (1 - tolerance))
    nearest = known[np.minimum(place, len(known) - 1)]
    return np.where(np.abs(times - nearest) <= tolerance * nearest, nearest, times)
