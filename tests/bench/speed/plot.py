"""Plots the latencies of Rensou and its peers on a logarithmic scale."""

from matplotlib.figure import Figure

SYSTEMS = "blend", "ALS", "item-kNN"
LOAD_PATTERNS = "paced", "back to back"
PANELS = {
    "Tag query, median": [
        *(f"{name} tag: {pattern}" for name in SYSTEMS for pattern in LOAD_PATTERNS),
        "clusters tag: in process",
    ],
    "Home recommendations, median": [
        f"{name} home: {pattern}" for name in SYSTEMS for pattern in LOAD_PATTERNS
    ],
    "Until an event affects results": [
        "event to another user's result",
        "ALS: refit",
        "item-kNN: refit",
    ],
}


def plot_results(results, file):
    figure = Figure((8, 6), layout="constrained")
    for axes, (title, labels) in zip(
        figure.subplots(3, sharex=True, height_ratios=[*map(len, PANELS.values())]),
        PANELS.items(),
        strict=True,
    ):
        labels = [label for label in reversed(labels) if label in results]
        values = [
            results[label].get("median ms") or results[label]["seconds"] * 1000 for label in labels
        ]
        colours = ["#999" if label.startswith(("ALS", "item")) else "#2a6f97" for label in labels]
        axes.bar_label(
            axes.barh(labels, values, color=colours, log=True), fmt="{:,.6g} ms", padding=3
        )
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xlim(0.01, 1e6)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=110)
