"""Trains a random forest. The arguments are the numbers of samples and of trees."""

import sys

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

samples, trees = map(int, sys.argv[1:])
features, labels = make_classification(samples, 40, n_informative=15, flip_y=0.05, random_state=1)
forest = RandomForestClassifier(trees, random_state=1).fit(features, labels)
print(forest.feature_importances_)
