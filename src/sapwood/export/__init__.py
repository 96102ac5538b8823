"""Models as ONNX, SQL and Graphviz."""
