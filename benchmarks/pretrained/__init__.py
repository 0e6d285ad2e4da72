"""Pretrained ONNX models, on Ferrule and on ONNX Runtime."""
