"""What R, statsmodels, fixest, linearmodels and Stata call our covariances."""

from __future__ import annotations

import re
from collections.abc import Mapping

from leastwise.errors import UsageError, choices, option, quoted
from leastwise.inference.sandwich import SANDWICHES

# All of their names are written here without separators, as `_bare` leaves them.
_CLASSICAL = "iid nonrobust const classic standard unadjusted homoskedastic homoscedastic ols"
_CLUSTERED = "cluster clustered twoway crv1 cr1"
_OVER_A_PANEL = "driscollkraay dk hacgroupsum nwgroupsum"
_SYNONYMS = {
    "classical": _CLASSICAL,
    "hc0": "hc sandwich",
    "hc1": f"robust hetero heteroskedastic heteroscedastic stata {_CLUSTERED}",
    "jackknife": "jk cr3 crv3",
    "newey-west": f"neweywest newey nw hac {_OVER_A_PANEL}",
}
_OURS = {name: ours for ours, theirs in _SYNONYMS.items() for name in theirs.split()}


def cov_named(written: object) -> str:
    """Our name for a covariance, if it is one."""
    bare = _bare(written)
    return _OURS.get(bare, bare if bare in SANDWICHES else str(written).lower())


def is_over_a_panel(written: object) -> bool:
    return _bare(written) in _OVER_A_PANEL.split()


def check_cov(written: object, has_clusters: bool) -> None:
    """Some of their names say whether there are clusters, and must agree with `cluster`."""
    bare = _bare(written)
    if bare in _CLUSTERED.split() and not has_clusters:
        raise UsageError(
            f"cov {quoted(written)} needs clusters.\nName their column with {option('cluster')}."
        )
    if bare in _CLASSICAL.split() and has_clusters:
        raise UsageError(
            f"cov {quoted(written)} takes the rows as independent, and cluster does not.\n"
            "Leave out one of the two."
        )
    if cov_named(written) not in (known := ["auto", *SANDWICHES]):
        cure = _cure(written) or (
            f"Choose from {choices(known)}; for rows whose errors go together, pass "
            f"{option('cluster')}."
        )
        raise UsageError(f"there is no cov {quoted(written)}.\n{cure}")


def _cure(written: object) -> str | None:
    if _bare(written) == "white":
        return "White's own errors are 'hc0', and those that fixest calls so are 'hc1'."
    if isinstance(written, Mapping) and len(written) == 1:  # pyfixest's {"CRV1": "firm"}
        [(kind, ways)] = written.items()
    elif isinstance(written, str) and written.lstrip().startswith("~"):  # fixest's ~firm + year
        kind, ways = "cluster", written.replace("~", "")
    else:
        return None
    names = [name.strip() for name in str(ways).split("+")]
    cure = f"Pass cluster=[{', '.join(map(quoted, names))}]"
    if cov_named(kind) == "jackknife":
        return f"{cure} and cov='jackknife'."
    return f"{cure}, and leave cov out." if _bare(kind) in _CLUSTERED.split() else None


def _bare(written: object) -> str:
    return re.sub(r"[-–_ ]", "", str(written).lower())
