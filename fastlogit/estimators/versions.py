"""Which of scikit-learn's conventions to follow, where its releases differ."""

import re

import sklearn

FOLLOWS_1_10 = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2])) >= (1, 10)
