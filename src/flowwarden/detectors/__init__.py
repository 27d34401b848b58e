"""The methods, as scikit-learn estimators. They know nothing of networks or files."""
