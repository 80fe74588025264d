"""What docs/equivalents.md says of R, checked by R itself where that is installed."""

import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
RANDOM = np.random.default_rng(0)
X, Z, NOISE = RANDOM.normal(size=(3, 300))
ROWS = pl.DataFrame(
    {
        "x": X,
        "z": Z,
        "e": Z + NOISE,
        "y": 3 * X + Z + NOISE * (1 + X**2),
        "g": RANDOM.integers(20, size=300),
        "h": RANDOM.choice(list("abc"), 300),
        "t": RANDOM.uniform(1, 2, 300),
        "n": RANDOM.negative_binomial(2, 2 / (2 + np.exp(1 + X / 2))),
        "won": 1 * (RANDOM.logistic(size=300) < X),
    }
)
LINE, SD = "lm(y ~ x + z, d)", ROWS["y"].std(ddof=0)
GLMNET = "as.vector(coef(glmnet::glmnet(cbind(d$x, d$z), {}, thresh = 1e-16)))"


def fit(formula="y ~ x + z", **options):
    return lw.fit(formula, ROWS, **options)


def both(model):
    return np.r_[model.coef, model.std_error]


def summary(call):
    return f"m <- {call}; c(coef(m), sqrt(diag(vcov(m))))"


def glm(formula, family):
    return summary(f"glm({formula}, {family}, d, control = list(epsilon = 1e-14))")


CLAIMS = {
    summary("lm(y ~ x, d, weights = t)"): lambda: both(fit("y ~ x", weights="t")),
    f"AIC({LINE})": lambda: fit().aic,
    f"diag(sandwich::vcovHC({LINE}))": lambda: fit(cov="hc3").std_error ** 2,
    f"diag(sandwich::vcovCL({LINE}, ~g))": lambda: fit(cluster="g").std_error ** 2,
    f"diag(sandwich::NeweyWest({LINE}, 3, prewhite = FALSE, adjust = TRUE))": lambda: (
        fit(cov="newey-west", lags=3).std_error ** 2
    ),
    "coef(lm(y ~ relevel(factor(h), 'b'), d))": lambda: fit("y ~ C(h, base='b')").coef,
    "coef(lm(y ~ poly(x, 3) + splines::bs(z, 5) + splines::ns(t, 5), d))": lambda: (
        fit("y ~ poly(x, 3) + bs(z, 5) + ns(t, 5)").coef
    ),
    f"predict({LINE}, d[1, ], interval = 'prediction')": lambda: (
        fit().predict_interval(ROWS[0]).row(0)
    ),
    f"cooks.distance({LINE})": lambda: fit().diagnose(ROWS)["cooks_distance"],
    f"car::linearHypothesis({LINE}, 'x = z')$F[2]": lambda: fit().test("x = z").statistic,
    "car::Anova(lm(y ~ x * h, d))$F[1:3]": lambda: fit("y ~ x * h").anova()["statistic"],
    f"anova(lm(y ~ x, d), {LINE})$F[2]": lambda: lw.compare([fit("y ~ x"), fit()])["statistic"][1],
    "marginaleffects::avg_slopes(glm(won ~ x, binomial, d))$estimate": lambda: fit(
        "C(won) ~ x"
    ).effects(ROWS)["estimate"],
    "boot::cv.glm(d, glm(y ~ x + z, data = d))$delta[1]": lambda: (
        lw.cross_validate("y ~ x + z", ROWS, folds="loo").scores
    ),
    "coef(leaps::regsubsets(y ~ x + z + e + t, d), 2)": lambda: (
        lw.select("y ~ x + z + e + t", ROWS, method="best", size=2).coef
    ),
    GLMNET.format("d$y, lambda = 0.3"): lambda: fit(alpha=0.3, l1_ratio=1).coef,
    GLMNET.format(f"d$y, lambda = 0.3 * {SD}, alpha = 0"): lambda: fit(alpha=0.3).coef,
    GLMNET.format(f"d$y, lambda = 0.1 + 0.1 * {SD}, alpha = 1 / (1 + {SD})"): lambda: (
        fit(alpha=0.2, l1_ratio=0.5).coef
    ),
    GLMNET.format("d$won, 'binomial', lambda = 0.02, alpha = 0.5"): lambda: (
        fit("C(won) ~ x + z", alpha=0.02, l1_ratio=0.5).coef
    ),
    glm("won ~ x", "binomial"): lambda: both(fit("C(won) ~ x")),
    glm("won ~ x", "binomial('probit')"): lambda: both(fit("won ~ x", loss="probit")),
    glm("won ~ x", "binomial('cloglog')"): lambda: both(fit("won ~ x", loss="cloglog")),
    glm("cbind(n, g + 1) ~ x", "binomial"): lambda: both(fit("cbind(n, g + 1) ~ x")),
    glm("n ~ x + offset(log(t))", "poisson"): lambda: both(
        fit("n ~ x + offset(log(t))", loss="poisson")
    ),
    glm("n ~ x", "quasipoisson"): lambda: both(fit("n ~ x", loss="poisson", cov="quasi")),
    glm("t ~ x", "Gamma('log')"): lambda: both(fit("t ~ x", loss="gamma")),
    glm("n ~ x", "statmod::tweedie(1.5, 0)"): lambda: both(fit("n ~ x", loss="tweedie(1.5)")),
    summary("MASS::glm.nb(n ~ x, d)"): lambda: both(fit("n ~ x", loss="negative_binomial")),
    "coef(glm(n ~ x, MASS::negative.binomial(2), d, control = list(epsilon = 1e-14)))": lambda: (
        fit("n ~ x", loss="negative_binomial(2)").coef
    ),
    "coef(MASS::rlm(y ~ x + z, d, scale.est = 'proposal 2', acc = 1e-12, maxit = 500))": lambda: (
        fit(loss="huber").coef
    ),
    "coef(quantreg::rq(y ~ x + z, 0.9, d))": lambda: fit(loss="quantile(0.9)").coef,
    summary("fixest::feols(y ~ x | g + h, d, cluster = ~g)"): lambda: both(
        fit("y ~ x | g + h", cluster="g")
    ),
    summary("fixest::feols(y ~ x | g^h, d, vcov = 'hetero')"): lambda: both(
        fit("y ~ x | g^h", cov="hc1")
    ),
    "fixest::se(fixest::feols(y ~ 1 | g | e ~ z, d, vcov = 'iid'))": lambda: (
        fit("y ~ 1 | g | e ~ z").std_error
    ),
    summary("fixest::fepois(n ~ x | g, d, cluster = ~g, glm.tol = 1e-11)"): lambda: both(
        fit("n ~ x | g", loss="poisson", cluster="g")
    ),
    "coef(fixest::feols(y ~ i(h, x, ref = 'b'), d))": lambda: fit("y ~ i(h, x, ref='b')").coef,
    "coef(fixest::feols(y ~ x, d, split = ~h, subset = ~z > 0)[[2]])": lambda: (
        fit("y ~ x", by="h", where="z > 0")["b"].coef
    ),
}


def test_r_gives_the_same_figures(tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    show = (
        "tryCatch(cat(sprintf('%.17g', {{{}}})), packageNotFoundError = invisible) -> v; cat('\\n')"
    )
    lines = ["options(warn = -1); d <- read.csv('rows.csv')", *map(show.format, CLAIMS)]
    (tmp_path / "claims.R").write_text("\n".join(lines))
    done = subprocess.run(["Rscript", "claims.R"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = dict(zip(CLAIMS, done.stdout.splitlines(), strict=True))
    wrong = [
        (claim, answer, CLAIMS[claim]())
        for claim, answer in answers.items()
        if answer and not np.allclose(CLAIMS[claim](), np.array(answer.split(), float), 2e-5, 1e-9)
    ]
    assert not wrong
    if absent := [claim for claim, answer in answers.items() if not answer]:
        pytest.skip(f"R lacks the packages for {len(absent)} claims")
