"""The cuda back end's choice of a tiling, its compiler and its cache. None of this needs a GPU."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuda_helpers import A100, H100, RTX_3060
from helpers import MODES, WITHOUT_CUDA_RIG, cli, python
from pymiopen.backends.cuda import compiler, large_products
from pymiopen.backends.cuda.casts import cast_source
from pymiopen.backends.cuda.choice import choose, choose_for_stack
from pymiopen.backends.cuda.launch import helper_source, recurrence_source
from pymiopen.backends.cuda.tiling import EXCHANGES, Sweep
from pymiopen.support.types import DTYPES

# As in "    24 bytes stack frame, 0 bytes spill stores". Registers that spill go to the stack.
STACK_BYTES = re.compile(r"(\d+) bytes stack frame")

# It runs in a process of its own, where the real NVRTC can take the place of the rig's.
COMPILE = """
import json, sys
from pymiopen.backends.cuda import compiler
architecture, sources = json.load(sys.stdin)
results = [compiler.compile_file(name, macros, architecture) for name, macros in sources]
print(json.dumps([(code[:4].hex(), log) for code, log in results]))
"""


@given(
    sweep=st.tuples(
        st.sampled_from(MODES), st.sampled_from(DTYPES), st.integers(1, 3000), st.integers(1, 2), st.booleans()
    ).map(lambda fields: Sweep(*fields)),
    sequences=st.integers(1, 300) | st.integers(1, 2**24),
    layers=st.integers(1, 12),
    chip=st.sampled_from([H100, A100, RTX_3060]),
)
def test_a_chosen_tiling_fits_its_chip(sweep, sequences, layers, chip):
    tiling = choose_for_stack(sweep, layers, sequences, chip, EXCHANGES)
    weight_bytes = 16 * sweep.gates_out * sweep.hidden * sweep.packets * sweep.directions
    if tiling is None:
        assert chip is not H100
        assert weight_bytes > chip.multiprocessors * 64_000
        return
    assert tiling.shared_bytes <= chip.shared_bytes
    assert tiling.blocks * tiling.sweep.matrices <= chip.multiprocessors
    assert tiling.sweep.layers <= (layers if sweep.directions == 1 else 1)
    if tiling.exchange == "bulk":
        assert chip is H100
        assert tiling.blocks * tiling.units >= sweep.hidden
        return
    weight_registers = 4 * (tiling.fragments - tiling.shared_fragments)
    thread_registers = min(255, 65536 // tiling.threads)
    assert weight_registers < thread_registers
    assert tiling.exchange != "cluster" or tiling.blocks <= len(chip.clusters)
    assert not (chip is RTX_3060 and sweep.dtype == "float32" and tiling.tensor_cores)


def varied_sources(chip):
    """Every exchange in every type and both passes, with cells, batch sizes and gate orders taken in rotation.

    Then come wavefronts, TF32 and the large products.
    """
    sources = [("probe.cu", {}), *map(helper_source, DTYPES), cast_source("float16")]
    hidden_sizes = {"block": 67, "cluster": 200, "grid": 650, "stream": 1024, "bulk": 1500}
    batch_sizes = (3, 20, 100)
    for index, (exchange, hidden) in enumerate(hidden_sizes.items()):
        for turn, dtype in enumerate(DTYPES):
            mode = MODES[(index + turn) % len(MODES)]
            sequences = batch_sizes[(index + 2 * turn) % len(batch_sizes)]
            if exchange == "stream":
                sequences = max(sequences, 20)  # it is not meant for tiny batches
            for backward in False, True:
                tiling = choose(Sweep(mode, dtype, hidden, 1, backward), sequences, chip, (exchange,))
                assert (tiling is None) == (exchange in ("cluster", "bulk") and chip is A100)
                if tiling:
                    sources.append(recurrence_source(tiling, torch_order=index % 2 == 1))
    for sweep in Sweep("lstm", "float32", 200, 1, False, True, 3), Sweep("gru", "float16", 67, 1, True, False, 8):
        sources.append(recurrence_source(choose(sweep, 20, chip, EXCHANGES)))
    if chip.has_matrix_instructions:
        orders = large_products.PROJECTION, large_products.INPUT_GRADIENT, large_products.WEIGHT_GRADIENT
        sources += map(large_products.large_product_source, orders)
    return sources


@pytest.mark.parametrize("chip", [A100, H100], ids=["sm_80", "sm_90"])
def test_the_real_nvrtc_compiles_every_kernel_and_keeps_the_weights_in_registers(chip):
    pytest.importorskip("cuda.bindings")
    sources = varied_sources(chip)
    uncached = WITHOUT_CUDA_RIG | {"CUDA_CACHE_DISABLE": "1"}  # a kernel from the driver's cache comes with no log
    done = python(COMPILE, input=json.dumps([chip.architecture, sources]), env=uncached)
    assert done.returncode == 0, done.stderr
    for source, (magic, log) in zip(sources, json.loads(done.stdout), strict=True):
        assert bytes.fromhex(magic) == b"\x7fELF"
        assert f"sm_{chip.architecture}" in log
        assert "warning" not in log
        assert "Performance Loss" not in log  # as when matrix instructions cannot overlap
        assert max(map(int, STACK_BYTES.findall(log))) <= 64, source


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, "/home/user/.cache/pymiopen"),
        ({"XDG_CACHE_HOME": "", "PYMIOPEN_CACHE": ""}, "/home/user/.cache/pymiopen"),
        ({"XDG_CACHE_HOME": "/caches"}, "/caches/pymiopen"),
        ({"XDG_CACHE_HOME": "/caches", "PYMIOPEN_CACHE": "/kernels"}, "/kernels"),
    ],
)
def test_the_cache_folder(monkeypatch, variables, folder):
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("PYMIOPEN_CACHE", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert compiler.cache_folder() == Path(folder)


@pytest.mark.cuda
class TestTheCache:
    COMMAND = "rnn -m gru -n 4 -k 3 -W 6 -H 8 -i 1 --backend cuda"

    @staticmethod
    def files(folder):
        return {path.name: path.stat().st_ino for path in folder.iterdir()}  # a file that is written anew has another

    def run(self, folder, command=COMMAND):
        done = cli(command, env={"PYMIOPEN_CACHE": str(folder)})
        assert done.stdout.endswith("status: ok\n"), done.stderr
        return done

    def test_new_steps_lengths_and_layouts_compile_nothing(self, tmp_path):
        self.run(tmp_path)
        before = self.files(tmp_path)
        assert {"forward", "backward", "helpers"} <= {name.partition("-")[0] for name in before}
        for batch in "rnn -n 4 -k 1 -c 1", "rnn -n 4,3,1 -k 70", "rnn_seq -n 4 -k 9 -K 2,0,7,1 -I 3":
            self.run(tmp_path, f"{batch} -m gru -W 6 -H 8 -i 1 --backend cuda")
        assert self.files(tmp_path) == before

    def test_processes_fill_it_together(self, tmp_path):
        with ThreadPoolExecutor(4) as pool:
            assert {done.stderr for done in pool.map(self.run, [tmp_path / "new"] * 4)} == {""}
        assert {path.suffix for path in (tmp_path / "new").iterdir()} == {".bin"}

    def test_a_damaged_file_is_made_again(self, tmp_path):
        self.run(tmp_path)
        damaged = {}
        for index, path in enumerate(sorted(tmp_path.iterdir())):
            whole = path.read_bytes()
            empty = b""
            cut_short = whole[:-100]
            partly_zeroed = whole[:200] + bytes(200) + whole[400:]
            damages = [empty, cut_short, partly_zeroed]
            damaged[path] = damages[index % len(damages)]
            path.write_bytes(damaged[path])
        self.run(tmp_path)
        assert all(path.read_bytes() != data for path, data in damaged.items())

    def test_past_256_mib_the_kernels_used_longest_ago_go(self, tmp_path):
        inference = f"{self.COMMAND} -c 1"
        self.run(tmp_path, inference)
        in_use = self.files(tmp_path)
        for name in in_use:
            os.utime(tmp_path / name, (0, 0))
        others = ["my-small-file.bin", *(f"forward-sm80-{index:032x}.bin" for index in range(3))]
        for seconds, name in enumerate(others, 1):
            with open(tmp_path / name, "wb") as file:
                file.truncate(100 << 20)
            os.utime(tmp_path / name, (seconds, seconds))
        self.run(tmp_path, inference)
        self.run(tmp_path)  # it compiles the backward kernel
        assert [(tmp_path / name).exists() for name in others] == [True, False, True, True]
        assert in_use.items() < self.files(tmp_path).items()

    def test_a_folder_that_cannot_be_written_costs_one_warning(self, tmp_path):
        (tmp_path / "file").touch()
        assert self.run(tmp_path / "file/folder").stderr.count("set PYMIOPEN_CACHE") == 1
