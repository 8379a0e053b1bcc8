// How far apart two answers are, for classifiers and detectors alike.

/** @import { Box } from "./resize.js" */
/** @typedef {{index: number, score: number, box?: Box}} Scored */

/** Rounding differs between devices, and a GPU runs an int8 file in floats. */
export const TOLERANCE = 0.2;
const COMPARED = 10;
// A box near the file's lowest score comes and goes.
const LEAST_TOTAL = 0.2;
// FP16 cannot hold much smaller scores.
const LEAST_KNOWN = 0.001;

/**
 * From 0 to 1. Two answers of "unknown" must also agree on the classes that it outscores.
 * @param {Scored[]} first
 * @param {Scored[]} second
 * @param {number} unknown That class's index, or -1.
 */
export function difference(first, second, unknown) {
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
function unshared(first, second) {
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
  return lacking / Math.max(total, LEAST_TOTAL);
}

/**
 * @param {Box} a
 * @param {Box} b
 */
function iou(a, b) {
  const area = (/** @type {number[]} */ [left, top, right, bottom]) =>
    Math.max(0, right - left) * Math.max(0, bottom - top);
  const shared = area(a.map((edge, i) => (i < 2 ? Math.max : Math.min)(edge, b[i])));
  const union = area(a) + area(b) - shared;
  return union === 0 ? 1 : shared / union;
}
