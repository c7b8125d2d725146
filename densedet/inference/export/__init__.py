"""A detector as an ONNX graph: the network alone, in int8, or with all that goes around it."""
