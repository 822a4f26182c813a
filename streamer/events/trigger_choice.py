"""Reads one trigger input's first edges as exposures: at which level, and from which frame on."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from streamer.core.parameters import Configurable
from streamer.events.anchoring import Anchor, anchor, anchor_at, usual_step_us
from streamer.events.pulses import Edge, glitch_limit_us, usual_lengths_us, without_glitches

# Nothing in a train of pulses proves its polarity, so these rough odds weigh the hints.
_ODDS_OF_HIGH = 3.0
_LONG_DUTY, _ODDS_OF_LONG_DUTY = 0.58, 0.15
_ODDS_OF_BEGINNING_IN_A_PULSE = 0.3
_ODDS_OF_A_LOST_FIRST_EDGE = 0.07
_ODDS_OF_STEADIER_STARTS = 10.0
_CONVINCING_ODDS = 5.0


class PairingSettings(Configurable):
    channel: Annotated[
        Annotated[int, Field(ge=0, le=255)] | None,
        Field(description="The trigger input. By default, the one in step with the frames."),
    ] = None
    polarity: Annotated[
        Literal["auto", "high", "low"], Field(description="The line's level while exposing.")
    ] = "auto"
    first_pulse: Annotated[
        int | None,
        Field(description="The first frame's pulse, from 0. Negative if it came before."),
    ] = None
    offset_us: Annotated[
        int | None, Field(description="The event clock less the frame clock, where it is known.")
    ] = None
    glitch_us: Annotated[
        Annotated[float, Field(ge=0)] | None, Field(description="Shorter spikes are ignored.")
    ] = None


class Reading(NamedTuple):
    anchor: Anchor
    active: int
    """The line's level while exposing."""
    glitch_us: float
    period_us: float
    polarity_in_doubt: bool = False


def read_line(
    raw: list[Edge],
    frames_us: np.ndarray,
    began_us: int,
    offset_us: int | None,
    settings: PairingSettings,
) -> Reading | None:
    """None if the edges do not go with the frames. `began_us` is when the event stream did."""
    glitch_us = glitch_limit_us(raw) if settings.glitch_us is None else settings.glitch_us
    edges, _ = without_glitches(raw, glitch_us)
    trains = {
        level: np.array([each.t_us for each in edges if each.value == level]) for level in (1, 0)
    }
    trains = {level: times_us for level, times_us in trains.items() if len(times_us)}
    levels = [each for each in trains if settings.polarity in ("auto", ("low", "high")[each])]

    def reading(active: int, fit: Anchor | None, in_doubt: bool = False) -> Reading | None:
        period_us = min(usual_step_us(trains[active]), usual_step_us(frames_us))
        return fit and Reading(fit, active, glitch_us, period_us, in_doubt)

    if offset_us is not None:
        found = (reading(each, anchor_at(frames_us, trains[each], offset_us)) for each in levels)
        return min(filter(None, found), key=lambda each: each.anchor.misfit, default=None)
    if not levels:
        return None

    # Stray edges before the pulses begin say nothing about them.
    fits = {level: anchor(frames_us, times_us, 0) for level, times_us in trains.items()}
    firsts_us = {
        level: frames_us[0] + fit.offset_us if fit else trains[level][0]
        for level, fit in fits.items()
    }
    first = min(firsts_us, key=firsts_us.__getitem__)
    lengths_us = usual_lengths_us([each for each in edges if each.t_us >= firsts_us[first]])
    rested = firsts_us[first] - began_us > 1.1 * lengths_us.get(1 - first, np.inf)
    odds = {level: _odds(level, first, rested, lengths_us, trains) for level in levels}
    active = max(odds, key=odds.__getitem__)
    if active != first and rested and active in lengths_us:  # The first pulse lost its start.
        start_us = round(firsts_us[first] - lengths_us[active])
        trains[active] = np.sort(np.append(trains[active], start_us))
    in_doubt = len(odds) > 1 and odds[active] < _CONVINCING_ODDS * odds[1 - active]
    return reading(active, anchor(frames_us, trains[active], settings.first_pulse), in_doubt)


def _odds(
    level: int,
    first: int,
    rested: bool,
    lengths_us: dict[int, float],
    trains: dict[int, np.ndarray],
) -> float:
    """That `level` is the active one. `first` is the level that the first edge goes to."""
    if len(lengths_us) < 2:
        return float(level == first)
    odds = _ODDS_OF_HIGH if level else 1.0
    if lengths_us[level] > _LONG_DUTY * sum(lengths_us.values()):
        odds *= _ODDS_OF_LONG_DUTY
    if level != first:
        odds *= _ODDS_OF_A_LOST_FIRST_EDGE if rested else _ODDS_OF_BEGINNING_IN_A_PULSE
    if (
        5 * _wobble_us(trains[level]) < _wobble_us(trains[1 - level]) < np.inf
    ):  # The exposure varies.
        odds *= _ODDS_OF_STEADIER_STARTS
    return odds


def _wobble_us(times_us: np.ndarray) -> float:
    steps_us = np.diff(times_us)
    return (
        2 + float(np.median(np.abs(steps_us - np.median(steps_us))))
        if len(steps_us) > 5
        else np.inf
    )
