"""Prophesee's encodings, decoded one word at a time from their descriptions."""

import numpy as np


def decode(encoding, data):
    """Lists of (t, x, y, p) and (t, id, value)."""
    size = {"EVT3": 2, "EVT2": 4}.get(encoding, 8)
    words = np.frombuffer(data[: len(data) // size * size], f"<u{size}").tolist()
    if encoding == "EVT3":
        return _evt3(words)
    if encoding == "EVT2":
        return _evt2([(word, 1) for word in words])
    return _evt2(
        [divmod(word, 2**32)[:: -1 if encoding == "EVT21_LEGACY" else 1] for word in words]
    )


def _evt3(words):
    events, triggers = [], []
    high, wraps, low, y, base, polarity = None, 0, 0, 0, 0, 0
    for word in words:
        kind, bits = divmod(word, 4096)
        if kind == 8:
            wraps += high is not None and high - bits >= 2048
            low, high = low if bits == high else 0, bits
        if high is None:
            continue
        t = wraps * 2**24 + high * 4096 + low
        if kind == 0:
            y = bits % 2048
        elif kind == 2:
            events.append((t, bits % 2048, y, bits // 2048))
        elif kind == 3:
            polarity, base = divmod(bits, 2048)
        elif kind in (4, 5):
            length = 12 if kind == 4 else 8
            events += [(t, base + n, y, polarity) for n in range(length) if bits >> n & 1]
            base += length
        elif kind == 6:
            low = bits
        elif kind == 10:
            triggers.append((t, bits // 256, bits % 2))
    return events, triggers


def _evt2(words):
    events, triggers = [], []
    high, wraps = None, 0
    for word, mask in words:
        kind, bits = divmod(word, 2**28)
        if kind == 8:
            wraps += high is not None and high - bits >= 2**27
            high = bits
        if high is None:
            continue
        t = wraps * 2**34 + high * 64 + (bits >> 22)
        if kind in (0, 1):
            x, y = bits >> 11 & 2047, bits & 2047
            events += [(t, x + n, y, kind) for n in range(32) if mask >> n & 1]
        elif kind == 10:
            triggers.append((t, bits >> 8 & 31, bits & 1))
    return events, triggers


def evt3_file(path, events, width=64, height=48):
    """Write (t, x, y, p) with a time-high word for every 4096 µs, as a camera would."""
    words, high = [], events[0][0] >> 12
    for t, x, y, p in events:
        words += [0x8000 | each % 4096 for each in range(high, (t >> 12) + 1)]
        words += [0x6000 | t % 4096, y, 0x2000 | p << 11 | x]
        high = t >> 12
    header = f"% evt 3.0\n% geometry {width}x{height}\n% end\n"
    path.write_bytes(header.encode() + np.array(words, "<u2").tobytes())
    return path
