"""A fitted table model and its file, without scikit-learn, so that predicting starts fast."""
