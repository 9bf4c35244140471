"""The prior of the features' variances: limma's squeezeVar and its estimators."""
