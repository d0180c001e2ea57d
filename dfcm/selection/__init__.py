"""The decisions, with one rule for each: outliers, the better solution, m and the count."""
