import pytest
import torch

from streamer import RunError
from streamer.learn import training
from streamer.learn.export import export, load_weights
from streamer.learn.hourglass import Hourglass
from streamer.learn.model import Model
from streamer.learn.training import Schedule, fit


def trained(schedule, fail_at=None):
    torch.manual_seed(0)
    network, calls = Hourglass(1, 1, (4, 4)), []

    def loss_of(random):
        calls.append(images := torch.tensor(random.normal(size=(2, 1, 8, 8)), dtype=torch.float32))
        return (network(images) - images).square().mean() * (
            torch.nan if len(calls) == fail_at else 1
        )

    fit(network, loss_of, schedule, 1e-2)
    return network, len(calls)


def test_training_that_was_interrupted_ends_where_one_run_does(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_CHECKPOINT_EVERY_S", 0)
    resumable = Schedule(steps=20, checkpoint=tmp_path / "state.pt")
    with pytest.raises(RunError, match="diverged at step 8"):
        trained(resumable, fail_at=9)
    (resumed, steps), (whole, _) = trained(resumable), trained(Schedule(steps=20))
    assert steps == 12
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_an_exported_network_gives_the_same_results_and_its_weights_back(tmp_path):
    network, _ = trained(Schedule(steps=20))
    path = tmp_path / "a.onnx"
    path.write_bytes(export(network, {"images": 1}, {"kind": "test", "stride": network.stride}))
    images = torch.randn(1, 1, 20, 36)
    (found,) = Model(path, "test")(images.numpy())
    torch.testing.assert_close(torch.tensor(found), network(images))
    load_weights(fresh := Hourglass(1, 1, (4, 4)), path, "test")
    torch.testing.assert_close(fresh.state_dict(), network.state_dict())
