"""The model protocol. A new model subclasses `Model`, and overrides what differs from plain FCM."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import MASS, SUM, DenseEuclidean, step_centers
from dfcm.kernels.search import Search, search
from dfcm.kernels.sweep import SQUARES

HARD = 1.0  # the m of k-means, whose centres cannot collapse onto each other

#: Every model's class, by the name that `metric=` and saved files know it by.
MODELS: dict[str, type["Model"]] = {}

M = TypeVar("M", bound="Model")

# A model in NumPy gets so many rows at once that rows x clusters x features stays small.
_RUN_VALUES, _SHORTEST_RUN, _LONGEST_RUN = 2**19, 2**10, 2**13
_STORED_AS = {"noise": "squared_noise_distance"}


@dataclass
class Totals:
    """What a pass adds up: the model's own sums, and the objective."""

    sums: Array
    objective: float

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.sums + other.sums, self.objective + other.objective)

    def __iadd__(self, other: "Totals") -> Self:
        self.sums += other.sums
        self.objective += other.objective
        return self


class Fits(NamedTuple):
    """How each row fits. Distances are squared, and count the noise cluster."""

    labels: Array
    lines: Array  # 3 x rows: its share of the objective at weight 1, and its two nearest centres

    @property
    def nearest(self) -> Array:
        return self.lines[1]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Model:
    """Clusters, and the way that rows are shared among them. A model is never changed in place.

    The first group of methods is the method's mathematics. They get float64 rows with NaN at
    gaps, none of them empty. Everything that dfcm does with a model follows from them.
    """

    centers: Array  # (clusters, features), float64
    m: float
    noise: float = 0.0  # the noise cluster's squared distance from every row; 0 for none

    name: ClassVar[str]
    exponent: ClassVar[float] = 0.5  # the distance that users see is the squared one to this power
    units: ClassVar[str | None] = None  # those of the centres, if not the input's
    correctable: ClassVar[bool] = False  # whether it gives a `correction`
    has_typicalities: ClassVar[bool] = False
    is_round: ClassVar[bool] = True  # whether the plain distance to a centre tells a row's cluster
    margin_power: ClassVar[float] = 1.0  # D to it grows evenly with the way from a border
    _on_sphere: ClassVar[bool] = False
    _has_own_rule: ClassVar[bool] = False  # for memberships, or else FCM's compiled one serves

    def __init_subclass__(cls) -> None:
        rule = "memberships", "shares", "row_costs"
        cls._has_own_rule = any(getattr(cls, name) is not getattr(Model, name) for name in rule)
        if "name" in vars(cls):
            MODELS[cls.name] = cls

    # The mathematics.

    def squared_distances(self, rows: Matrix) -> Array:
        """D, rows x clusters."""
        table = np.empty((len(self.centers), rows.shape[0]))
        blocks.sweep(rows, None, DenseEuclidean(self.centers, HARD), table=table, content=SQUARES)
        return table.T

    def memberships(self, squares: Array) -> Array:
        """u from D, whose last column is the noise cluster if there is one. m is above 1."""
        return blocks.sweep_table(squares, squares.shape[1], self.m, False)[0]

    def shares(self, u: Array) -> Array:
        """How much each row counts toward each cluster, at weight 1."""
        return u**self.m

    def row_costs(self, squares: Array, u: Array) -> Array:
        """Each row's part of the objective, at weight 1."""
        return (self.shares(u) * squares).sum(axis=1)  # type: ignore[no-any-return]

    def sums(self, rows: Array, shares: Array) -> Array:
        """What `updated` needs of these rows, in a form that adds up. `shares` are weighted."""
        seen = ~np.isnan(rows)
        shares = shares * (rows.shape[1] / seen.sum(axis=1, keepdims=True))
        mass = np.einsum("ji,jf->if", shares, seen)  # BLAS would round as its threads fall
        total = np.einsum("ji,jf->if", shares, np.where(seen, rows - self.centers[0], 0))
        sums = np.empty((2, *mass.shape))
        sums[SUM], sums[MASS] = total - mass * (self.centers - self.centers[0]), mass
        return sums

    def updated(self, sums: Array) -> Self:
        """The model one step on. By default each centre moves to its rows' weighted mean."""
        centers = self.centers.copy()
        step_centers(np.ascontiguousarray(sums), centers, self._on_sphere)
        return self.replaced(centers=centers)

    def center_distances(self, other: Self) -> Array:
        """How far each of its clusters is from each of `other`'s. Subsets are matched by this."""
        return np.sqrt(self.squared_distances(other.centers).T)

    def averaged(self, centers: Array, weights: Array, firsts: Array) -> Array:
        """The weighted mean of each group of centres. Groups are runs, which begin at `firsts`.

        It is one step from the group's heaviest member, with the members as the rows.
        """
        means = []
        for members, own in zip(
            *(np.split(k, firsts[1:]) for k in (centers, weights)), strict=True
        ):
            one = self.with_centers(members[[own.argmax()]])
            means.append(one.updated(one.sums(members, own[:, None])).centers[0])
        return np.array(means)

    def shift(self, centers: Array) -> float:
        """The longest move on the way to these centres, which the tolerance is compared with."""
        moves = (centers - self.centers) * self.scales
        return float((moves * moves).sum(axis=1).max() ** 0.5)

    def calibrated(self, rows: Matrix, weights: Array) -> Self:
        """The model with what it learns once, from a sample, and holds fixed from then on."""
        return self

    def curvature(self, sums: Array) -> Array | None:
        """Half the objective's second derivative along each coordinate of the centres.

        A model whose step is the gradient over this gets quasi-Newton steps by giving it.
        """
        return None

    def correction(self, exact: Totals, own: Totals, damping: float) -> Callable[["Model"], Totals]:
        """What to add to a sample's totals near this model, where they are `own` and not `exact`.

        A model that gives this and its curvature takes most steps on a sample. `damping` is the
        share by which the sample's curvature may be off.
        """
        raise NotImplementedError

    # Its shape. A model that keeps more for each cluster than a centre overrides the first two.

    def with_centers(self, centers: Array) -> Self:
        """The same kind of model, with any number of clusters at these centres."""
        return self.replaced(centers=np.array(self.projected(centers), np.float64, order="C"))

    def reordered(self, order: Array) -> Self:
        return self.replaced(centers=self.centers[order])

    def moved(self, centers: Array) -> Self:
        """The same clusters at other centres. Each keeps whatever else the model holds for it.

        Its own centres in another order renumber the clusters, so all of that follows them.
        """
        if (order := self.order_of(centers)) is not None:
            return self.reordered(order)
        return self.replaced(centers=np.array(self.projected(centers), np.float64, order="C"))

    def order_of(self, centers: Array) -> Array | None:
        """Where these centres are among its own, if they are those in some order."""
        places = {center.tobytes(): i for i, center in enumerate(self.centers)}
        order = [places.get(center.tobytes(), -1) for center in centers]
        return np.array(order) if sorted(order) == list(range(len(self.centers))) else None

    def replaced(self, **fields: Any) -> Self:
        """As `dataclasses.replace`, which would take a twentieth of a small fit."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, **fields)
        return other

    def with_m(self, m: float) -> Self:
        return self.replaced(m=float(m))

    def projected(self, rows: Matrix) -> Matrix:
        """Rows, moved to where centres may lie."""
        return rows

    @property
    def scales(self) -> Array | float:
        """The factor for each feature that makes lengths along all of them comparable."""
        return 1.0

    @property
    def least_radius(self) -> float:
        """The root mean square radius of its narrowest cluster, after `scales`; 0 if unknown."""
        return 0.0

    @property
    def plain(self) -> Any:
        """Its centres under the plain distance that validity indices and figures use."""
        return MODELS["euclidean"](self.centers, self.m, self.noise)

    @property
    def central(self) -> "Model":
        """The model under which a cluster's nearest rows are its most typical."""
        return self

    @property
    def distance_name(self) -> str:
        return self.name

    def views(self) -> list[Callable[[Array], Array] | None]:
        """Maps of the rows, in any of which the plain distance may show its clusters as groups."""
        return [None]

    def attributes(self) -> dict[str, Any]:
        """The estimator's attributes that follow from this kind of model."""
        return {"noise_": self.noise**self.exponent or None}

    # Storage.

    def to_dict(self) -> dict[str, Any]:
        """Its name and its fields, which must be numbers, text or arrays."""
        own = {_STORED_AS.get(f.name, f.name): getattr(self, f.name) for f in fields(self)}
        return {"distance": self.name, **own}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The model that `to_dict` described, with arrays as arrays or as lists."""
        given: dict[str, Any] = {}
        for field in fields(cls):
            key = _STORED_AS.get(field.name, field.name)
            if key in stored or field.default is MISSING:
                listed = isinstance(stored[key], list | np.ndarray)
                given[field.name] = stored_numbers(stored, key) if listed else stored[key]
        given["m"], given["noise"] = float(given["m"]), float(given.get("noise", 0))
        if not given["noise"] >= 0:
            raise ValueError("the noise distance must not be negative")
        return cls(**given)

    # Passes over a block of rows. `Fused` replaces these with one compiled sweep.

    def totals(self, rows: Matrix, weights: Array | None) -> Totals:
        total = Totals(self.sums(np.ones((0, rows.shape[1])), np.ones((0, len(self.centers)))), 0.0)
        for at, run in self._runs(rows):
            shares, (_, (costs, _, _)) = self.shared(self.squared_distances(run), for_sums=True)
            if weights is not None:
                shares, costs = shares * weights[at, None], costs * weights[at]
            total = total + Totals(self.sums(run, shares), float(costs.sum()))
        return total

    def fits(self, rows: Matrix) -> Fits:
        labels, lines = np.full(rows.shape[0], -1, np.int32), np.zeros((3, rows.shape[0]))
        for at, run in self._runs(rows):
            labels[at], lines[:, at] = self.shared(self.squared_distances(run))[1]
        return Fits(labels, lines)

    def costs(self, rows: Matrix) -> Array:
        """Each row's share of the objective, at weight 1."""
        return self.fits(rows).lines[0]  # type: ignore[no-any-return]

    def assign(
        self,
        rows: Matrix,
        weights: Array | None,
        labels: Array | None = None,
        memberships: Array | None = None,
    ) -> float:
        """Fill the outputs that are given, and return the objective."""
        costs = np.zeros(rows.shape[0])
        if labels is not None:
            labels[:] = -1
        if memberships is not None:
            memberships[:] = np.nan
        for at, run in self._runs(rows):
            u, fits = self.shared(self.squared_distances(run))
            costs[at] = fits.lines[0]
            if labels is not None:
                labels[at] = fits.labels
            if memberships is not None:
                memberships[at] = u
        return float((costs * (1.0 if weights is None else weights)).sum())

    def distances(self, rows: Matrix, out: Array) -> None:
        """Fill `out`, rows x clusters, with the distances that users see."""
        out[:] = np.nan
        for at, run in self._runs(rows):
            out[at] = self.squared_distances(run) ** self.exponent

    def typicalities(self, rows: Matrix, out: Array) -> None:
        """Fill `out`, rows x clusters, for a model that `has_typicalities`."""
        raise NotImplementedError

    def searched(self, rows: Matrix, weights: Array, stages: Search, seed: int) -> Self:
        """The model after a local search on usable rows."""
        centers = self.centers.copy()
        search(self.dense(rows), weights, _Space(self), centers, stages, seed)
        return self.with_centers(centers)

    def dense(self, rows: Matrix) -> Array:
        if not isinstance(rows, np.ndarray):
            raise TypeError(f"The {self.name} distance needs dense data; got sparse rows.")
        return rows.astype(np.float64, copy=False)

    def shared(self, squares: Array, for_sums: bool = False) -> tuple[Array, Fits]:
        """From D: the memberships or, `for_sums`, the shares, and how each row fits."""
        c = len(self.centers)
        if self.noise:
            squares = np.column_stack([squares, np.full(len(squares), self.noise)])
        table, labels, lines = blocks.sweep_table(squares, c, self.m, for_sums)
        if self._has_own_rule and self.m != HARD:
            top = (u := self.memberships(squares)).argmax(axis=1)
            labels, lines[0] = np.where(top < c, top, -1), self.row_costs(squares, u)
            table = (self.shares(u) if for_sums else u)[:, :c]
        return table, Fits(labels, lines)

    def _runs(self, rows: Matrix) -> Iterator[tuple[Array | slice, Array]]:
        """Some usable rows at a time: their places and their values."""
        blocks.check_shape(rows := self.dense(rows), None, self.centers.shape[1])
        length = min(max(_RUN_VALUES // self.centers.size, _SHORTEST_RUN), _LONGEST_RUN)
        for start in range(0, len(rows), length):
            if np.isfinite(run := rows[start : start + length]).all():
                yield slice(start, start + length), run
            elif np.isinf(run).any():
                raise blocks.infinite_value(run)
            elif len(usable := np.flatnonzero(~np.isnan(run).all(axis=1))):
                yield start + usable, run[usable]


class _Space(NamedTuple):
    """`kernels.search.KernelSpace`, for any model."""

    model: Model

    def step(self, rows: Array, weights: Array, centers: Array) -> float:
        model = self.model.with_centers(centers)
        totals = model.totals(rows, weights)
        centers[:] = model.updated(totals.sums).centers
        return totals.objective

    def measure(
        self, rows: Array, weights: Array, centers: Array, labels: Array, out: Array
    ) -> None:
        model = self.model.with_centers(centers)
        if len(labels):
            labels[:], out[:] = model.fits(rows)
        else:
            out[:] = model.squared_distances(rows).T

    def place(self, rows: Array, j: int, center: Array, reach: float, out: Array) -> None:
        out[:] = center + reach * np.nan_to_num(rows[j] - center)


def stored_numbers(
    stored: Mapping[str, Any], key: str, shape: tuple[int, ...] | None = None
) -> Array:
    values = np.array(stored[key], np.float64, order="C")
    if not np.isfinite(values).all() or shape not in (None, values.shape):
        raise ValueError(f"{key} holds the wrong numbers")
    return values


def from_dict(stored: Mapping[str, Any]) -> Model:
    """The model that `to_dict` described, of whichever class."""
    centers = np.array(stored["centers"], np.float64)
    if centers.ndim != 2 or not centers.size or not stored_numbers(stored, "m", ()) > 1:
        raise ValueError("it needs a table of centres and an m above 1")
    if stored["distance"] not in MODELS:
        raise ValueError(f"import the file that defines the distance {stored['distance']!r} first")
    return MODELS[stored["distance"]].from_dict(stored)


def metrics() -> list[str]:
    """The names of the models that need nothing but centres, and so can be a `metric`."""
    return [
        name
        for name, kind in MODELS.items()
        if {f.name for f in fields(kind) if f.default is MISSING} == {"centers", "m"}
    ]
