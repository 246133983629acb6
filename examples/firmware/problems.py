"""Makes each program's data, works out its posterior, and rewrites its problem.rs.

The posteriors come from importance sampling in double precision, which shares nothing with the
chain. It needs only the standard library, and takes about a minute.
"""

import math
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

Vector = list[float]
Matrix = list[Vector]

PROPOSAL_FREEDOM = 6
DRAWS = [20_000] * 6 + [400_000]


def dot(left: Vector, right: Vector) -> float:
    return sum(a * b for a, b in zip(left, right, strict=False))


def cholesky(matrix: Matrix) -> Matrix:
    rows: Matrix = []
    for entries in matrix:
        row: Vector = []
        for entry, earlier in zip(entries, rows, strict=False):
            row.append((entry - dot(row, earlier)) / earlier[-1])
        rows.append([*row, math.sqrt(entries[len(row)] - dot(row, row))])
    return rows


def posterior(potential: Callable[[Vector], float], mean: Vector, sds: Vector) -> Matrix:
    """Each coordinate's mean and sd, under a Student proposal that is refitted in every round."""
    rng, axes = random.Random(0), range(len(mean))
    covariance = [[sds[i] ** 2 * (i == j) for j in axes] for i in axes]
    for count in DRAWS:
        factor, points, log_weights = cholesky(covariance), [], []
        for _ in range(count):
            stretch = math.sqrt(PROPOSAL_FREEDOM / rng.gammavariate(PROPOSAL_FREEDOM / 2, 2))
            draw = [stretch * rng.gauss() for _ in axes]
            points.append([mean[i] + dot(factor[i], draw) for i in axes])
            spread = math.log1p(dot(draw, draw) / PROPOSAL_FREEDOM)
            log_weights.append((PROPOSAL_FREEDOM + len(mean)) / 2 * spread - potential(points[-1]))
        largest = max(log_weights)
        weights = [math.exp(log_weight - largest) for log_weight in log_weights]
        total = sum(weights)
        mean = [dot(weights, [point[i] for point in points]) / total for i in axes]
        offsets = [[point[i] - mean[i] for point in points] for i in axes]
        weighted = [[w * x for w, x in zip(weights, axis, strict=True)] for axis in offsets]
        covariance = [[dot(left, right) / total for right in offsets] for left in weighted]
    effective_draws = total**2 / dot(weights, weights)
    if effective_draws < 50_000:
        raise SystemExit(f"The proposal fits badly: {effective_draws:.0f} effective draws.")
    return [[mean[i], math.sqrt(covariance[i][i])] for i in axes]


def write(program: str, constants: list[str], names: list[str], moments: Matrix) -> None:
    known = ", ".join(
        f'("{name}", {mean:.{2 if mean > 100 else 4}f}, {sd:.4f})'
        for name, (mean, sd) in zip(names, moments, strict=True)
    )
    constants = [*constants, f"KNOWN: [Known; {len(names)}] = [{known}]"]
    path = Path(__file__).parent / "src/bin" / program / "problem.rs"
    path.write_text(
        "//! Written by `problems.py`.\n\nuse sgtula_firmware::check::Known;\n\n"
        + "".join(f"pub const {constant};\n" for constant in constants)
    )
    subprocess.run(["rustfmt", "--edition", "2024", path], check=True)


def calibration() -> None:
    rng, gain, offset, sigma = random.Random(1), 12.4, 620.0, 2.0
    temperatures = [-10.0 + 3 * index for index in range(24)]
    glitches = {4: 90, 17: -140, 21: -60}
    readings = [
        [t, float(round(rng.gauss(gain * t + offset, sigma)) + glitches.get(index, 0))]
        for index, t in enumerate(temperatures)
    ]

    def potential(point: Vector) -> float:
        gain, offset, sigma = point
        if sigma <= 0:
            return math.inf
        residuals = [(counts - gain * t - offset) / sigma for t, counts in readings]
        misfit = sum(2.5 * math.log1p(residual**2 / 4) for residual in residuals)
        return misfit + (len(readings) + 1) * math.log(sigma)

    moments = posterior(potential, [gain, offset, sigma], [0.05, 2.0, 1.0])
    constants = [f"READINGS: [[f32; 2]; {len(readings)}] = {readings}"]
    write("calibration", constants, ["gain", "offset", "sigma"], moments)


def phase_retrieval() -> None:
    rng, count, strength = random.Random(1), 32, 20.0
    signal = [0.0, 0.0, 0.9, 0.0, 0.0, -0.5, 0.0, 0.0]
    sensing = [[round(rng.gauss(0, 3), 1) for _ in signal] for _ in range(count)]
    magnitudes = [round(abs(rng.gauss(dot(row, signal), 0.2)), 3) for row in sensing]

    def potential(z: Vector) -> float:
        # Of the two mirror images, the one whose largest entry is positive.
        if dot(z, signal) < 0:
            return math.inf
        pairs = zip(sensing, magnitudes, strict=True)
        misfit = sum((dot(row, z) ** 2 - y**2) ** 2 for row, y in pairs)
        return misfit / (2 * count) + strength * sum(map(abs, z))

    constants = [
        f"SENSING: [[f32; {len(signal)}]; {count}] = {sensing}",
        f"MAGNITUDES: [f32; {count}] = {magnitudes}",
        f"STRENGTH: f32 = {strength}",
    ]
    names = [f"z[{index}]" for index in range(len(signal))]
    write("phase-retrieval", constants, names, posterior(potential, signal, [0.05] * len(signal)))


if __name__ == "__main__":
    calibration()
    phase_retrieval()
