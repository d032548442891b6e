"""MIOpen's RNN API from Python, with the same calls on a CPU and on NVIDIA GPUs."""

__version__ = "0.1.0"
