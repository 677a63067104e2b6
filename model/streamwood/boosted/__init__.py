"""Gradient-boosted trees, fitted in many passes over rows that are all at hand.

Trees grow best leaf first from histograms, on rows that are drawn by how ill-fitted they are. Many classes share each
tree, and its splits are chosen on seven random sums of their residuals, so the cost does not grow with the classes
(SketchBoost: Iosipoi and Vakhrushev, 2022). Between fits, each record moves its leaves by a step of a Kalman filter.

Found features are many, say much the same, and each tell little, so bold trees would fit their noise. A fit therefore
starts from an additive model, with one ridge-fitted curve for each feature. It then measures how much the rows have
told: their number, times explained over unexplained error, over the number of features. `care` is 1 when that is
nothing, and a half at 150. More care means a lower learning rate, fewer cut points and more shrinkage, and no rows need
be held out.
"""
