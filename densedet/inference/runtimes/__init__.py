"""What runs a network: ONNX Runtime or torch, on a CPU or a GPU."""
