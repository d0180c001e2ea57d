"""The three papers' experiments. Most need DFCM_DATA. The swarm's curves go to swarm-curves.png."""

import numpy as np
from datasets import ellipsoids, labelled, misclassified
from harness import heading, row, run
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from dfcm import KMFCM, FuzzyCMeans, PSOFuzzyCMeans, divide_and_conquer


def uci(*names):
    sets = {
        "iris": load_iris(return_X_y=True),
        "wine": load_wine(return_X_y=True),
        **labelled("uci"),
    }
    return {name: sets[name] for name in names if name in sets}


def divide(seed):
    """Divide and conquer against a random start: wins, ties and losses by the final objective"""
    heading("Data", "As published", "dfcm's default")
    published = {
        "m": 2,
        "subset_init": "random",
        "matching": "paper",
        "subset_size": None,
        "n_repeats": 5,
    }
    sets = {name: data for name, data in labelled("sipu").items() if name != "birch1"}
    totals = np.zeros((2, 3), int)
    for name, (X, y) in (uci("iris") | sets).items():
        c, tally = y.max() + 1, np.zeros((2, 3), int)
        for s in range(seed, seed + 20):
            random = FuzzyCMeans(c, m=2, init="random", random_state=s).fit(X).objective_
            start = divide_and_conquer(X, c, random_state=s, **published).centers
            for k, init in enumerate([start, "divide-and-conquer"]):
                ratio = FuzzyCMeans(c, m=2, init=init, random_state=s).fit(X).objective_ / random
                tally[k, np.digitize(ratio, [1 - 1e-4, 1 + 1e-4])] += 1
        totals += tally
        row(name, *(" / ".join(map(str, line)) for line in tally))
    row("All", *(" / ".join(map(str, line)) for line in totals))


def swarm(seed):
    """FCM and the two swarms as published: means of ten runs"""
    heading("Data", "Method", "Accuracy, %", "Iterations", "Objective / FCM's")
    paper = {"m": 2, "init": "paper", "refine": False, "search": "all"}
    methods = {
        "FCM": lambda c: FuzzyCMeans(c, m=2, init="random"),
        "FCM-PSO": lambda c: PSOFuzzyCMeans(c, variant="basic", **paper),
        "IFCM-PSO": lambda c: PSOFuzzyCMeans(c, **paper),
        "IFCM-PSO, dfcm's default": PSOFuzzyCMeans,
    }
    sets, figure = uci("iris", "wine", "bcw"), Figure((12, 3.5), layout="constrained")
    for axes, (name, (X, y)) in zip(figure.subplots(1, len(sets)), sets.items(), strict=True):
        best = FuzzyCMeans(y.max() + 1, m=2, tol=1e-9, random_state=seed).fit(X).objective_
        for method, make in methods.items():
            models = [make(y.max() + 1).set_params(random_state=seed + s).fit(X) for s in range(10)]
            curves = [
                getattr(model, "swarm_history_", model.objective_history_) for model in models
            ]
            accuracy = np.mean(
                [100 - 100 * misclassified(model.labels_, y) / len(y) for model in models]
            )
            ratio = np.mean([model.objective_ / best for model in models])
            row(name, method, accuracy, np.mean([len(curve) for curve in curves]), f"{ratio:.3f}")
            axes.semilogy(curves[0], label=method)
        axes.set(title=name, xlabel="Iteration", ylabel="Objective")
    axes.legend()
    figure.savefig("swarm-curves.png")


def kmfcm(seed):
    """Misclassified rows, with the count in brackets where it is chosen"""
    sets = uci("iris", "wine", "pima")
    heading("Method", *sets)
    paper = {"init": "closest-pair", "distance": "log-determinant", "criterion": "gd", "m": 2}
    methods = {
        "FCM, raw": lambda X, c: FuzzyCMeans(c, m=2, random_state=seed).fit(X),
        "FCM, standardised": lambda X, c: FuzzyCMeans(c, m=2, random_state=seed).fit(scale(X)),
        "KMFCM, the paper's parts, true count": lambda X, c: KMFCM(
            c, random_state=seed, **paper
        ).fit(X),
        "KMFCM, the paper's parts": lambda X, c: KMFCM(random_state=seed, **paper).fit(X),
        "KMFCM, defaults": lambda X, c: KMFCM(random_state=seed).fit(X),
    }
    for method, fit in methods.items():
        models = [(fit(X, y.max() + 1), y) for X, y in sets.values()]
        row(
            method,
            *(
                f"{misclassified(model.labels_, y)}"
                + f" ({model.n_clusters_})" * isinstance(model.n_clusters, str)
                for model, y in models
            ),
        )


def every_set(seed):
    """KMFCM's defaults on every labelled set"""
    heading("Data", "Classes", "Count", "Misclassified, %", "Resolves")
    sets = labelled("uci", "ellipsoid", "sipu") | {"wdbc": load_breast_cancer(return_X_y=True)}
    for name, (X, y) in sets.items():
        model = KMFCM(random_state=seed).fit(X)
        resolves = (
            "no"
            if {"unresolved", "no_count_resolves"} & {f.code for f in model.findings_}
            else "yes"
        )
        row(
            name,
            y.max() + 1,
            model.n_clusters_,
            f"{100 * misclassified(model.labels_, y) / len(y):.1f}",
            resolves,
        )


def generated(seed):
    """KMFCM's defaults on generated ellipsoids, against GaussianMixture given the count"""
    heading("Elongation", "True count", "KMFCM's errors, %", "GaussianMixture's errors, %")
    rng = np.random.default_rng(seed)
    for length in (3, 6), (8, 20):
        results = []
        for k in range(42):
            X, y = ellipsoids(rng.integers(2, 7), 2 + k % 14, rng.integers(2**31), length=length)
            model, mixture = (
                KMFCM(random_state=seed).fit(X),
                GaussianMixture(y.max() + 1, n_init=10, random_state=seed),
            )
            errors = (
                100 * misclassified(labels, y) / len(y)
                for labels in (model.labels_, mixture.fit_predict(X))
            )
            results.append([model.n_clusters_ == y.max() + 1, *errors])
        right, *errors = np.mean(results, axis=0)
        row("{} to {}".format(*length), f"{round(right * 42)}/42", *(f"{e:.2f}" for e in errors))


if __name__ == "__main__":
    run(__doc__, divide, swarm, kmfcm, every_set, generated)
