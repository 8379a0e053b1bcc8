// How far apart two answers are, for classifiers and detectors alike.

import { iou } from "./model.js";

/** @import { Box } from "./resize.js" */
/** @typedef {{index: number, score: number, box?: Box}} Scored */

/** Rounding differs between devices, and a GPU runs an int8 file in floats. */
export const TOLERANCE = 0.2;
const COMPARED = 10;
// A box near the file's lowest score comes and goes.
const LEAST_TOTAL = 0.2;
// Scores that need not sum to 1 may all be small, and rounding then moves them by a large part.
const LEAST_TOTAL_OF_LABELS = 0.5;
// FP16 cannot hold much smaller scores.
const LEAST_KNOWN = 0.001;

/**
 * From 0 to 1. Two answers of "unknown" must also agree on the classes that it outscores.
 * @param {Scored[]} first
 * @param {Scored[]} second
 * @param {number} unknown That class's index, or -1.
 */
export function difference(first, second, unknown, isMultiLabel = false) {
  if (isMultiLabel) return unshared(first, second, LEAST_TOTAL_OF_LABELS);
  if (unknown < 0) return unshared(first, second);
  const known = [first, second].map((all) => all.filter(({ index }) => index !== unknown));
  const totals = known.map((some) => some.reduce((sum, { score }) => sum + score, 0));
  if (Math.min(...totals) < LEAST_KNOWN) return unshared(first, second);
  const [a, b] = known.map((some, i) => some.map((f) => ({ ...f, score: f.score / totals[i] })));
  return Math.max(unshared(first, second), unshared(a, b));
}

/**
 * The fraction of the best findings' scores that the other answer lacks. A box counts as far as it
 * overlaps one of the same class.
 * @param {Scored[]} first
 * @param {Scored[]} second
 */
function unshared(first, second, leastTotal = LEAST_TOTAL) {
  let total = 0;
  let lacking = 0;
  for (const [ours, theirs] of [
    [first, second],
    [second, first],
  ]) {
    for (const { index, score, box } of ours.slice(0, COMPARED)) {
      const shared = theirs
        .filter((other) => other.index === index)
        .map(
          (other) => Math.min(score, other.score) * (box && other.box ? iou(box, other.box) : 1),
        );
      total += score;
      lacking += score - Math.max(0, ...shared);
    }
  }
  return lacking / Math.max(total, leastTotal);
}
