"""Trained networks in the formats that other programs run: NIR and ONNX."""
