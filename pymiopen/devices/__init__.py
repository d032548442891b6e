"""Devices: their memory, streams and timers, and the arrays that live on them."""
