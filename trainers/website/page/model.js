// Runs a classifier or a detector that nin-keras exported. To use it in an app, copy this file,
// details.js and resize.js.

import { readDetails } from "./details.js";
import { centreCrop, phoneResize, resize } from "./resize.js";

/** @import { CompiledModel } from "@litertjs/core" */
/** @import { Details } from "./details.js" */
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

/** @type {typeof import("@litertjs/core")} */
let litert;

/**
 * Call it once, before `Model.open`.
 * @param {string} wasmFolder The address of @litertjs/core's wasm folder.
 */
export async function loadRuntime(wasmFolder) {
  litert = await import("@litertjs/core");
  // With JSPI, the CPU can take over the operators that the GPU lacks.
  await litert.loadLiteRt(wasmFolder, { jspi: await litert.supportsFeature("jspi") });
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
    if (model.compiled.options.accelerator === accelerator) return model;
    model.close(); // LiteRT has fallen back to the CPU
    throw new Error("This browser cannot run all of the model's operators on the GPU.");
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
    const answer = this.details.isDetector ? this.#boxes(outputs) : this.#classes(outputs);
    if (answer.findings.every(({ score }) => Number.isFinite(score))) return answer;
    throw new Error("The model gave scores that are not numbers.");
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
}
