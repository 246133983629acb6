"""Draws the README's table of speeds as docs/figures/speed.svg."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[2]
ROW = re.compile(r"^\| (.+) \| (.+) \| (([\d.]+)x(?: to ([\d.]+)x)?) \|$", re.MULTILINE)
WIN, MIXED = "#0072b2", "#d55e00"


def main() -> None:
    rows = ROW.findall((ROOT / "README.md").read_text().replace("`", ""))
    # Text stays text, and the same table gives the same file.
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "sgtula", "font.size": 9}
    plt.rcParams["figure.constrained_layout.w_pad"] = 0.2
    figure, axes = plt.subplots(figsize=(8.5, 0.7 + 0.24 * len(rows)), layout="constrained")
    for place, (_, _, text, low, high) in enumerate(rows):
        ends = [float(low), float(high or low)]
        axes.plot(ends, [place] * 2, "o-", linewidth=3, color=WIN if ends[0] >= 1 else MIXED)
        axes.annotate(text, (max(ends[1], 1), place), (8, -3), textcoords="offset points")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xscale="log", xlim=(0.6, 45), xlabel="times as fast, on two Zen 3 cores or the GPU named"
    )
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.set_yticks(range(len(rows)), [f"{work}, against {peer}" for work, peer, *_ in rows])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/figures/speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
