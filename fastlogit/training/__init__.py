"""From data and settings to coefficients."""
