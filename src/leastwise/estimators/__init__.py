"""`fit_arrays`, `fit` and `learn` as scikit-learn estimators."""

try:
    from leastwise.estimators.learning import LearningClassifier, LearningRegressor
    from leastwise.estimators.linear import Classifier, Regressor
except ImportError as fault:
    raise ImportError(
        "leastwise.estimators needs scikit-learn 1.8 or later.\n"
        "Install it with: pip install 'leastwise[sklearn]'"
    ) from fault

__all__ = ["Classifier", "LearningClassifier", "LearningRegressor", "Regressor"]
