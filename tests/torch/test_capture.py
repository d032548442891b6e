"""Capturing a PyTorch model's calls."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.nn.utils.rnn import pack_padded_sequence

import pymiopen
import pymiopen.torch
from pymiopen.torch import capture

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def seeded_and_exact():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def commands(folder):
    return {
        entry.command: entry.count for entry in pymiopen.read_logs(folder / "commands.txt", operations="all").commands
    }


def saved(folder):
    return {
        path.stem: (path.with_suffix(".txt").read_text().strip(), dict(np.load(path))) for path in folder.glob("*.npz")
    }


def random(*shape):
    return torch.randn(*shape, device=DEVICE, requires_grad=True)


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value] if value.is_floating_point() else []
    return [tensor for item in value if item is not None for tensor in tensors_in(item)]


def train(module, *arguments, **keywords):
    outputs = tensors_in(module(*arguments, **keywords))
    torch.autograd.backward(outputs, [torch.randn_like(output) for output in outputs])


def packed():
    return pack_padded_sequence(random(5, 4, 3), [2, 5, 1, 4], enforce_sorted=False)


CALLS = {
    "conv": lambda: (nn.Conv2d(4, 6, (3, 2), (2, 1), 1, groups=2), random(2, 4, 7, 6)),
    "conv 1-D, same": lambda: (nn.Conv1d(3, 4, 4, padding="same"), random(2, 3, 9)),
    "conv, reflect": lambda: (nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), random(2, 2, 5, 5)),
    "conv 3-D, unbatched": lambda: (nn.Conv3d(2, 3, 2, dilation=2, bias=False), random(2, 4, 4, 5)),
    "conv, channels last": lambda: (
        nn.Conv2d(3, 4, 3),
        random(2, 3, 5, 5).contiguous(memory_format=torch.channels_last),
    ),
    "transposed": lambda: (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), random(2, 4, 4, 3)),
    "weight norm": lambda: (parametrizations.weight_norm(nn.Conv1d(3, 4, 3)), random(2, 3, 9)),
    "batch norm": lambda: (nn.BatchNorm2d(3, momentum=0.3), random(4, 3, 5, 5)),
    "batch norm, cumulative": lambda: (nn.BatchNorm1d(3, momentum=None, affine=False), random(4, 3, 7)),
    "batch norm, 2 axes": lambda: (nn.BatchNorm1d(5, track_running_stats=False), random(9, 5)),
    "max pool": lambda: (nn.MaxPool2d(3, 2, 1, ceil_mode=True, return_indices=True), random(2, 3, 8, 7)),
    "average pool": lambda: (nn.AvgPool1d(3, 2, 1), random(2, 3, 9)),
    "average pool, ceil": lambda: (nn.AvgPool2d(2, ceil_mode=True), random(2, 3, 5, 5)),
    "global pool": lambda: (nn.AdaptiveAvgPool2d(1), random(2, 3, 4, 5)),
    "lstm": lambda: (nn.LSTM(3, 4, 2, bidirectional=True), random(5, 2, 3), (random(4, 2, 4), random(4, 2, 4))),
    "gru, batch first": lambda: (nn.GRU(3, 4, batch_first=True), random(2, 5, 3)),
    "packed": lambda: (nn.LSTM(3, 4, 2), packed(), (random(2, 4, 4), random(2, 4, 4))),
    "relu, unbatched": lambda: (nn.RNN(3, 4, nonlinearity="relu", bias=False), random(5, 3), random(1, 4)),
    "our layer": lambda: (pymiopen.torch.GRU(3, 4, 2), packed()),
}


@pytest.mark.filterwarnings("ignore:not judged", "ignore:Using padding")
@pytest.mark.parametrize("kind", CALLS)
def test_a_saved_call_is_what_its_command_computes(kind, tmp_path):
    module, *arguments = CALLS[kind]()
    with capture(nn.ModuleDict({"layer": module.to(DEVICE)}), tmp_path, modules=["layer"]):
        train(module, *arguments)
    cases = saved(tmp_path)
    assert sorted(cases) == ["layer", "layer.backward"]
    for name, (command, arrays) in cases.items():
        record = pymiopen.judge(command, arrays)
        assert record.status == "ok", (name, record.message)
    assert "y" in cases["layer"][1]
    assert "dx" in cases["layer.backward"][1] or kind in ("conv 1-D, same", "conv, reflect")


def assert_tf32_is_in_the_cases_alone(module, folder):
    with capture(module, folder, modules=[""]):
        train(module, random(8, 32, module.input_size))
    assert len(saved(folder)) == 2
    for command, arrays in saved(folder).values():
        assert command.endswith(" --precision tf32")
        assert pymiopen.judge(command, arrays).status == "ok"
    assert "--precision" not in (folder / "commands.txt").read_text()


@pytest.mark.filterwarnings("ignore:not judged")
def test_a_case_has_its_layers_precision(tmp_path):
    module = pymiopen.torch.GRU(3, 4).to(DEVICE)
    module.precision = "tf32"
    assert_tf32_is_in_the_cases_alone(module, tmp_path)


@pytest.mark.cudnn
@pytest.mark.skipif(DEVICE == "cpu", reason="needs a PyTorch with CUDA")
@pytest.mark.filterwarnings("ignore:not judged")
def test_a_case_has_the_precision_that_pytorch_allowed(tmp_path):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        assert_tf32_is_in_the_cases_alone(nn.LSTM(256, 256).to(DEVICE), tmp_path)


@pytest.mark.filterwarnings("ignore:not judged")
def test_a_module_that_is_called_twice_under_autocast_gives_one_calls_gradients(tmp_path):
    conv = nn.Conv2d(3, 3, 3, padding=1).to(DEVICE)
    with capture(conv, tmp_path, modules=[""]), torch.autocast(DEVICE, torch.bfloat16):
        conv(conv(random(2, 3, 6, 6)).relu_()).float().square().sum().backward()
    command, arrays = saved(tmp_path)["conv2d.backward"]
    assert command.startswith("convbfp16 ")
    assert {"dx", "dw", "db"} <= arrays.keys()
    assert pymiopen.judge(command, arrays).status == "ok"


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        first = parametrizations.spectral_norm(nn.Conv2d(1, 2, 3, padding=1))
        self.front = nn.Sequential(first, nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.MaxPool2d((1, 2)))
        self.lstm = nn.LSTM(8, 8, 2, dropout=0.3, batch_first=True)

    def forward(self, x):
        return self.lstm(self.front(x).transpose(1, 2).flatten(2))[0]


def test_the_commands_are_pytorchs_with_no_way_round_of_ours(tmp_path):
    model = Speech().to(DEVICE)
    with capture(model, tmp_path):
        for _ in range(3):
            model(torch.randn(4, 1, 32, 8, device=DEVICE)).sum().backward()
        model.eval()(torch.randn(4, 1, 32, 8, device=DEVICE))
    lstm = "rnn -n 4 -W 8 -H 8 -l 2 -b 1 -m lstm -p 0 -r 0 -k 32 -c {} -F {} -t 1 -w 1"
    dropout = " -U 1 -P 0.300000 -L 0 -M 0"
    conv = "conv -n 4 -c 1 -H 32 -W 8 -k 2 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F {} -t 1"
    found = commands(tmp_path)
    expected = {lstm.format(0, step) + dropout: 3 for step in (1, 2, 4)} | {conv.format(1): 4, conv.format(4): 3}
    assert {name: count for name, count in found.items() if name in expected} == expected
    assert found[lstm.format(1, 1)] == 1
    assert sum(count for name, count in found.items() if name.startswith("bnorm")) == 7
    assert (len(found), saved(tmp_path)) == (11, {})


def test_it_changes_no_result_and_leaves_no_hook(tmp_path):
    first = Speech().to(DEVICE)
    second = copy.deepcopy(first)
    x = torch.randn(4, 1, 6, 8, device=DEVICE)

    def steps(model):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            model(x).square().sum().backward()
            optimizer.step()
        return [*model.state_dict().values(), torch.rand(1)]

    plain = steps(first)
    with capture(second, tmp_path, modules=["front.0", "front.1", "lstm"]):
        watched = steps(second)
        copies = [copy.deepcopy(second.lstm), pickle.loads(pickle.dumps(second.lstm))]
    assert all(map(torch.equal, plain, watched))
    before = commands(tmp_path)
    for module in second.lstm, *copies:
        module(torch.randn(1, 9, 8, device=DEVICE))
    assert commands(tmp_path) == before


def overflowing():
    model = nn.Sequential(*(nn.Conv1d(2, 2, 1, bias=False) for _ in range(3))).to(DEVICE)
    for layer in model:
        nn.init.constant_(layer.weight, 1e15)
    return model


def test_the_first_call_that_overflows_is_saved_and_not_those_that_it_spoils(tmp_path):
    model = overflowing()
    with pytest.warns(RuntimeWarning, match="1 has a NaN or an infinity in y"), capture(model, tmp_path, faults=2):
        model(torch.full((1, 2, 3), 1e15, device=DEVICE))
    ((name, (_, arrays)),) = saved(tmp_path).items()
    assert (name, np.isfinite(arrays["x"]).all(), np.isinf(arrays["y"]).all()) == ("1", True, True)


def test_the_first_backward_call_that_overflows_is_saved(tmp_path):
    model = overflowing()
    x = torch.full((1, 2, 3), 1e-30, device=DEVICE, requires_grad=True)
    with pytest.warns(RuntimeWarning, match="1.backward has a NaN or an infinity in dx"), capture(model, tmp_path):
        torch.autograd.grad(model(x).sum() * 1e15, x)
    ((name, (command, arrays)),) = saved(tmp_path).items()
    assert (name, np.isfinite(arrays["dy"]).all(), np.isinf(arrays["dx"]).all()) == ("1.backward", True, True)
    assert " -F 2 " in command


def test_each_backward_pass_through_a_retained_graph_is_watched(tmp_path):
    conv, x = nn.Conv1d(1, 1, 1, bias=False).to(DEVICE), random(2, 1, 40)
    with pytest.warns(RuntimeWarning, match="in dw"), capture(conv, tmp_path):  # noqa: PT031
        y = conv(x)
        torch.autograd.grad(y.sum(), x, retain_graph=True)
        y.backward(3e38 * x.detach().sign())
    assert [count for name, count in commands(tmp_path).items() if " -F 2 " in name or " -F 4 " in name] == [2, 1]


@pytest.mark.filterwarnings("ignore:not judged")
def test_a_gru_under_autocast_is_judged_in_autocasts_type(tmp_path):
    gru = nn.GRU(8, 8, 2).to(DEVICE)
    with capture(gru, tmp_path, modules=[""]), torch.autocast(DEVICE, torch.bfloat16):
        train(gru, random(5, 3, 8))
    assert [pymiopen.judge(*case).status for case in saved(tmp_path).values()] == ["ok", "ok"]


def test_lazy_and_synchronised_batch_norms_and_an_empty_batch(tmp_path):
    model = nn.Sequential(nn.LazyBatchNorm1d(), nn.SyncBatchNorm(2)).to(DEVICE)
    with pytest.warns(RuntimeWarning, match="left out.*: 1"), capture(model, tmp_path):  # noqa: PT031
        for size in 3, 0, 3:
            model(random(size, 2, 4))
    assert list(commands(tmp_path).values()) == [2]


def test_its_files_stay_within_their_bound(tmp_path):
    model = overflowing()
    with pytest.warns(RuntimeWarning) as caught, capture(model, tmp_path, max_bytes=20_000):  # noqa: PT031
        for length in range(5000, 5400):
            model(torch.full((1, 2, length), 1e15, device=DEVICE))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "it is not saved" in messages
    assert "lacks the later commands" in messages
    assert 10_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 20_000


def test_what_has_no_command_is_named_and_the_model_runs(tmp_path):
    class Padded(nn.Conv1d):
        def forward(self, x):
            return super().forward(nn.functional.pad(x, (1, 0)))

    model = nn.Sequential(Padded(2, 2, 2), nn.AdaptiveAvgPool1d(3), nn.LSTM(3, 4, proj_size=2)).to(DEVICE)
    with warnings.catch_warnings(record=True) as caught, capture(model, tmp_path):
        warnings.simplefilter("always")
        model(random(2, 2, 7))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "windows differ" in messages
    assert "no projections" in messages
    assert "forward method of their own" in (tmp_path / "capture.json").read_text()


def test_the_commands_are_written_if_the_program_fails_and_earlier_cases_are_kept(tmp_path):
    conv = nn.Conv1d(1, 1, 1).to(DEVICE)
    for length in 3, 4:
        with pytest.raises(ZeroDivisionError), capture(conv, tmp_path, modules=""):  # noqa: PT012
            conv(random(1, 1, length))
            conv(random(1, 1, 9))
            raise ZeroDivisionError
    assert (len(commands(tmp_path)), sorted(saved(tmp_path))) == (2, ["conv1d", "conv1d-2"])


def test_bad_arguments_are_named(tmp_path):
    conv = nn.Conv1d(1, 1, 1)
    with pytest.raises(ValueError, match="no module named 'lstm'"), capture(conv, tmp_path, modules=["lstm"]):
        pass
    (tmp_path / "commands.txt").write_text("mine")
    with pytest.raises(ValueError, match="did not write"), capture(conv, tmp_path):
        pass
    assert (tmp_path / "commands.txt").read_text() == "mine"
