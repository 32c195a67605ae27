"""From a table of wages to what a year of schooling is worth. docs/wages.md discusses the results."""

from study import Service, command_line, ref

options = command_line(__doc__).parse_args()
service = Service(options.url, options.out)

wages = service.upload("wages.csv")
features = ["educ", "exper", "tenure", "sex", "married"]
result = service.fit(model="wages-study", data=wages, target="lwage", features=features)
errors = result["held_out"]["rows"]
print(f"On new rows: RMSE {errors['rmse']:.3f}, R² {errors['r2']:.2f}\n")

print("| Feature | Standard error | 95% interval | Importance | Effect |\n|---|--:|--:|--:|--:|")
for item in service.get(f"models/{ref(result)}/effects")["items"]:
    name = item["feature"] + (f": {item['reference']} to {item['level']}" if item.get("level") else "")
    print(
        f"| {name} |",
        "{standard_error:.4f} | {lower:.4f} to {upper:.4f} | {importance:.3f} | {estimate:.4f} |".format(**item),
    )
service.plot(result, "effects", "wages-effects")
service.plot(result, "fit", "wages-fit", feature=["educ", "exper", "tenure"])
