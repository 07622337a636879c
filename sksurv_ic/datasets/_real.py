"""The data sets that ship with the package. Sources and licences are in data/README.md."""

from importlib.resources import files

import pandas as pd

from .._typing import Array
from ..target import IntervalSurv


def _read(name: str) -> pd.DataFrame:
    with (files(__package__) / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def load_hiv_denmark() -> tuple[pd.DataFrame, Array]:
    """Days to HIV seroconversion of 297 Danish men, tested on up to six dates in 1981 to 1989.

    From Melbye, Biggar, Ebbesen, Sarngadharan, Weiss, Gallo and Blattner (1984),
    "Seroepidemiology of HTLV-III antibody in Danish homosexual men: prevalence, transmission and
    disease outcome", as ``hivDK`` of the R package Epi (GPL-2.0-or-later).

    Returns
    -------
    X : DataFrame of shape (297, 3)
        ``us`` (1 if he had visited the USA), ``age`` (years, in 1980) and ``pyr`` (sexual
        partners a year).
    y : structured ndarray of shape (297,)
        Days from 31 December 1980 to the last negative and the first positive test.
    """
    data = _read("hiv_denmark")
    X = data.assign(age=30 - data["bth"])[["us", "age", "pyr"]].astype(float)
    return X, IntervalSurv.from_dataframe("well", "ill", data, origin="entry", unit="days")
