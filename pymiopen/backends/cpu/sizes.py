"""The kernels' `Plan` without its tables: a network, the size of a batch, and the memory that they need."""

import math

from pymiopen.backends.base import aligned
from pymiopen.backends.cpu.library import FLOAT_BYTES, CPlan, kernels, l2_bytes
from pymiopen.ops.rnn.problem import GATES, Layout, Network
from pymiopen.ops.rnn.weights import TORCH_GATES
from pymiopen.support.types import DTYPES

_FLOPS_PER_THREAD = 1_000_000  # with less to do, a thread costs more to wake than it saves
_CHUNK_ROWS = 256  # enough rows for a product to hide the reading of its weights


def useful_threads(flops: int, available: int) -> int:
    return max(1, min(available, flops // _FLOPS_PER_THREAD))


def network_plan(net: Network, direct: bool = False) -> CPlan:
    """A direct plan reads weights in PyTorch's gate order, and any other in MIOpen's."""
    return CPlan(
        cell=list(GATES).index(net.mode),
        gates=net.gates,
        directions=net.directions,
        layers=net.num_layers,
        input=net.input_size,
        hidden=net.hidden_size,
        bias=net.bias,
        skip=net.skip_input,
        dtype=DTYPES.index(net.dtype),
        gate_order=TORCH_GATES[net.mode] if direct else tuple(range(net.gates)),
        direct=direct,
        cache_bytes=l2_bytes(),
        dropout=net.dropout if net.num_layers > 1 else 0,
    )


def with_batch(network: CPlan, size: int, steps: int, rows: int, layout: Layout, training: bool, threads: int) -> CPlan:
    plan = CPlan.from_buffer_copy(network)
    plan.batch = size
    plan.steps = steps
    plan.rows = rows
    plan.layout = layout
    plan.padding_rows = 0 if layout is Layout.PACKED else size * steps - rows
    plan.training = training
    plan.threads = threads
    if training:
        plan.chunk_steps = steps
    else:
        chunks = max(1, min(rows // _CHUNK_ROWS, steps))
        plan.chunk_steps = math.ceil(steps / chunks)
        plan.dropout = 0
    plan.chunk_rows = min(rows, plan.chunk_steps * size)
    return plan


def scratch_bytes(plan: CPlan, backward: bool) -> int:
    return aligned(FLOAT_BYTES * kernels().rnn_scratch_floats(plan, backward))


def reserve_bytes(plan: CPlan) -> int:
    return int(FLOAT_BYTES * kernels().rnn_reserve_floats(plan))
