"""The cuda back end's choice of a tiling, its compiler and its cache. None of this needs a GPU."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import MODES, WITHOUT_CUDA_RIG, cli, python
from pymiopen.backends.cuda.choice import choose
from pymiopen.backends.cuda.tiling import EXCHANGES, Chip, Sweep
from pymiopen.support.types import DTYPES

H100 = Chip(90, 132, 227 << 10, (132, 66, 39, 30, 22, 17, 15, 15, 9, *[7] * 7))
A100 = Chip(80, 108, 163 << 10)
RTX_3060 = Chip(86, 28, 99 << 10)

COMPILE = """
import json, sys
from pymiopen.backends.cuda import compiler
architecture, sources = json.load(sys.stdin)
results = [compiler.compile_file(name, macros, architecture) for name, macros in sources]
print(json.dumps([(code[:4].hex(), log) for code, log in results]))
"""


@given(
    sweep=st.builds(
        Sweep, st.sampled_from(MODES), st.sampled_from(DTYPES), st.integers(1, 3000), st.integers(1, 2), st.booleans()
    ),
    sequences=st.integers(1, 300) | st.integers(1, 2**24),
    chip=st.sampled_from([H100, A100, RTX_3060]),
)
def test_a_chosen_tiling_fits_its_chip(sweep, sequences, chip):
    tiling = choose(sweep, sequences, chip, EXCHANGES)
    weight_bytes = 16 * sweep.gates_out * sweep.hidden * sweep.packets * sweep.directions
    if tiling is None:
        assert weight_bytes > chip.multiprocessors * 64_000
        return
    assert tiling.shared_bytes <= chip.shared_bytes
    assert 4 * (tiling.fragments - tiling.shared_fragments) < min(255, 65536 // tiling.threads)
    assert tiling.blocks * sweep.directions <= chip.multiprocessors
    assert tiling.exchange != "cluster" or tiling.blocks <= len(chip.clusters)
    assert not (chip is RTX_3060 and sweep.dtype == "float32" and tiling.tensor_cores)


@pytest.mark.parametrize("chip", [A100, H100], ids=["sm_80", "sm_90"])
def test_the_real_nvrtc_compiles_every_kernel_and_keeps_the_weights_in_registers(chip):
    pytest.importorskip("cuda.bindings")
    from pymiopen.backends.cuda.launch import helper_source, recurrence_source

    sources = [("probe.cu", {}), *map(helper_source, DTYPES)]
    sizes = {"block": 67, "cluster": 200, "grid": 650, "stream": 1024}
    for index, (exchange, hidden) in enumerate(sizes.items()):
        for turn, dtype in enumerate(DTYPES):
            for backward in False, True:
                sweep = Sweep(MODES[(index + turn) % 4], dtype, hidden, 1, backward)
                tiling = choose(sweep, (3, 20, 100)[(index + 2 * turn) % 3 or exchange == "stream"], chip, (exchange,))
                assert (tiling is None) == (exchange == "cluster" and chip is A100)
                sources += [recurrence_source(tiling)] if tiling else []
    done = python(COMPILE, input=json.dumps([chip.architecture, sources]), env=WITHOUT_CUDA_RIG)
    assert done.returncode == 0, done.stderr
    for source, (magic, log) in zip(sources, json.loads(done.stdout), strict=True):
        assert bytes.fromhex(magic) == b"\x7fELF"
        assert f"sm_{chip.architecture}" in log
        assert "warning" not in log
        assert max(map(int, re.findall(r"(\d+) bytes stack frame", log))) <= 64, source


@pytest.mark.cuda
class TestTheCache:
    COMMAND = "rnn -m gru -n 4 -k 3 -W 6 -H 8 -i 1 --backend cuda"

    @staticmethod
    def files(folder):
        return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}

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
            damaged[path] = (b"", whole[:-100], whole[:200] + bytes(200) + whole[400:])[index % 3]
            path.write_bytes(damaged[path])
        self.run(tmp_path)
        assert all(path.read_bytes() != data for path, data in damaged.items())

    def test_a_folder_that_cannot_be_written_costs_one_warning(self, tmp_path):
        (tmp_path / "file").touch()
        assert self.run(tmp_path / "file/folder").stderr.count("set PYMIOPEN_CACHE") == 1
