"""The three wm-svm commands: LIBSVM's flags, files and result lines, without scikit-learn."""
