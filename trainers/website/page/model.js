// Runs a classifier or a detector that nin-keras exported. To use it in an app, copy this file,
// details.js and resize.js.

import { readDetails } from "./details.js";
import { centreCrop, phoneResize, resize } from "./resize.js";

/** @import { CompiledModel } from "@litertjs/core" */
/** @import { Details, Grid } from "./details.js" */
/** @import { Box } from "./resize.js" */

/**
 * @typedef {object} Finding
 * @property {number} index The class's position in the labels.
 * @property {string} name
 * @property {number} score
 * @property {boolean} [unknown] Whether a classifier's class means "none of these".
 * @property {Box} [box] A detector's, as fractions of the photo.
 */
/** @typedef {{values: ArrayLike<number>, rows: number, columns: number, classes: number}} Maps */
/** @typedef {{findings: Finding[], maps?: Maps}} Answer The best finding is first. */

// As in the file that does its own suppression.
const [MOST_CANDIDATES, MOST_BOXES, LOWEST_SCORE] = [1000, 100, 0.01];
const [SAME_OBJECT, LARGEST_LOG_SCALE] = [0.5, 4];

/** @type {typeof import("@litertjs/core")} */
let litert;
/** Whether the CPU can take over the operators that the GPU lacks. */
let canSplit = false;

/**
 * Call it once, before `Model.open`.
 * @param {string} wasmFolder The address of @litertjs/core's wasm folder.
 */
export async function loadRuntime(wasmFolder) {
  litert = await import("@litertjs/core");
  // Only the build with JSPI can, and that needs relaxed SIMD too, which Safari 27.0 to 27.2 lack.
  canSplit =
    (await litert.supportsFeature("jspi")) && (await litert.supportsFeature("relaxedSimd"));
  await litert.loadLiteRt(wasmFolder, { jspi: canSplit });
  return { hasGpu: Boolean(litert.getWebGpuDevice()) };
}

/**
 * Decodes a photo as training does: upright, and without applying its colour profile.
 * @param {Blob} file
 */
export function readPhoto(file) {
  return createImageBitmap(file, { colorSpaceConversion: "none" });
}

/** Wait for each call to finish before you make the next. */
export class Model {
  /**
   * @param {Uint8Array<ArrayBuffer>} bytes A .tflite file.
   * @param {"wasm" | "webgpu"} accelerator
   */
  static async open(bytes, accelerator = "wasm") {
    const details = await readDetails(bytes);
    const model = new Model(await litert.loadAndCompile(bytes, { accelerator }), details);
    // LiteRT falls back to the CPU, or splits the graph even where its build cannot run that.
    const { options, isFullyAccelerated } = model.compiled;
    const runs = accelerator === "wasm" || isFullyAccelerated || canSplit;
    if (runs && options.accelerator === accelerator) return model;
    model.close();
    const remedy = details.isDetector && !details.anchors ? " Export it with --raw_boxes." : "";
    throw new Error(
      `The GPU lacks some of the model's operators, and this browser cannot leave those to the CPU.${remedy}`,
    );
  }

  /**
   * @param {CompiledModel} compiled
   * @param {Details} details
   */
  constructor(compiled, details) {
    this.compiled = compiled;
    this.details = details;
    const { shape } = compiled.getInputDetails()[0];
    this.height = shape[1];
    this.width = shape[2];
  }

  /** @param {ImageBitmap} photo */
  predict(photo) {
    return this.run(this.input(photo));
  }

  /**
   * A photo, resized by the model's own rule.
   * @param {ImageBitmap} photo
   */
  input(photo) {
    if (this.details.stretch) return phoneResize(photo, this);
    return resize(photo, this.window(photo), this);
  }

  /**
   * The part of a photo that the model sees, in pixels.
   * @param {ImageBitmap} photo
   * @returns {Box}
   */
  window(photo) {
    const { isDetector, stretch, cropFraction } = this.details;
    if (isDetector || stretch) return [0, 0, photo.width, photo.height];
    return centreCrop(photo, this, cropFraction);
  }

  /**
   * @param {Uint8Array<ArrayBuffer>} pixels RGB of the model's own size.
   * @returns {Promise<Answer>}
   */
  async run(pixels) {
    const { dtype, shape } = this.compiled.getInputDetails()[0];
    const image = new litert.Tensor(dtype === "uint8" ? pixels : new Float32Array(pixels), shape);
    const tensors = await this.compiled.run({ image }).finally(() => image.delete());
    /** @type {Record<string, ArrayLike<number>>} */
    const outputs = {};
    try {
      for (const [name, tensor] of Object.entries(tensors)) outputs[name] = await tensor.data();
    } finally {
      for (const tensor of Object.values(tensors)) tensor.delete();
    }
    for (const [name, { scale, zero_point }] of Object.entries(this.details.integerOutputs)) {
      outputs[name] = Float32Array.from(outputs[name], (level) => (level - zero_point) * scale);
    }
    const scores = outputs.probabilities ?? outputs.scores ?? outputs.class_scores;
    if (!Array.prototype.every.call(scores, Number.isFinite)) {
      throw new Error("The model gave scores that are not numbers.");
    }
    if (this.details.anchors) return this.#rawBoxes(outputs, this.details.anchors);
    return this.details.isDetector ? this.#boxes(outputs) : this.#classes(outputs);
  }

  close() {
    this.compiled.delete();
  }

  /** @param {Record<string, ArrayLike<number>>} outputs */
  #classes({ probabilities, class_maps: values }) {
    const findings = this.details.names
      .map((name, index) => {
        return {
          index,
          name,
          score: probabilities[index],
          unknown: index === this.details.unknown,
        };
      })
      .sort((a, b) => b.score - a.score);
    const maps = this.compiled.getOutputDetails().find(({ name }) => name === "class_maps");
    if (!maps) return { findings };
    const [, rows, columns, classes] = maps.shape;
    return { findings, maps: { values, rows, columns, classes } };
  }

  /** @param {Record<string, ArrayLike<number>>} outputs */
  #boxes({ boxes, classes, scores, count }) {
    const findings = Array.from({ length: count[0] }, (_, row) => {
      const box = /** @type {Box} */ ([1, 0, 3, 2].map((edge) => boxes[4 * row + edge]));
      const index = Math.round(classes[row]);
      return { index, name: this.details.names[index], score: scores[row], box };
    });
    return { findings };
  }

  /**
   * Keeps each box that no better one of its class overlaps much.
   * @param {Record<string, ArrayLike<number>>} outputs
   * @param {Grid[]} grids
   */
  #rawBoxes({ box_deltas: deltas, class_scores: scores }, grids) {
    const { names } = this.details;
    const places = [];
    for (let place = 0; place < scores.length; place++) {
      if (scores[place] > LOWEST_SCORE) places.push(place);
    }
    /** @type {(Finding & {box: Box})[]} */
    const findings = [];
    for (const place of places.sort((a, b) => scores[b] - scores[a]).slice(0, MOST_CANDIDATES)) {
      const index = place % names.length;
      const box = decode(deltas, Math.floor(place / names.length), grids);
      if (findings.some((kept) => kept.index === index && iou(kept.box, box) > SAME_OBJECT))
        continue;
      findings.push({ index, name: names[index], score: scores[place], box });
      if (findings.length === MOST_BOXES) break;
    }
    return { findings };
  }
}

/**
 * @param {ArrayLike<number>} deltas
 * @param {number} anchor Counted row by row, through one grid after another.
 * @param {Grid[]} grids
 */
function decode(deltas, anchor, grids) {
  const [down, across, taller, wider] = [0, 1, 2, 3].map((at) => deltas[4 * anchor + at]);
  let [cell, level] = [anchor, 0];
  for (; cell >= grids[level].rows * grids[level].columns; level++) {
    cell -= grids[level].rows * grids[level].columns;
  }
  const { rows, columns, width, height } = grids[level];
  const x = ((cell % columns) + 0.5) / columns + across * width;
  const y = (Math.floor(cell / columns) + 0.5) / rows + down * height;
  const [w, h] = [wider, taller].map((log) => Math.exp(Math.min(log, LARGEST_LOG_SCALE)) / 2);
  const edges = [x - w * width, y - h * height, x + w * width, y + h * height];
  return /** @type {Box} */ (edges.map((edge) => Math.min(Math.max(edge, 0), 1)));
}

/**
 * The intersection over the union.
 * @param {Box} a
 * @param {Box} b
 */
export function iou(a, b) {
  const area = (/** @type {number[]} */ [left, top, right, bottom]) =>
    Math.max(0, right - left) * Math.max(0, bottom - top);
  const shared = area(a.map((edge, i) => (i < 2 ? Math.max : Math.min)(edge, b[i])));
  const union = area(a) + area(b) - shared;
  return union === 0 ? 1 : shared / union;
}
