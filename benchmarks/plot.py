"""The plot of docs/performance.md."""


def times(panels: dict[str, dict[str, float]], file: str) -> None:
    """Draw each panel's seconds as bars. The first bar of each is ours."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(panels), 2.4), layout='constrained')
    for axes, (title, seconds) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        colours = ['#1f6feb', *['#9aa4b1'] * (len(seconds) - 1)]
        bars = axes.barh(list(seconds), [one * 1e3 for one in seconds.values()], color=colours)
        axes.bar_label(bars, fmt='%.2f', padding=3)
        axes.set(title=title, xlabel='ms a query, on one core (less is better)')
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[['top', 'right']].set_visible(False)
    figure.savefig(file, dpi=110)
