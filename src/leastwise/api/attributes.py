"""For an attribute of another library's results, an error that says where the same is here."""

from __future__ import annotations

from leastwise.errors import quoted

_CURES = {
    "params coefficients coefs": "Use coef, in the order of terms; model['x'] for one; or tidy().",
    "coef_": "Use coef, which has the intercept first; leastwise.estimators has coef_ itself.",
    "intercept_ intercept": "Use model['Intercept'].",
    "bse se std_errors stderr": "Use std_error.",
    "tvalues tstat tstats zvalues": "Use tidy()['statistic'].",
    "pvalues pvalue p_values p_value": "Use tidy()['p_value'].",
    "conf_int confint": "Use conf_low and conf_high in tidy(level=0.95).",
    "coeftable summary_frame summary2": "Use tidy() for a frame, or summary() for text.",
    "cov_params vcov cov": "Use covariance.",
    "rsquared r2": "Use r_squared.",
    "rsquared_adj adj_r2": "Use adj_r_squared.",
    "rsquared_within": "Use within_r_squared.",
    "nobs": "Use n_obs.",
    "llf loglik logLik": "Use log_likelihood.",
    "fvalue": "Use f_statistic.",
    "scale mse_resid": "Use sigma ** 2, or dispersion.",
    "classes_": "Use classes.",
    "feature_names_in_ exog_names coefnames": "Use terms.",
    "fittedvalues fitted fitted_values": "A model holds no rows: use predict(data).",
    "resid residuals get_influence": "A model holds no rows: use diagnose(data).",
    "get_prediction": "Use predict_interval(data).",
    "get_margeff": "Use effects(data).",
    "t_test f_test wald_test": "Use test('a = b').",
    "get_robustcov_results": "Fit again with cov= or cluster=.",
    "fixef": "Use absorbed_effects().",
    "partial_fit": "Use update(data), which returns a new model.",
    "fit": "It is fitted already: leave out .fit().",
}


def cure_for(name: str) -> str | None:
    return next((cure for names, cure in _CURES.items() if name in names.split()), None)


def no_attribute(owner: object, name: str, cure: str) -> AttributeError:
    fault = f"{quoted(type(owner).__name__)} object has no attribute {quoted(name)}"
    return AttributeError(f"{fault}.\n{cure}")
