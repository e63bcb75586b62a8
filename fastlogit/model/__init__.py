"""From coefficients to predictions, without scikit-learn."""
