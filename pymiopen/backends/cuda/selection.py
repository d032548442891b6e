"""Which tilings run a network's batch, and from how many steps on they are preferred to cuDNN."""

import math
import os
from collections.abc import Sequence

from pymiopen.backends.cuda.bulk_tiling import AnyTiling
from pymiopen.backends.cuda.choice import choose, choose_for_stack
from pymiopen.backends.cuda.cost import break_even_steps
from pymiopen.backends.cuda.launch import helper_source, recurrence_source
from pymiopen.backends.cuda.products import product_sources
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.wavefront import most_steps
from pymiopen.errors import UnsupportedError
from pymiopen.ops.rnn.problem import Network
from pymiopen.support.checks import INT_MAX

MOST_ROWS = INT_MAX  # that the kernels take


class NoTilingError(UnsupportedError):
    """Our kernels cannot run the problem. The message says why."""


def _forced_exchange() -> str | None:
    forced = os.environ.get("PYMIOPEN_CUDA_EXCHANGE")
    if forced and forced not in EXCHANGES:
        raise ValueError(f"PYMIOPEN_CUDA_EXCHANGE must be one of {', '.join(EXCHANGES)}, not {forced!r}")
    return forced or None


class Selection:
    """For one network, and PYMIOPEN_CUDA_EXCHANGE as it is now."""

    def __init__(self, tools: Tools, network: Network) -> None:
        self.forced = _forced_exchange()
        self._tools = tools
        self._network = network

    def _tiling(self, sequences: int, steps: float, backward: bool) -> AnyTiling:
        sweep = Sweep.of(self._network, backward)
        exchanges = (self.forced,) if self.forced else EXCHANGES
        with self._tools.lock:
            chip = self._tools.kernels.chip
            tiling = choose_for_stack(sweep, self._network.num_layers, sequences, chip, exchanges)
            if tiling is not None and steps > most_steps(tiling, sequences):
                tiling = choose(sweep, sequences, chip, exchanges)
        if tiling is None:
            raise NoTilingError(
                "no tiling suits this shape and chip" if self.forced else "the layer is too large for the chip"
            )
        return tiling

    def tilings(self, sequences: int, training: bool, steps: float = 0) -> list[AnyTiling]:
        """The forward pass's, and in training the backward pass's. The steps matter only to a wavefront."""
        if self._tools.why_no_kernels:
            raise NoTilingError(self._tools.why_no_kernels)
        tilings = [self._tiling(sequences, steps, backward=False)]
        if training:
            tilings.append(self._tiling(sequences, steps, backward=True))
        return tilings

    def load_kernels(self, sequences: int, training: bool, torch_order: bool) -> None:
        """All that any number of steps needs. They compile in parallel, and no later length has to wait for one."""
        tilings = self.tilings(sequences, training) + self.tilings(sequences, training, math.inf)
        sources = [recurrence_source(tiling, torch_order) for tiling in tilings]
        with self._tools.lock:
            sources += helper_source(self._network.dtype), *product_sources(self._tools, self._network, training)
            self._tools.kernels.load(sources)

    def fewest_steps(
        self, tilings: Sequence[AnyTiling], sequences: int, training: bool, head_start: float = 0
    ) -> float:
        """A call with fewer steps should go to cuDNN. Infinity means every call. See `break_even_steps`."""
        if self.forced:
            return 0
        steps = break_even_steps(tilings, sequences, self._tools.kernels.chip, head_start)
        if steps == math.inf:
            return steps
        # The time of a short training call is mostly spent on the host, where we do less than cuDNN.
        return 0 if training else steps
