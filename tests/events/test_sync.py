import itertools
import logging
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
import pytest

import streamer
from streamer.events.frames import Frame
from streamer.events.messages import EventPorts, Events, Triggers
from streamer.events.pairing import pair_frames
from streamer_drivers.events.rig_timing import RigTiming

FAULTS = {"lost_frames": 0.01, "lost_pulses": 0.01, "drift_ppm": 100, "frame_hz": 163}


def take(count, **rig):
    """The kept frames' exposures, and the triggers as (t, id, value)."""
    exposures = list(itertools.islice(RigTiming(**rig).exposures(), count))
    edges = np.array([edge for each in exposures for edge in each.edges]).reshape(-1, 3)
    return [each for each in exposures if each.frame_us is not None], edges.T


def assert_paired(frames, edges, **settings):
    found, inferred = pair_frames([each.frame_us for each in frames], *edges, 0, **settings)
    truth = np.array([(each.start_us, each.end_us) for each in frames])
    whole = np.isin(truth, edges[0]).all(axis=1)
    np.testing.assert_array_equal(inferred, ~whole)
    np.testing.assert_array_equal(found[whole], truth[whole])
    assert np.abs(found - truth).max() <= 100


@pytest.mark.parametrize("seed", range(12))
def test_ten_thousand_frames_pair_despite_losses_and_drift(seed):
    assert_paired(*take(10_000, seed=seed, **FAULTS))


@pytest.mark.parametrize(
    "rig",
    [
        {"lost_edges": 0.03},
        {"glitches": 0.2},
        {"polarity": "low"},
        {"polarity": "low", "exposure_us": 3500},
        {"exposure_us": 5000},
        {"exposure_us": 200, "glitches": 0.1},
        {"channel": 3, "other_channel": True},
        {"channel": 15, "other_channel": True, "polarity": "low"},
        {"clock_bits": 22},
        {"jitter_us": 300},
        {"drift_ppm": -2000},
        {"lost_frames": 0.2, "lost_pulses": 0.2},
        {"frame_hz": 2, "lost_edges": 0.02},
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_each_fault_is_survived(rig, seed):
    assert_paired(*take(1500, seed=seed, **(FAULTS | rig)))


def test_a_long_outage_of_pulses_is_bridged():
    frames, edges = take(6000, **FAULTS)
    assert_paired(frames, edges[:, (edges[0] < 10**7) | (edges[0] > 2 * 10**7)])


@pytest.mark.parametrize("shift", [-2, 0, 3])
def test_irregular_intervals_show_which_pulse_is_whose(shift):
    starts = np.cumsum(np.random.default_rng(0).integers(9000, 11_000, 200))
    t = np.column_stack([starts, starts + 700])[max(-shift, 0) :].ravel()
    found, _ = pair_frames(starts[max(shift, 0) :] + 777_777, t, 0 * t, 1 - np.arange(len(t)) % 2)
    assert np.abs(found[:, 0] - starts[max(shift, 0) :]).max() <= 1


def test_regular_pulses_are_assumed_to_begin_together_unless_told(caplog):
    frames, edges = take(100)
    with caplog.at_level(logging.INFO):
        found, _ = pair_frames([each.frame_us for each in frames[2:]], *edges)
    assert found[0, 0] == frames[0].start_us
    assert "first_pulse" in caplog.text
    assert_paired(frames[2:], edges, first_pulse=2)
    assert_paired(frames, edges[:, 2:], first_pulse=-1)
    assert_paired(frames[9:], edges, offset_us=-1_234_567)


STARTS = 100_000 + 6135 * np.arange(100)


def paired(frames=STARTS, pulses=STARTS, lengths=1500, extra=(), lost=(), start_us=0, **settings):
    edges = [(t, 1) for t in pulses] + [(t, 0) for t in pulses + lengths] + list(extra)
    t, values = np.array(sorted(edge for edge in edges if edge not in lost)).T
    return pair_frames(frames, t, 0 * t, values, start_us, **settings)[0]


@pytest.mark.parametrize(
    "case",
    [
        {"extra": [(80_000, 1), (80_101, 0)]},
        {"extra": [(97_000, 1), (97_300, 0)]},
        {"extra": [(50_000, 1)]},
        {"extra": [(50_000, 0)]},
        {"lost": [(100_000, 1)]},
        {"lost": [(100_000, 1)], "polarity": "high"},
        {"extra": [(STARTS[50] + 500, 0), (STARTS[50] + 650, 1)]},
        {
            "pulses": np.delete(STARTS, 50),
            "extra": [(STARTS[50] - 2000, 1), (STARTS[50] - 1850, 0)],
        },
    ],
)
def test_strays_and_early_losses_do_not_move_the_pairing(case):
    assert np.abs(paired(**case) - np.column_stack([STARTS, STARTS + 1500])).max() <= 1


def test_an_early_loss_with_coarse_stamps_is_as_good_as_the_stamps():
    errors = paired(STARTS // 1000 * 1000, np.delete(STARTS, 2))[:, 0] - STARTS
    assert np.flatnonzero(errors).tolist() == [2]
    assert abs(errors[2]) < 1000


def test_many_losses_are_no_evidence_of_a_shift():
    frames = np.delete(STARTS, [2, 20])
    found = paired(frames, np.delete(STARTS, [5, 9, 10, 17, 19, 21, 31]))
    np.testing.assert_array_equal(found[:, 0], frames)


@pytest.mark.parametrize("period_us", [2700, 4400, 9000])
def test_pulses_at_another_rate_are_refused(period_us):
    with pytest.raises(streamer.UsageError, match="keep step"):
        paired(pulses=100_000 + period_us * np.arange(300), lengths=500)


def test_first_pulse_counts_the_lost_ones_too():
    found = paired(STARTS[10:], np.delete(STARTS, 3), first_pulse=10)
    np.testing.assert_array_equal(found[:, 0], STARTS[10:])


@pytest.mark.parametrize("lengths", [2100, np.random.default_rng(0).integers(200, 3500, 100)])
def test_a_stream_can_begin_inside_an_exposure(lengths):
    found = paired(STARTS[1:], lengths=lengths, lost=[(100_000, 1)], start_us=100_100)
    np.testing.assert_array_equal(found.T, [STARTS[1:], (STARTS + lengths)[1:]])


def test_a_polarity_that_could_be_either_is_called_a_guess(caplog):
    paired(STARTS[1:], lengths=3000, lost=[(100_000, 1)], start_us=100_100)
    assert "sync.polarity" in caplog.text


def test_one_frame_pairs_with_one_real_active_low_pulse(data):
    _, triggers = streamer.events.read_raw(data("events/two_triggers.raw"))
    assert pair_frames([0], *triggers)[0].tolist() == [triggers.t.tolist()]


class EventCamera(streamer.Source):
    """An event every 100 µs, and the given triggers."""

    edges: Any
    end_us: int
    packet_us: int = 8192

    @property
    def period_ns(self):
        return 0

    def read(self) -> Iterator[EventPorts]:
        for start in range(0, self.end_us, self.packet_us):
            end = min(start + self.packet_us, self.end_us)
            t = np.arange(-(-start // 100) * 100, end, 100)
            events = Events(t, start, end, t % 7, t % 5, t % 2, 8, 8, "", t_ns=1000 * start)
            edges = self.edges[:, (self.edges[0] >= start) & (self.edges[0] < end)]
            triggers = Triggers(edges[0], start, end, *edges[1:], t_ns=1000 * start)
            yield EventPorts(events, triggers if len(triggers) else None)


class FrameCamera(streamer.Source):
    frames: Any

    def read(self) -> Iterator[Frame]:
        for each in self.frames:
            yield Frame(np.full((2, 2), each.number), each.number, t_ns=1000 * each.frame_us)


def rig_graph(frames, edges, end_us, packet_us=8192, **settings):
    graph = streamer.Graph()
    graph.add("events", EventCamera, edges=edges, end_us=end_us, packet_us=packet_us)
    graph.add("frames", FrameCamera, frames=frames)
    feeds = {"triggers": "events.triggers", "events": "events.events", "frames": "frames"}
    graph.add("sync", "events.sync", feeds, **settings)
    return graph


@pytest.mark.parametrize("packet_us", [1000, 8192, 500_000])
def test_every_frame_and_every_event_comes_out_once(packet_us):
    frames, edges = take(400, lost_edges=0.02, glitches=0.05, **FAULTS)
    graph = rig_graph(frames, edges, 2_600_000, packet_us)
    stream = streamer.stream(graph, "sync.synced")
    synced, rest = list(stream), list(streamer.stream(graph, "sync.rest"))
    assert [each.image[0, 0] for each in synced] == [each.number for each in frames]
    assert np.concatenate([each.t for each in synced + rest]).tolist() == [
        *range(0, 2_600_000, 100)
    ]
    for each, frame in zip(synced, frames, strict=True):
        start_us, end_us = each.exposure_us
        assert abs(start_us - frame.start_us) + abs(end_us - frame.end_us) <= 4 * each.inferred
        assert each.t[each.first_during - 1] < start_us <= each.t[each.first_during]
        assert each.t[-1] < end_us <= each.t[-1] + 100
    counts = stream.statistics().node("sync").counts
    assert counts["lost_edges"] + counts["frames_without_a_pulse"] == sum(
        e.inferred for e in synced
    )
    assert counts["glitches"] > 0


@pytest.mark.parametrize("first_us", [5000, 50_000])
@pytest.mark.parametrize("end_us", [1_360_000, 2_000_000])
def test_the_two_inputs_loop_in_step(end_us, first_us):
    frames, edges = take(40, first_exposure_us=first_us)
    graph = rig_graph(frames, edges, end_us)
    synced = list(itertools.islice(streamer.stream(graph, "sync.synced", loop=True), 100))
    assert [each.index for each in synced if each.gap] == [0, 0]
    for each in synced:
        assert each.exposure_us[0] % end_us == frames[each.index].start_us


@pytest.mark.parametrize(
    ("keep", "settings", "complaint"),
    [
        (0, {}, "no triggers.*sync.offset_us=0"),
        (
            None,
            {"channel": 0},
            "on input 0 .* 30 Hz. There are .* on input 2, at 30 Hz.*sync.channel=",
        ),
    ],
)
def test_missing_pulses_are_reported_early_and_fail_the_run(caplog, keep, settings, complaint):
    frames, edges = take(100, channel=2)
    with pytest.raises(streamer.UsageError, match=complaint):
        streamer.run(rig_graph(frames, edges[:, :keep], 3_400_000, **settings))
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_frames_on_a_known_clock_need_no_pulses():
    frames, edges = take(50)
    graph = rig_graph(frames, edges[:, :0], 1_700_000, offset_us=-1_234_567)
    synced = list(streamer.stream(graph, "sync.synced"))
    assert [each.exposure_us[0] for each in synced] == [each.start_us for each in frames]


def test_the_first_frames_of_a_live_rig_are_not_dropped_for_coming_together():
    graph = rig_graph(*take(40), 1_400_000, packet_us=500_000, queue=100)
    graph.add("align", "events.align", "sync.synced")
    statistics = streamer.run(graph, live=True, speed="max")
    assert (statistics.node("align").emitted, statistics.dropped) == (40, 0)


def test_hdf5_stacks_the_images_and_joins_the_events(tmp_path):
    graph = rig_graph(*take(30), 1_000_000).topic("synced", "sync.synced")
    streamer.run(graph, save=tmp_path / "take.h5")
    with h5py.File(tmp_path / "take.h5") as file:
        assert file["synced/image"][:, 0, 0].tolist() == list(range(30))
        assert file["synced/t"][:].tolist() == list(
            range(0, 100 * file["synced/lengths"][:].sum(), 100)
        )


def test_a_late_start_is_refused_where_it_would_slip():
    with pytest.raises(streamer.UsageError, match="After --start"):
        streamer.run(rig_graph(*take(100, first_exposure_us=200_000), 3_600_000), start_s=0.5)
