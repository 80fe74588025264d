import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from oracles import SHARED, needs_shared

import leastwise as lw

pytestmark = needs_shared


def test_direct_gd_and_sgd_agree_on_california():
    path = SHARED / "california_housing.csv"
    frame = pd.read_csv(path)
    peer = sm.OLS(frame.pop("MedHouseVal"), sm.add_constant(frame)).fit()
    direct, gd, sgd = (
        lw.fit("MedHouseVal ~ .", path, solver=name) for name in ("direct", "gd", "sgd")
    )
    np.testing.assert_allclose(direct.coef, peer.params, rtol=1e-9)
    np.testing.assert_allclose(gd.coef, peer.params, rtol=1e-4)
    assert (np.diff(gd.history.loss) <= 0).all()
    assert sgd.score(path)["mse"] < 1.001 * peer.ssr / peer.nobs
    assert gd.converged and sgd.converged


@pytest.mark.filterwarnings("ignore:overflow", "ignore:divide")
def test_newton_and_gd_agree_with_statsmodels_on_unscaled_mail():
    path = SHARED / "spambase.csv"
    frame = pd.read_csv(path)
    peer = sm.Logit(frame.pop("type") == "spam", sm.add_constant(frame)).fit(disp=0, maxiter=100)
    newton, gd = lw.fit("type ~ .", path), lw.fit("type ~ .", path, solver="gd")
    np.testing.assert_allclose([newton.coef, newton.std_error], [peer.params, peer.bse], rtol=1e-6)
    np.testing.assert_allclose(gd.predict_proba(path)[:, 1], peer.predict(), atol=1e-3)


def test_the_spam_filter():
    path, options = SHARED / "sms_spam.tsv", {"alpha": 1e-4, "standardize": False}
    assert lw.fit("label ~ words(text)", path, **options).n_obs == 5574
    distinct = pl.read_csv(path, separator="\t", quote_char=None).unique(
        "text", maintain_order=True
    )
    model = lw.fit("label ~ words(text)", distinct[::2], **options)
    assert model.score(distinct[1::2])["error"] < 0.03


def test_table_3_2_of_the_elements_of_statistical_learning():
    model = lw.fit("lpsa ~ .", SHARED / "prostate_std_train.csv")
    coef = [2.46, 0.68, 0.26, -0.14, 0.21, 0.31, -0.29, -0.02, 0.27]
    errors = [0.09, 0.13, 0.10, 0.10, 0.10, 0.12, 0.15, 0.15, 0.15]
    np.testing.assert_allclose([model.coef, model.std_error], [coef, errors], atol=0.005)
    assert round(model.score(SHARED / "prostate_std_test.csv")["mse"], 3) == 0.521
