"""scikit-learn's contract: checks and fitted attributes. The mathematics is in the layers below."""
