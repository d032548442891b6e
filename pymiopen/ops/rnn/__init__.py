"""The RNN operation. `operation.py` ties the other modules together for the driver."""
