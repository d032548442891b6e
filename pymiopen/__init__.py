"""MIOpen's RNN API from Python, with the same calls on a CPU and on NVIDIA GPUs.

The names in `__all__`, and the submodules `torch`, `megengine` and `_capi`, are the public interface.
"""

import lazy_loader

from pymiopen.support.forks import postponed as _forks_postponed

# Each name is imported at first use, so that `pymiopen --help` does not wait for NumPy. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _forks_postponed()(__getattr__)

# Without this, `from pymiopen import *` would import PyTorch and replace the caller's own `torch`.
__all__ = [name for name in __all__ if name not in ("_capi", "megengine", "torch")]
