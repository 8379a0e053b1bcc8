// What is drawn over a photo: a detector's boxes, or a class's map.

import { make } from "./dom.js";

/** @import { Finding, Maps } from "./model.js" */
/** @import { Box } from "./resize.js" */

// The same colours as in the pictures that the commands write.
const PALETTE = ["#56b4e9", "#e69f00", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#ffffff"];
const HEAT = ["#140b34", "#84206b", "#e55c30", "#f6d746"].map((colour) =>
  [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16)),
);
const HEAT_OPACITY = 140;

/** @param {number} index */
export function colourOf(index) {
  return PALETTE[index % PALETTE.length];
}

/** @param {Finding} finding */
export function boxOverlay({ index, name, score, box = [0, 0, 1, 1] }) {
  const label = make("span", "", make("bdi", "", name), `\u00a0${Math.round(100 * score)}%`);
  // It moves from the box's corner as far as it must to stay inside the photo.
  label.style.translate = [`${100 * box[0]}cqw`, `${100 * box[1]}cqh`]
    .map((edge, axis) => `clamp(-1 * ${edge}, 0px, 100cq${"wh"[axis]} - ${edge} - 100%)`)
    .join(" ");
  const outline = placed(make("div", "box", label), box);
  outline.style.setProperty("--tint", colourOf(index));
  return outline;
}

/**
 * @param {Maps} maps
 * @param {number} index
 * @param {Box} seen The part of the photo that the maps span.
 */
export function mapOverlay({ values, rows, columns, classes }, index, seen) {
  const map = Array.from({ length: rows * columns }, (_, cell) => values[cell * classes + index]);
  const low = map.reduce((a, b) => Math.min(a, b));
  const range = map.reduce((a, b) => Math.max(a, b)) - low || 1;
  const heat = new ImageData(columns, rows);
  map.forEach((value, cell) => {
    const level = ((value - low) / range) * (HEAT.length - 1);
    const below = Math.min(Math.floor(level), HEAT.length - 2);
    const colour = HEAT[below].map((c, i) => c + (HEAT[below + 1][i] - c) * (level - below));
    heat.data.set([...colour, HEAT_OPACITY], 4 * cell);
  });
  const canvas = Object.assign(make("canvas", "map"), { width: columns, height: rows });
  canvas.getContext("2d")?.putImageData(heat, 0, 0);
  return placed(canvas, seen);
}

/**
 * @param {HTMLElement} element
 * @param {Box} box As fractions of the photo.
 */
function placed(element, [left, top, right, bottom]) {
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const [side, value] of Object.entries(sides)) {
    element.style.setProperty(side, `${100 * value}%`);
  }
  return element;
}
