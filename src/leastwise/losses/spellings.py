"""What R, statsmodels, scikit-learn, fixest and Stata call our losses."""

from __future__ import annotations

import re
from collections.abc import Sequence

from leastwise.errors import UsageError, nearest, option, quoted

# All of their names are written here without separators, as `bare` leaves them.
_SYNONYMS = {
    "squared": "gaussian normal ols wls lm feols linear leastsquares squarederror squaredloss mse",
    "logistic": "binomial logit bernoulli binary logloss crossentropy",
    "poisson": "fepois ppml",
    "negative_binomial": "negbin negbinom negbinomial nb nb2 nbinom2 nbreg glmnb fenegbin",
    "quantile": "quantreg rq qreg pinball",
    "quantile(0.5)": "median lad mae absoluteerror",
    "multinomial": "multinom mnlogit multinomiallogit softmax",
    "ordinal": "polr clm ologit orderedlogit ordinallogit",
    "ordinal_probit": "oprobit orderedprobit",
    "cox": "coxph phreg stcox",
    "conditional_logit": "clogit",
    "zero_inflated_poisson": "zip",
    "zero_inflated_negative_binomial": "zinb zeroinflatednegativebinomialp",
    "hinge": "svm svc",
}
_OURS = {name: ours for ours, theirs in _SYNONYMS.items() for name in theirs.split()}
# Those that could mean several losses, or one and an option, or that we fit in another way.
_CURES = {
    "quasipoisson": f"Use 'poisson' with {option('cov', 'quasi')}.",
    "quasibinomial": f"Use 'logistic' with {option('cov', 'quasi')}.",
    "survival survreg aft": "For Surv(time, event), choose 'cox', 'weibull' or 'lognormal'.",
    "zeroinfl zeroinflated": "Choose 'zero_inflated_poisson' or 'zero_inflated_negative_binomial'.",
    "hurdle": "Choose 'hurdle_poisson' or 'hurdle_negative_binomial'.",
    "ordered orderedmodel": "Choose 'ordinal', for the logit, or 'ordinal_probit'.",
    "rlm robust": f"For outliers, use 'huber'; for robust errors, pass {option('cov', 'hc1')}.",
    "log": "For classes, use 'logistic'; for a log link, 'poisson' or 'gamma'.",
    "ridge l2": f"That is a penalty: pass {option('alpha')}. Least squares is 'squared'.",
    "lasso l1 elasticnet enet": (
        f"That is a penalty: pass {option('alpha')} and {option('l1_ratio')}, which is 1 for the "
        "lasso. Least absolute deviations is 'median'."
    ),
}
# For a family, the loss that has each of its links.
_LINKS = {
    "squared": {"identity": "squared"},
    "logistic": {"logit": "logistic", "probit": "probit", "cloglog": "cloglog"},
    "ordinal": {"logit": "ordinal", "probit": "ordinal_probit"},
    **{name: {"log": name} for name in ("poisson", "gamma", "negative_binomial")},
}
_SPELLING = re.compile(r"\s*([\w. -]*?)\s*(?:\(\s*(?:(\w+)\s*=)?(.*)\)\s*)?", re.DOTALL)
_LINK = re.compile(r"""\s*['"]?(identity|logit|probit|cloglog|cauchit|log|inverse|sqrt)['"]?\s*""")


def read_loss(written: str, known: Sequence[str]) -> tuple[str, str | None, str | None]:
    """One of the `known` names, and the keyword and the value that its brackets hold."""
    match = _SPELLING.fullmatch(written[:200].lower())
    name, keyword, inside = match.groups() if match else (written, None, None)
    name = {bare(one): one for one in known}.get(bare(name)) or synonym(name) or name
    if name == "quantile(0.5)":
        if inside and inside.strip():
            raise UsageError(
                f"{quoted(written)} has no parameter.\nWrite 'quantile(0.9)' for another."
            )
        return "quantile", None, "0.5"
    if name not in known or (name == "auto" and inside is not None):
        cure = cure_for(name) or nearest(name, known)
        raise UsageError(f"there is no loss {quoted(written)}.\n{cure}")
    if inside and keyword in (None, "link") and (linked := _with_link(name, inside)):
        return linked, None, None
    return name, keyword, inside


def bare(name: str) -> str:
    return re.sub(r"[-_. ]", "", name)


def synonym(name: str) -> str | None:
    return _OURS.get(bare(name))


def cure_for(name: str) -> str | None:
    return next((cure for names, cure in _CURES.items() if bare(name) in names.split()), None)


def _with_link(family: str, inside: str) -> str | None:
    """The loss that binomial(link="probit") means; None if the brackets hold no link."""
    if family not in _LINKS or not (link := _LINK.fullmatch(inside)):
        return None
    if link[1] not in (links := _LINKS[family]):
        raise UsageError(
            f"the loss {quoted(family)} has no {link[1]} link.\n"
            f"Write {' or '.join(f'{family}({one})' for one in links)}; or, for a log link with "
            f"errors that assume no variance, 'poisson' with {option('cov', 'hc1')}."
        )
    return links[link[1]]
