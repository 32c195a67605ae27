"""Smooth a year of Los Angeles ozone with Nadaraya-Watson. docs/ozone.md discusses the results."""

from study import Service, command_line, ref

options = command_line(__doc__).parse_args()
service = Service(options.url, options.out)
train, test = service.upload("ozone_train.csv"), service.upload("ozone_test.csv")


def fit(label, kernel, bandwidth, features=("time",), cv=None):
    result = service.fit(
        model="ozone-study",
        data=train,
        test=test,
        target="ozone",
        features=features,
        estimator={"kind": "nadaraya_watson", "kernel": kernel, "bandwidth": bandwidth},
        cv=cv or {"scheme": "loo"},
    )
    widths = ", ".join(f"{width:.3g}" for width in result["estimator"]["bandwidth"])
    print(f"| {label} | {kernel} | {widths} | {result['cv']['mse']:.2f} | {result['test']['mse']:.2f} |")
    return result


print("| Fit | Kernel | Bandwidth | CV error | Test error |\n|---|---|---|--:|--:|")

gaussian = fit("Silverman's rule", "gaussian", "silverman")
epanechnikov = fit("Silverman's rule", "epanechnikov", "silverman")
service.plot(gaussian, "fit", "ozone-kernels", compare=ref(epanechnikov), interval="none")

smooth = fit("Over-smoothed", "epanechnikov", 0.4)
rough = fit("Under-smoothed", "epanechnikov", 0.05)
service.plot(smooth, "fit", "ozone-smoothing", compare=ref(rough), interval="none")

# Neighbouring days share their weather, so a day that is held out alone is best guessed from the next one.
tuned = fit("Tuned", "gaussian", "auto")
ahead = fit("Tuned to look ahead", "gaussian", "auto", cv={"scheme": "forward", "column": "time", "folds": 24})
service.plot(tuned, "cv", "ozone-cv")
service.plot(tuned, "fit", "ozone-tuned", compare=ref(ahead), interval="none")
service.plot(tuned, "residuals", "ozone-residuals")

both = fit("Time and wind, Silverman's rule", "gaussian", "silverman", ["time", "wind"])
fit("Time and wind, tuned", "gaussian", "auto", ["time", "wind"])
service.plot(both, "fit", "ozone-surface", surface=["time", "wind"])

# The test table chooses the bandwidth here, so its error is the least of many and no longer a fair estimate.
fit("Tuned on the test table", "gaussian", "auto", cv={"scheme": "holdout", "data": test})
