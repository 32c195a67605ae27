// Reads what the page can act on out of the service's refusals.

const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/g;
const ANSWERS = {
  dmy: "Day first",
  mdy: "Month first",
  ymd: "Year first",
  point: "Decimal point",
  comma: "Decimal comma",
  0: "No header",
};

/** The names in a message, which quotes them as Python does. */
function names(text) {
  const letter = (_, escape) =>
    escape.length > 1
      ? String.fromCodePoint(parseInt(escape.slice(1), 16))
      : ({ n: "\n", r: "\r", t: "\t" }[escape] ?? escape);
  return (text.match(QUOTED) ?? []).map((name) => name.slice(1, -1).replace(/\\(x..|u.{4}|U.{8}|.)/g, letter));
}

/** Of a file that can be read in several ways: the question, and each answer's label, option and value. */
export function ambiguity(message) {
  const [, doubt, advice] =
    message.match(/^(.*) (?:Say which with|Give) ((?:dates|decimal|header_row|sheet)=.*)$/s) ?? [];
  if (!advice) return null;
  const answers = advice.startsWith("sheet=")
    ? names(doubt).map((name) => [name, "sheet", name])
    : [...advice.matchAll(/(dates|decimal|header_row)=(\w+)/g)].map(([, option, value]) => [
        ANSWERS[value] ?? `Row ${value}`,
        option,
        value,
      ]);
  return { question: `${doubt} Which is meant?`, answers };
}

/** The one among `features` that a fit refused as an id or as empty, and why. */
export function unusableFeature(message, features = []) {
  const [, reason] =
    message.match(/^features: (.* (?:looks like an id|different texts|has no values).*)\. Leave it out\.$/s) ?? [];
  const [shown] = names(reason ?? "");
  const name = features.find((each) => each === shown || (each.length > 60 && `${each.slice(0, 57)}...` === shown));
  return name === undefined ? null : { name, reason };
}
