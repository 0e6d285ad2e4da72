"""Unedited Hugging Face and timm models, under `torch.compile`."""
