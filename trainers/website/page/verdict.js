// Shows what the device check found.

import { TOLERANCE } from "./difference.js";
import { make, milliseconds, percent } from "./dom.js";

/** @import { Check, Trial } from "./check.js" */
/** @import { Scored } from "./difference.js" */

const EXAMPLE_BUDGET_MS = 30;
const OTHER_FILE =
  "The known answers belong to another file than this one. To check it, write a site for it.";
const SITE_CHANGED =
  "The site has changed, and its known answers belong to another file than the one that is open. " +
  "Reload the page. If this stays, write the site again.";

/**
 * @param {Check} check
 * @param {boolean} isOwn Whether the file came from the site, and not from the visitor.
 */
export function verdict(check, isOwn) {
  const { known, sameFile, trials } = check;
  const failed = trials.filter(({ outcome }) => outcome === "differ" || outcome === "error");
  const matched = trials.filter(({ outcome }) => outcome === "match");
  const on = (/** @type {Trial[]} */ some) => some.map((t) => `the ${t.device}`).join(" and ");
  const reference = sameFile ? "the export's answers" : "its CPU's answers";

  let [style, headline, text] = ["", "Timed only.", ""];
  if (failed.length) {
    [style, headline] = ["failed", "Failed."];
    text = `This device does not give ${reference} on ${on(failed)}.`;
  } else if (sameFile && known.answers.every(({ findings }) => !findings.length)) {
    text = "The export finds nothing in these pictures. Write the site again with --data.";
  } else if (matched.length) {
    if (sameFile) [style, headline] = ["passed", "Passed."];
    text = `This device gives ${reference} on ${on(matched)}.`;
  }
  if (!sameFile) text += ` ${isOwn ? SITE_CHANGED : OTHER_FILE}`;

  const tiles = make("dl", "tiles", ...trials.flatMap(trialTile));
  const { latency } = trials[0];
  if (sameFile && latency) tiles.append(ratioTile(latency, known.latency_ms));
  const banner = make("p", `verdict ${style}`, make("b", "", headline), ` ${text}`);
  const pictures = make("details", "", make("summary", "", "Each picture"), table(check));
  pictures.open = failed.length > 0;
  return [banner, tiles, pictures];
}

/** @param {Trial} trial */
function trialTile({ device, outcome, note = "", latency, differences }) {
  if (latency === undefined) return tile(device, outcome === "error" ? "Failed" : "Not run", note);
  const title = note ? `${device}, ${note}` : device;
  if (!differences) return tile(title, milliseconds(latency), "for one picture");
  const same = differences.filter((each) => each <= TOLERANCE).length;
  const text = `${same} of ${differences.length} answers match`;
  const style = outcome === "match" ? "right" : "wrong";
  return tile(title, milliseconds(latency), make("span", style, text));
}

/**
 * @param {number} here
 * @param {number} there
 */
function ratioTile(here, there) {
  const ratio = here / there;
  const rounded = (/** @type {number} */ value) => Number(value.toPrecision(2));
  return tile(
    "Latency ratio",
    `${rounded(ratio)}×`,
    `The machine that wrote this site took ${milliseconds(there)}. For ${EXAMPLE_BUDGET_MS} ms ` +
      "on this CPU, train there with ",
    make("code", "", `--max_latency_ms=${rounded(EXAMPLE_BUDGET_MS / ratio)}`),
  );
}

/**
 * @param {string} title
 * @param {string} figure
 * @param {(Node | string)[]} note
 */
function tile(title, figure, ...note) {
  return make("div", "card", make("dt", "", title), make("dd", "", make("b", "", figure), ...note));
}

/** @param {Check} check */
function table({ known, names, sameFile, trials }) {
  const best = (/** @type {Scored[]} */ [first]) =>
    first ? [make("bdi", "", names[first.index]), ` ${percent(first.score)}`] : ["nothing"];
  const ran = trials.filter(({ answers }) => answers);
  const rows = known.answers.map(({ picture, findings }, row) => {
    const image = Object.assign(make("img"), { src: picture, alt: `Picture ${row + 1}` });
    const cells = ran.map(({ answers = [], differences }) => {
      const cell = make("td", "", ...best(answers[row]));
      if (differences) {
        const style = differences[row] <= TOLERANCE ? "soft" : "wrong";
        cell.append(make("div", style, `differs by ${percent(differences[row])}`));
      }
      return cell;
    });
    const expected = make("td", "", ...(sameFile ? best(findings) : ["not known"]));
    return make("tr", "", make("td", "number", image), expected, ...cells);
  });
  const titles = ["Picture", "Export", ...ran.map(({ device }) => device)];
  const head = make("thead", "", make("tr", "", ...titles.map((title) => make("th", "", title))));
  return make("div", "card across", make("table", "", head, make("tbody", "", ...rows)));
}
