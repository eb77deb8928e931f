"""Files: LIBSVM's data, range and model texts, widemargin's own model files, and ONNX."""
