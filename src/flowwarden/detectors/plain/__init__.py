"""The methods' mathematics on plain arrays. Nothing here imports scikit-learn or SciPy.

Rows are finite numbers, (rows, features). float32 rows are scored in float32, others in float64.
"""
