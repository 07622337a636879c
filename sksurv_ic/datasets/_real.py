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


def load_breast_cosmesis() -> tuple[pd.DataFrame, Array]:
    """Months to breast retraction in 95 women treated for early breast cancer.

    From Beadle and others (1984), Cancer 54:2911-2918, as ``bcdeter`` of the R package KMsurv
    (GPL-3.0-or-later). The 94-row copy in R's mable, whose figures papers usually quote, has
    (19, 26] for (18, 26], (48, inf) for the exact time 48, and lacks the exact time 34.

    Returns
    -------
    X : DataFrame of shape (95, 1)
        ``chemo`` (1 if chemotherapy was added to radiotherapy).
    y : structured ndarray of shape (95,)
    """
    data = _read("breast_cosmesis")
    X = pd.DataFrame({"chemo": data["treat"] - 1.0})
    return X, IntervalSurv.from_dataframe("lower", "upper", data)


def load_channing_house() -> tuple[pd.DataFrame, Array]:
    """Age at death, in months, of 462 residents of a retirement home, who entered at various ages.

    From Hyde (1977), Biometrika, 225-230, as ``channing`` of the R package KMsurv
    (GPL-3.0-or-later).

    Returns
    -------
    X : DataFrame of shape (462, 1)
        ``male``.
    y : structured ndarray of shape (462,)
        Exact or right-censored, with ``entry``.
    """
    data = _read("channing_house")
    right = data["age"].where(data["death"] == 1)
    X = pd.DataFrame({"male": 2.0 - data["gender"]})
    return X, IntervalSurv.from_arrays(data["age"], right, entry=data["ageentry"])


def load_h1n1_incubation() -> tuple[pd.DataFrame, Array]:
    """The incubation period of 134 cases in an influenza outbreak at a school, in days.

    From Lessler, Reich, Cummings and the DOHMH Swine Influenza Investigation Team (2009),
    "Outbreak of 2009 pandemic influenza A (H1N1) at a New York City school", as ``nycH1N1`` of
    the R package coarseDataTools (GPL-2.0-or-later).

    Returns
    -------
    X : DataFrame of shape (134, 0)
        There are no covariates.
    y : structured ndarray of shape (134,)
        Doubly censored: the windows of infection and of the onset of symptoms.
    """
    data = _read("h1n1_incubation")
    y = IntervalSurv.from_doubly_censored(data["EL"], data["ER"], data["SL"], data["SR"])
    return data[[]], y
