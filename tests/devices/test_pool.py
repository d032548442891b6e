"""The pool: which block it hands out, and when it lets go."""

import threading

import numpy as np
import pytest

from helpers import live_blocks, random, rig
from pymiopen import RNN, OutOfMemoryError
from pymiopen.devices.hip import hip_device
from pymiopen.devices.host import host_device
from pymiopen.devices.pool import Pool

FLOAT = np.dtype(np.float32)


def test_addresses_repeat_in_whatever_order_arrays_are_dropped():
    supply = Pool(host_device()).supply((4,), FLOAT, 0)
    first, second = supply.take(), supply.take()
    addresses = [first.pointer, second.pointer]
    assert addresses[0] != addresses[1]
    del first, second
    again = [supply.take(), supply.take()]
    assert [array.pointer for array in again] == addresses
    again.reverse()
    del again
    assert supply.take().pointer == addresses[0]


def test_a_view_keeps_its_block_in_use():
    supply = Pool(host_device()).supply((4,), FLOAT, 0)
    with supply.take() as array:
        view = array.view((2,))
    assert supply.take().pointer != view.pointer


def test_supplies_share_blocks_only_on_one_stream():
    pool = Pool(host_device())
    one, same, other = (pool.supply((4,), FLOAT, stream) for stream in (10, 10, 20))
    address = one.take().pointer
    assert same.take().pointer == address
    assert other.take().pointer != address


def test_the_per_thread_stream_is_a_different_stream_in_each_thread():
    pool, per_thread = Pool(host_device()), 2
    supplies = [pool.supply((4,), FLOAT, per_thread)]
    thread = threading.Thread(target=lambda: supplies.append(pool.supply((4,), FLOAT, per_thread)))
    thread.start()
    thread.join()
    assert supplies[0].take().pointer != supplies[1].take().pointer


@pytest.mark.rig
def test_free_blocks_are_bounded_and_go_with_the_last_supply():
    pool, before = Pool(hip_device()), live_blocks()
    supply = pool.supply((4,), FLOAT, 0)
    arrays = [supply.take() for _ in range(20)]
    assert live_blocks() == before + 20
    del arrays
    assert live_blocks() == before + 3
    del supply
    assert live_blocks(collect=False) == before


@pytest.mark.rig
def test_out_of_memory_gives_up_the_free_blocks_and_tries_again():
    pool, before = Pool(hip_device()), live_blocks()
    idle, busy, wanted = (pool.supply((size,), FLOAT, 0) for size in (4, 5, 6))
    fail_allocation = rig().host_rocm_fail_allocation
    idle.take()
    held = [busy.take()]
    fail_allocation(1)
    held.append(wanted.take())
    assert live_blocks() == before + 2
    fail_allocation(1)
    with pytest.raises(OutOfMemoryError):
        wanted.take()


@pytest.mark.rig
def test_networks_of_one_shape_share_their_workspace_and_outputs():
    x = random(0, 5, 4, 6)
    first, second = RNN("gru", 6, 8, backend="miopen"), RNN("gru", 6, 8, backend="miopen", seed=1)
    before = live_blocks()
    first(x)
    for_the_first = live_blocks() - before
    second(x)
    assert live_blocks() - before - for_the_first == 2 < for_the_first  # its weights, and its plan's zero state
