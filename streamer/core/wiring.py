"""Decides, for each edge of a plan, how much it holds and what happens when it is full."""

from dataclasses import dataclass

from streamer.core.edge import Capacity, Overflow
from streamer.core.node import Source
from streamer.core.plan import Feed, Plan, Step

_WAITING_MESSAGES = 64
# Behind a camera every queued message is staleness, so the queue is shorter.
_LIVE_MESSAGES = 16
_EDGE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class _Branch:
    """What has accumulated between the sources and one node's outputs."""

    delay: int = 0
    """In messages of the source."""
    stride: int = 1
    burst: int = 0


class Wiring:
    def __init__(self, plan: Plan) -> None:
        self._steps = plan.steps
        self._branches: dict[str, _Branch] = {}
        for name, step in plan.steps.items():
            if isinstance(step.node, Source):
                self._branches[name] = _Branch()
                continue
            before = self._upstream(step)
            self._branches[name] = _Branch(
                delay=max(each.delay + each.stride * step.timing.delay for each in before),
                stride=max(each.stride for each in before) * step.timing.stride,
                burst=step.timing.burst or max(each.burst for each in before) // step.timing.stride,
            )
        self.before_a_join: set[str] = set()
        """The nodes that must report the passing of time even when they emit nothing."""
        for name, step in reversed(plan.steps.items()):
            if len(step.feeds) > 1 or name in self.before_a_join:
                self.before_a_join.update(feed.node for feed in step.feeds)

    def _upstream(self, step: Step) -> list[_Branch]:
        return [self._branches[feed.node] for feed in step.feeds]

    def overflow(self, feed: Feed, step: Step) -> Overflow:
        if not self._steps[feed.node].live:
            return Overflow.WAIT
        return Overflow.DROP_OLDEST if step.timing.history == 0 else Overflow.DROP_BACKLOG

    def capacity(self, feed: Feed, step: Step) -> Capacity:
        live = self._steps[feed.node].live
        extra = 0
        if len(step.feeds) > 1:
            # A join holds its prompt inputs until the most delayed one has caught up. A delay
            # that cannot be counted in messages beforehand makes the edge grow when it shows.
            extra = max(each.delay + each.stride - 1 for each in self._upstream(step))
        elif live and step.ports.inputs[0].windowed:
            # Input piles up while one output is computed, and losing any would cost a window.
            extra = (step.timing.history or 0) + 4 * step.timing.stride
        burst = self._branches[feed.node].burst if live else 0
        messages = step.queue or (_LIVE_MESSAGES + burst if live else _WAITING_MESSAGES)
        # A gap costs a node with history more than one message, so it gets room for a hiccup.
        spare = 4 if live and step.timing.history != 0 else 1
        return Capacity(messages + extra, _EDGE_BYTES * (spare + extra + burst // 4), burst)
