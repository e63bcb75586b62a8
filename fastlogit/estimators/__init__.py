"""The scikit-learn interface: parameters, input conversion, fitted attributes, warnings."""
