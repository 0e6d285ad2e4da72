"""Times single generated kernels beside the vendor's, on a GPU."""
