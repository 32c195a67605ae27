"""The default on tables as they come, over HTTP: beside CatBoost, a quantile forest and exponential smoothing."""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from quantile_forest import RandomForestQuantileRegressor
from scipy.stats import gmean
from sklearn.metrics import log_loss

from benchmarks import dependent_tables, raw_tables
from benchmarks.harness import Result, columns, peak_megabytes, timed

QUIET = {"verbose": 0, "allow_writing_files": False}
QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
NEW = {"kind": "prediction"}


def _json(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def _mean(ratios):
    """No ratio counts for less than a half, so that a few smooth tables cannot carry the mean."""
    return gmean(np.clip(ratios, 0.5, None))


def _boosted(model, train, test, target):
    """The seconds of the fit, and the test rows as the fitted model takes them."""
    text = [name for name in train.drop(columns=target) if train[name].dtype.kind not in "if"]
    x, queries = (
        frame.drop(columns=target).astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, "NA"))
        for frame in (train, test)
    )
    return timed(lambda: model.fit(x, train[target], cat_features=text), most=1)[0], queries


def _regression(service, work, catalogue, most, aims):
    runs = []
    for name, train, test, target in raw_tables.splits(catalogue, most):
        seconds, result = timed(service.fit(_json(train), target=target), most=1)
        error = service.call("/v1/models/bench/score", data=_json(test))()["rmse"]
        peer_seconds, queries = _boosted(peer := CatBoostRegressor(**QUIET), train, test, target)
        peer_error = np.sqrt(np.mean((peer.predict(queries) - test[target]) ** 2))
        runs.append((name, seconds, peer_seconds, error / peer_error, result["held_out"]["rows"]["rmse"] / error))
    names, seconds, peer_seconds, ratios, reported = map(np.array, zip(*runs, strict=True))
    answer = (
        f"test RMSE {_mean(ratios):.3f} of the peer's; lower on {np.sum(ratios < 1)}; at most {ratios.max():.2f} "
        f"({names[ratios.argmax()]}); `held_out` is {np.median(np.abs(reported - 1)):.0%} off on the median table"
    )
    met = _mean(ratios) <= aims[0] and ratios.max() <= aims[1] and np.mean(ratios < 1) >= aims[2]
    return Result(f"{len(runs)} {work}", "CatBoost", gmean(seconds), gmean(peer_seconds), 2, answer, met)


def small(service):
    yield _regression(service, "small tables", raw_tables.SMALL, 2_000, (0.9, 1.15, 0.85))


def more(service):
    yield _regression(service, "more small tables", raw_tables.MORE_SMALL, 2_000, (0.9, 1.15, 0.85))
    yield _regression(service, "more large tables", raw_tables.MORE_LARGE, 100_000, (0.85, 1.05, 0))


def large(service):
    yield _regression(service, "large tables", raw_tables.LARGE, 100_000, (0.85, 1.05, 0))


def unseen(service):
    yield _regression(service, "unseen small tables", raw_tables.UNSEEN_SMALL, 2_000, (0.9, 1.15, 0.85))
    yield _regression(service, "unseen large tables", raw_tables.UNSEEN_LARGE, 100_000, (0.85, 1.05, 0))


def classes(service):
    runs = []
    for _, train, test, target in raw_tables.splits(raw_tables.CLASSES):
        seconds, _ = timed(service.fit(_json(train), target=target), most=1)
        loss = service.call("/v1/models/bench/score", data=_json(test))()["log_loss"]
        peer_seconds, queries = _boosted(peer := CatBoostClassifier(**QUIET), train, test, target)
        runs.append((seconds, peer_seconds, loss / log_loss(test[target], peer.predict_proba(queries))))
    seconds, peer_seconds, ratio = gmean(runs)
    answer = f"test log-loss {ratio:.3f} of the peer's; at most {np.max(runs, axis=0)[2]:.2f}"
    yield Result(f"{len(runs)} tables of classes", "CatBoost", seconds, peer_seconds, 1, answer, ratio <= 1)


def _pinball(y, found):
    errors = y[:, None] - found
    return np.mean(np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors))


def _forest(train, test, target):
    x = pd.get_dummies(pd.concat([train, test]).drop(columns=target)).astype(float)
    x = x.fillna(x[: len(train)].median()).to_numpy()
    forest = RandomForestQuantileRegressor(min_samples_leaf=3, max_features=0.5, max_samples_leaf=None, random_state=0)
    return forest.fit(x[: len(train)], train[target]).predict(x[len(train) :], quantiles=QUANTILES.tolist())


def _quantiles(service, train, test, target):
    fit, predict = service.fit(_json(train), target=target), service.predict(_json(test), quantiles=QUANTILES)
    seconds, reply = timed(lambda: fit() and predict(), most=1)
    found, y = np.array([*reply["quantiles"].values()]).T, test[target].to_numpy()
    peer = CatBoostRegressor(loss_function=f"MultiQuantile:alpha={','.join(map(str, QUANTILES))}", **QUIET)
    peer_seconds, queries = _boosted(peer, train, test, target)
    ratios = [_pinball(y, found) / _pinball(y, each) for each in (peer.predict(queries), _forest(train, test, target))]
    return seconds, peer_seconds, *ratios, np.mean(y < found[:, 0]), np.mean(y > found[:, -1])


def quantiles(service):
    runs = [_quantiles(service, *split[1:]) for split in raw_tables.splits(raw_tables.SMALL)]
    seconds, peer_seconds, boosted, forest, below, above = np.transpose(runs)
    answer = (
        f"pinball loss {_mean(boosted):.2f} of the peer's, {_mean(forest):.2f} of a quantile forest's; "
        f"a 90% interval misses {below.mean():.1%} below and {above.mean():.1%} above"
    )
    met = _mean(boosted) <= 0.85 and _mean(forest) < 1 and np.allclose([below.mean(), above.mean()], 0.05, 0, 0.015)
    work = f"Five quantiles, {len(runs)} small tables"
    yield Result(work, "CatBoost `MultiQuantile`", gmean(seconds), gmean(peer_seconds), None, answer, met)


def _covered(reply, y):
    return np.mean((np.array(reply["lower"]) <= y) & (y <= np.array(reply["upper"])))


def panels(service):
    for named in False, True:
        ratios, shares, times = {}, [], []
        for name, splits, target, subject in dependent_tables.panels():
            errors = []
            for train, test in splits:
                seconds, result = timed(service.fit(_json(train), target=target, group=subject if named else None), 1)
                reply, y = service.predict(_json(test), interval=NEW)(), test[target].to_numpy()
                reported = result["held_out"].get("groups") or result["held_out"]["rows"]
                errors.append((reported["mse"], np.mean((reply["predictions"] - y) ** 2)))
                shares.append(_covered(reply, y))
                times.append(seconds)
            ratios[name] = np.divide(*np.sum(errors, axis=0))
        low, high = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
        answer = (
            f"reported MSE on new subjects {ratios[low]:.2f} ({low}) to {ratios[high]:.2f} ({high}) of the true one; "
            f"95% intervals cover {np.mean(shares):.0%}"
        )
        met = 0.5 <= ratios[low] <= ratios[high] <= 2 and np.mean(shares) >= 0.9
        yield Result(
            f"{len(ratios)} panels, with{'out' * (not named)} `group`", "", gmean(times), None, None, answer, met
        )


def _forecast(service, frequency, dates, values, known):
    seconds, _ = timed(service.fit({"time": dates[:known], "y": values[:known]}), most=1)
    reply, y = service.predict({"time": dates[known:]}, interval=NEW)(), values[known:]
    peer_seconds, theirs = timed(lambda: dependent_tables.ets(values[:known], frequency, len(y)), most=1)
    return (
        seconds,
        peer_seconds,
        np.abs(reply["predictions"] - y).mean() / np.abs(theirs - y).mean(),
        _covered(reply, y),
    )


def series(service):
    for work, catalogue in ("series", dependent_tables.SERIES), ("more series", dependent_tables.MORE_SERIES):
        runs = [_forecast(service, *each[1:]) for each in dependent_tables.series(catalogue)]
        seconds, peer_seconds, ratios, shares = np.transpose(runs)
        answer = (
            f"forecast error {_mean(ratios):.2f} of the peer's; at most {ratios.max():.2f}; "
            f"95% intervals cover {shares.mean():.0%}"
        )
        met = _mean(ratios) <= 0.95 and ratios.max() <= 3 and shares.mean() >= 0.9
        yield Result(f"{len(runs) // 2} {work}", "statsmodels ETS", gmean(seconds), gmean(peer_seconds), 5, answer, met)


def hourly(service):
    hours = np.arange(87_660 + 1_440)
    truth = 10 + hours / 2e4 + 8 * np.sin(2 * np.pi * hours / 8_766) + 3 * np.sin(2 * np.pi * hours / 24)
    noise = np.convolve(np.random.default_rng(0).normal(0, 0.5, len(hours)), 0.8 ** np.arange(50))[: len(hours)]
    dates = np.datetime64("2015-01-01T00:00") + 60 * hours
    seconds, _ = timed(service.fit({"time": dates[:87_660], "y": (truth + noise)[:87_660]}), most=1)
    error = np.abs(service.predict({"time": dates[87_660:]})()["predictions"] - truth[87_660:]).mean()
    answer = f"{error:.2f} from the truth over 60 days, with noise of {noise.std():.2f}"
    yield Result("Ten years of hourly readings", "", seconds, answer=answer, agrees=seconds < 10)


def million(service):
    generator = np.random.default_rng(0)
    x = generator.random((1_002_000, 8))
    truth = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    data = service.store(columns(x[2_000:], truth[2_000:] + generator.normal(size=1_000_000)))
    with peak_megabytes(service.processes()) as peak:
        seconds, _ = timed(service.fit(data), most=1)
    error = np.std(service.predict(columns(x[:2_000]))()["predictions"] - truth[:2_000])
    answer = f"{error:.3f} from the truth, with noise of 1; {peak():,.0f} MB"
    yield Result("1,000,000 x 8", "", seconds, answer=answer, agrees=seconds < 60 and peak() < 2_000)


CASES = [small, large, more, unseen, classes, quantiles, panels, series, hourly, million]
