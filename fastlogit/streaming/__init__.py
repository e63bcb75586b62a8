"""One pass over any amount of data, in constant memory and without scikit-learn."""
