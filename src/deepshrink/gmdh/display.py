"""A fitted network in words and pictures: its formula, its layer table and its diagram."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deepshrink.gmdh.committee import Committee
from deepshrink.gmdh.network import Network
from deepshrink.panels import Chart, Diagram, Grid, Listing, Panel

_LINE_WIDTH = 88
_MOST_LINES_IN_A_PANEL = 60
_MOST_DIAGRAMS = 3


@dataclass(frozen=True)
class Picture:
    """A named model. An input is (value - centre) / scale; a score, slope * output + offset."""

    committee: Committee
    names: list[str]
    centres: np.ndarray
    scales: np.ndarray
    outputs: list[str]
    slope: float
    offsets: np.ndarray
    link: str  # from scores to predictions: "identity", "clip" or "logistic"
    stacked: bool


def formula(picture: Picture, digits: int) -> str:
    """One equation for each output of linear neurons; one for each neuron if they are quadratic."""
    if (affine := picture.committee.affine) is None:
        lines = _neuron_equations(picture, digits)
    else:
        lines = [_affine_equation(picture, k, terms, digits) for k, terms in enumerate(affine)]
    return "\n".join(lines + _link_equations(picture))


def panels(
    picture: Picture, layers: pd.DataFrame, history: pd.DataFrame, criterion: str
) -> list[Panel]:
    error = f"Validation {criterion.upper()}"
    curves = history.pivot(index="layer", columns="class", values="error")
    curves = curves.set_axis([error], axis=1) if len(picture.outputs) == 1 else curves
    lines = formula(picture, 4).splitlines()
    if len(lines) > _MOST_LINES_IN_A_PANEL:
        n_more = len(lines) - _MOST_LINES_IN_A_PANEL
        lines = [*lines[:_MOST_LINES_IN_A_PANEL], f"... and {n_more:,} more lines: see formula()"]
    inputs = "the models' predictions" if picture.stacked else "the selected features"
    return [
        Grid(
            "Layers",
            "Each neuron predicts the outcome from two inputs. The best neurons of a layer survive "
            "and feed the next. The error helped to choose the model, so it flatters it.",
            layers.rename(columns=str.capitalize).rename(columns={"Error": error}),
        ),
        Chart(
            "Error by layer",
            "The network ends where more layers no longer lower the error on validation rows.",
            curves.rename_axis(index="Layer", columns=None).reset_index(allow_duplicates=True),
            error,
        ),
        *(_diagram(picture, k) for k in range(min(len(picture.outputs), _MOST_DIAGRAMS))),
        Listing("Formula", f"The whole model, in terms of {inputs}.", "\n".join(lines)),
    ]


def _score_name(picture: Picture, output: int) -> str:
    return "y" if picture.link == "identity" else f"score({picture.outputs[output]})"


def _link_equations(picture: Picture) -> list[str]:
    if picture.link == "identity":
        return []
    if len(picture.outputs) > 1:
        share = "exp(score(class))" if picture.link == "logistic" else "clip(score(class), 0, 1)"
        return [f"P(class) is proportional to {share}"]
    score = _score_name(picture, 0)
    value = f"1 / (1 + exp(-{score}))" if picture.link == "logistic" else f"clip({score}, 0, 1)"
    return [f"P({picture.outputs[0]}) = {value}"]


def _affine_equation(picture: Picture, output: int, affine: np.ndarray, digits: int) -> str:
    effects = picture.slope * affine[1:]
    coef = effects / picture.scales
    at_origin = picture.slope * affine[0] + picture.offsets[output]
    terms = [(coef[k], picture.names[k]) for k in np.argsort(-np.abs(effects), kind="stable")]
    total = _sum(at_origin - coef @ picture.centres, terms, digits)
    return f"{_score_name(picture, output)} = {total}"


def _neuron_equations(picture: Picture, digits: int) -> list[str]:
    inputs = [f"z{k + 1}" for k in range(len(picture.names))]
    lines = [
        f"{short} = ({name} {_signed(-centre, digits)}) / {scale:.{digits}g}"
        for short, name, centre, scale in zip(
            inputs, picture.names, picture.centres, picture.scales, strict=True
        )
    ]
    count = 0
    for output, networks in enumerate(picture.committee.networks):
        ends = []
        for share, network in zip(picture.committee.shares, networks, strict=True):
            fed = inputs
            for layer in network.layers:
                names = [f"n{count + k + 1}" for k in range(len(layer.pairs))]
                count += len(names)
                for name, (i, j), coef in zip(names, layer.pairs, layer.coef, strict=True):
                    u, v = fed[i], fed[j]
                    terms = zip(coef[1:], (u, v, f"{u} * {v}", f"{u}^2", f"{v}^2"), strict=False)
                    value, (low, high) = _sum(coef[0], terms, digits), layer.bounds
                    if np.isfinite(low):
                        value = f"clip({value}, {low:.{digits}g}, {high:.{digits}g})"
                    lines.append(f"{name} = {value}")
                fed = names
            ends += [(picture.slope * share / len(fed), name) for name in fed]
        total = _sum(picture.offsets[output], ends, digits)
        lines.append(f"{_score_name(picture, output)} = {total}")
    return lines


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"


def _sum(constant: float, terms: Iterable[tuple[float, str]], digits: int) -> str:
    """The sum as text, continued on indented lines where it is long."""
    lines = [f"{constant:.{digits}g}"]
    for factor, name in terms:
        if factor:
            term = f" {_signed(factor, digits)} * {name}"
            if len(lines[-1]) + len(term) > _LINE_WIDTH:
                lines.append("   ")
            lines[-1] += term
    return "\n".join(lines)


def _diagram(picture: Picture, output: int) -> Diagram:
    network, n_others = picture.committee.networks[output][0], len(picture.committee.shares) - 1
    title = "Network" if len(picture.outputs) == 1 else f"Network for {picture.outputs[output]}"
    caption = "The inputs on the left are joined in pairs, layer by layer, into the prediction."
    if len(network.layers) == picture.stacked:
        caption = "No pair did better than the models on the left, which give the prediction."
    if n_others:
        caption += f" The model averages this network with {n_others} grown on parts of the rows."
    return Diagram(title, caption, *_nodes_and_edges(network, picture, output))


def _nodes_and_edges(
    network: Network, picture: Picture, output: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    nodes: list[tuple[int, float, str]] = []
    edges: list[tuple[int, int, str]] = []

    def add_column(labels: list[str]) -> np.ndarray:
        x = nodes[-1][0] + 1 if nodes else 0
        nodes.extend((x, (len(labels) - 1) / 2 - k, label) for k, label in enumerate(labels))
        return np.arange(len(nodes) - len(labels), len(nodes))

    fed = add_column([picture.names[k] for k in network.inputs])
    # An ensemble's layer 0 only passes on its inputs, in order.
    for depth, layer in enumerate(network.among(network.inputs).layers[picture.stacked :], 1):
        places = add_column([f"{depth}.{k + 1}" for k in range(len(layer.pairs))])
        for place, pair in zip(places, fed[layer.pairs], strict=True):
            edges += [(source, place, "") for source in np.unique(pair)]
        fed = places
    (end,) = add_column([_score_name(picture, output)])
    edges += [(source, end, "") for source in fed]
    return (
        pd.DataFrame(nodes, columns=["x", "y", "label"]),
        pd.DataFrame(edges, columns=["source", "target", "label"]),
    )
