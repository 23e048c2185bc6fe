"""Files and frames in, files out. It knows nothing of recommenders."""
