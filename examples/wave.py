"""Kernel ridge on a synthetic wave, then kernel logistic on diabetes. docs/wave.md discusses the results."""

import numpy as np
from matplotlib.figure import Figure
from study import Service, command_line, ref

parser = command_line(__doc__)
parser.add_argument("--rows", type=int, default=100, help="the rows to train on")
parser.add_argument("--noise", type=float, default=0.1, help="the noise's standard deviation")
parser.add_argument("--frequency", type=float, default=3, help="the wave's cycles between 0 and 1")
parser.add_argument("--density", type=int, default=8, help="the grid's values in each power of ten")
parser.add_argument("--seed", type=int, default=0, help="draws another sample")
options = parser.parse_args()
service = Service(options.url, options.out)
GRID = {
    "gamma": {"min": 1, "max": 1e3, "count": 3 * options.density + 1},
    "ridge": {"min": 1e-8, "max": 1, "count": 8 * options.density + 1},
}


def truth(x):
    return x - 1.2 * x**2 - 0.8 * x**3 + 0.6 * np.cos(2 * np.pi * options.frequency * x**3)


def sample(rows):
    random = np.random.default_rng(options.seed)
    x = random.uniform(size=rows)
    return {"x": x.tolist(), "y": (truth(x) + random.normal(0, options.noise, rows)).tolist()}


def fit(label, rows=options.rows, folds=None, **settings):
    """The result, with its curve. Prints the curve's distance from the true one."""
    cv = folds and {"scheme": "kfold", "folds": min(folds, rows)}
    estimator = {"kind": "kernel_ridge", **settings}
    data = sample(rows)
    along = np.linspace(min(data["x"]), max(data["x"]), 400)
    result = service.fit(model="wave-study", data=data, target="y", estimator=estimator, cv=cv)
    curve = np.array(service.post(f"models/{ref(result)}/predict", X=along.tolist())["predictions"])
    chosen, error = result["estimator"], f"{result['cv']['mse']:.4f}" if folds else ""
    miss = np.sqrt(np.mean((curve - truth(along)) ** 2))
    print(f"| {label} | {chosen['gamma']:.3g} | {chosen['ridge']:.2g} | {error} | {miss:.3g} |")
    return result | {"label": label, "along": along, "curve": curve}


def draw(name, *results):
    """A panel for each fit. The service cannot draw the true curve, which only this script knows."""
    figure, data = Figure(figsize=(10, 2.9), layout="constrained"), sample(options.rows)
    for axes, result in zip(figure.subplots(1, len(results), sharey=True), results, strict=True):
        axes.plot(data["x"], data["y"], "o", color="#7b8794", markersize=3, alpha=0.6, markeredgewidth=0)
        axes.plot(result["along"], truth(result["along"]), "--", color="#1f2933", linewidth=1, label="True curve")
        axes.plot(result["along"], result["curve"], color="#1560bd", linewidth=1.8, label="Fit")
        axes.set(title=result["label"], ylim=(min(data["y"]) - 0.3, max(data["y"]) + 0.3))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(options.out / f"{name}.png", dpi=120)


print("| Fit | Gamma | Ridge | CV error | Distance from the truth |\n|---|--:|--:|--:|--:|")

draw("wave-ridge", *(fit(f"Ridge {ridge:g}", gamma=100, ridge=ridge) for ridge in (10, 0.01, 1e-10)))
draw("wave-gamma", *(fit(f"Gamma {gamma:g}", gamma=gamma, ridge=0.01) for gamma in (3, 100, 10_000)))

tuned = fit("10 folds", folds=10, **GRID)
service.plot(tuned, "cv", "wave-cv", setting=["ridge", "gamma"])
service.plot(tuned, "cv", "wave-folds", setting="ridge")
draw("wave-tuned", fit("No ridge", gamma=100, ridge=0), tuned)
for folds in (2, 5, 20):
    fit(f"{folds} folds", folds=folds, **GRID)
for rows in (options.rows // 2, options.rows * 4, options.rows * 16):
    fit(f"{rows:,} rows", rows=rows, folds=10, **GRID)

descents = [fit(f"{steps:,} steps", gamma=100, ridge=0.01, descent={"steps": steps}) for steps in (10, 1000, 100_000)]
draw("wave-descent", *descents, fit("Direct solve", gamma=100, ridge=0.01))

diabetes = service.fit(
    model="diabetes-study", data=service.upload("pima.csv"), target="type", estimator={"kind": "kernel_logistic"}
)
service.plot(diabetes, "fit", "diabetes-surface", surface=["glu", "bmi"])
service.plot(diabetes, "residuals", "diabetes-residuals")
print("\nDiabetes, held out: log-loss {log_loss:.3f}, accuracy {accuracy:.3f}, AUC {auc:.3f}".format(**diabetes["cv"]))
