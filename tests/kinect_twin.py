"""The Kinect decoder, written plainly from its equations, in float64 and mirrored millimetres."""

import numpy as np

H, W = 424, 512
PERIODS = np.array([3.0, 15.0, 2.0])
_TRIPLES = """000 001 101 102 202 103 203 204 304 305 405 406 306 407 417
507 517 518 618 519 619 61a 71a 71b 81b 81c 71c 81d 91d 91e"""
WRAPS = np.array([[int(digit, 16) for digit in triple] for triple in _TRIPLES.split()])


def shifts(image, radius):
    """(dy, dx, the image moved by that much), with zeros coming in."""
    height, width = image.shape[-2:]
    padded = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(radius, radius)] * 2)
    for dy, dx in np.ndindex(2 * radius + 1, 2 * radius + 1):
        yield dy - radius, dx - radius, padded[..., dy : dy + height, dx : dx + width]


def samples(packet):
    bits = np.unpackbits(packet.reshape(10, H, -1), axis=2, bitorder="little")
    codes = bits.reshape(10, H, W, 11)[:9] @ 2 ** np.arange(11, dtype=np.int16)
    v, u = np.arange(H), np.arange(W)
    codes = codes[:, np.where(v < 212, v, 635 - v)][:, :, u // 4 + 128 * (u % 4)]
    e, r = (codes >> 7) & 7, codes & 127
    values = np.where(e == 0, r, (128 + r) * 2.0 ** (e - 1)) * np.where(codes >> 10, -1, 1)
    values[codes == 1024] = 32767
    values[..., [0, -1]] = 0
    return values.reshape(3, 3, H, W)


def phasors(packet, p0):
    tables = [np.frombuffer(p0, "<u2", H * W, 34 + 434180 * f).reshape(H, W) for f in range(3)]
    angles = (
        -0.000031 * np.pi * np.array(tables)[:, None]
        + np.array([0, 2.094395, 4.18879])[:, None, None]
    )
    m = samples(packet)
    c = np.array([1.322581, 1, 1.612903])[:, None, None] * (m * np.exp(-1j * angles)).sum(axis=1)
    saturated = (m == 32767).any(axis=1)
    ir = np.minimum(65535, 16 * np.where(saturated, 65535, 0.6666667 * abs(c)).mean(axis=0))
    return np.where(saturated, 0, c), ir


def bilateral(c):
    strong = abs(c) ** 2 >= 20.25
    total, weights, disagreement, void = 0, 0, 0, False
    for dy, dx, other in shifts(c, 1):
        d = (1 - np.cos(np.angle(other) - np.angle(c))) / 2
        used = ~strong | (abs(other) ** 2 >= 20.25)
        weight = used * (0.1195716, 0.1131098, 0.1069973)[abs(dy) + abs(dx)]
        weight = weight * np.where(strong, np.exp(-7.213475 * d), 1)
        total, weights = total + weight * other, weights + weight
        disagreement, void = disagreement + used * d, void | (~strong & (other == 0))
    filtered, edge_ok = c.copy(), np.ones((H, W), bool)
    filtered[:, 1:-1, 1:-1] = np.where(void, 0, total / weights)[:, 1:-1, 1:-1]
    edge_ok[1:-1, 1:-1] = (~void & (disagreement < 2.5)).all(axis=0)[1:-1, 1:-1]
    return filtered, edge_ok


def depth_mm(fused, ir):
    u, v = np.meshgrid(np.arange(W) + 0.5, np.arange(H) + 0.5)
    x, y = xd, yd = (u - ir["cx"]) / ir["fx"], (v - ir["cy"]) / ir["fy"]
    for _ in range(60):
        q = x * x + y * y
        k = 1 + ir["k1"] * q + ir["k2"] * q**2 + ir["k3"] * q**3
        x, y = (
            (xd - 2 * ir["p1"] * x * y - ir["p2"] * (q + 2 * x * x)) / k,
            (yd - 2 * ir["p2"] * x * y - ir["p1"] * (q + 2 * y * y)) / k,
        )
    length = 6250 / 3 / np.sqrt(1 + x * x + y * y) * fused
    trip = np.maximum(2 * 2083.333 * fused, 1e-9)
    return np.maximum(0, length / (1 - 90 * length * x / trip**2))


def standard(c, edge_ok, ir):
    a = 0.6666667 * abs(c)
    t0, t1, t2 = PERIODS[:, None, None] * (np.angle(c) / (2 * np.pi) % 1)
    t0 = t0 + 3 * np.floor(0.333333 * (t1 - t0) + 0.5)
    far = 15 * ((abs(t0 - t2) % 2 > 0.5) & (abs(t0 - t2) % 2 < 1.5))
    t0, t1 = t0 + far, t1 + far
    t2 = t2 + 2 * np.floor((t0 - t2) / 2 + 0.5)
    q = np.stack([0.333333 * t0, 0.066667 * t1, 0.5 * t2], axis=-1)
    error = np.linalg.norm(np.cross(2 * np.pi * q, [0.551318, 0.110264, 0.826977]), axis=-1)
    power = 3.321928 * (0.7694894 - 0.5330578 * 0.301030 * np.log(a.max(axis=0) + 1e-30))
    good = (a.min(axis=0) >= 3) & (a.sum(axis=0) >= 10)
    good &= error <= np.clip(np.exp(power), 0.3490659, 0.6108653)
    z = depth_mm(good * np.maximum(0, 0.333333 * q.sum(axis=-1)), ir)
    sums = np.array([moved for *_, moved in shifts(a.sum(axis=0), 1)])
    depths = np.array([moved for *_, moved in shifts(z, 1)])
    near, far = z - np.where(depths > 0, depths, np.inf).min(axis=0), depths.max(axis=0) - z
    flying = sums.std(axis=0) / np.maximum(sums.mean(axis=0), 50) >= 0.05
    flying &= (near > 50) & (far > 30) & (np.maximum(near, far) > 100)
    flying[[0, -1]] = False
    return z * ((z >= 500) & (z <= 18750) & edge_ok & ~flying)


def kde(
    c,
    saturated,
    ir,
    radius=5,
    kernel_scale=0.0239282226563**0.5,
    hypotheses=2,
    unwrapping_scale=2,
    phase_scale=3,
    max_m=18.75,
):
    """Depth and confidence."""
    a = 0.6666667 * abs(c)
    t = PERIODS[:, None, None] * (np.angle(c) / (2 * np.pi) % 1 + WRAPS[:, :, None, None])
    cost = (
        (t[:, 0] - t[:, 1]) ** 2 + 10 * (t[:, 0] - t[:, 2]) ** 2 + 1.0218 * (t[:, 1] - t[:, 2]) ** 2
    )
    kept = np.argsort(cost, axis=0, kind="stable")[:hypotheses]
    fused = np.take_along_axis((t / PERIODS[:, None, None]).mean(axis=1), kept, axis=0)
    model = np.array(
        [
            [0.8211288451, 1.259642407, 0.6447928035],
            [-0.002601348899, -0.005478390508, -0.0009627273649],
            [-3.549793908, -4.335841127, -3.368205575],
            [5.64173671, 4.31705182, 6.84453530],
        ]
    )[..., None, None]
    q = abs(model[0] * a + model[1] * a * a + model[2])
    sigma = np.where(
        q > 1, np.arcsin(1 / np.maximum(q, 1)), np.pi / 2 * model[3] / np.maximum(a, model[3])
    )
    weight = np.exp(-np.take_along_axis(cost, kept, axis=0) / (2 * unwrapping_scale))
    weight *= np.exp(-(np.maximum(sigma, 0.001) ** 2).sum(axis=0) / (2 * phase_scale))
    weight *= (a.sum(axis=0) < 26214) & (fused <= 9 * max_m / 18.75)
    weight *= ~saturated
    weight[:, 0] = weight[:, :, [0, -1]] = 0
    votes, support = 0, 0
    for dy, dx, (other, other_weight) in shifts(np.array([fused, weight]), radius):
        spatial = other_weight * np.exp(-(dy**2 + dx**2) / (2 * (radius / 2) ** 2))
        votes += (spatial * np.exp(-((other - fused[:, None]) ** 2) / (2 * kernel_scale**2))).sum(
            axis=1
        )
        support += spatial.sum(axis=0)
    density = votes / np.maximum(0.5, support)
    density[..., [0, -1]] = density[:, saturated] = 0
    z = depth_mm(np.take_along_axis(fused, density.argmax(axis=0)[None], axis=0)[0], ir)
    confidence = density.max(axis=0)
    return z * ((confidence >= 0.5) & (z >= 500) & (z <= 1000 * max_m)), confidence
