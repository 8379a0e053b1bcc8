// "Check this device": runs pictures with known answers on the CPU and on the GPU.

import { difference, TOLERANCE } from "./difference.js";
import { breathe, reason } from "./dom.js";
import { download } from "./files.js";
import { Model, readPhoto } from "./model.js";
import { resize } from "./resize.js";

/** @import { Scored } from "./difference.js" */

/**
 * @typedef {object} Known What the machine that wrote the site found.
 * @property {string[]} names
 * @property {number} latency_ms
 * @property {{picture: string, findings: Scored[]}[]} answers
 */
/**
 * @typedef {object} Trial
 * @property {"CPU" | "GPU"} device
 * @property {"match" | "differ" | "error" | "missing" | "timed"} outcome
 * @property {string} [note]
 * @property {number} [latency]
 * @property {Scored[][]} [answers]
 * @property {number[]} [differences]
 */
/** @typedef {Awaited<ReturnType<typeof checkDevice>>} Check */

const TIMED_MS = 500;
const LEAST_RUNS = 3;

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {string[]} names The file's classes.
 * @param {string} noGpu Why there is no GPU, or nothing if there is one.
 * @param {(text: string, fraction: number) => void} report
 */
export async function checkDevice(bytes, names, noGpu, report) {
  /** @type {Known} */
  const known = JSON.parse(await (await download("known-answers.json")).text());
  const photos = await Promise.all(known.answers.map((a) => download(a.picture).then(readPhoto)));
  const expected = known.answers.map(({ findings }) => findings);
  const sameClasses = JSON.stringify(known.names) === JSON.stringify(names);

  const cpu = await trial("CPU", bytes, photos, sameClasses ? expected : undefined, report);
  /** @type {Trial} */
  const gpu = noGpu
    ? { device: "GPU", outcome: "missing", note: noGpu }
    : await trial("GPU", bytes, photos, sameClasses ? expected : cpu.answers, report);
  return { known, names, sameClasses, trials: [cpu, gpu] };
}

/**
 * @param {Trial["device"]} device
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {ImageBitmap[]} photos
 * @param {Scored[][] | undefined} expected
 * @param {(text: string, fraction: number) => void} report
 * @returns {Promise<Trial>}
 */
async function trial(device, bytes, photos, expected, report) {
  /** @type {Model | undefined} */
  let model;
  try {
    report(`Preparing the ${device}…`, 0);
    await breathe();
    model = await Model.open(bytes, device === "GPU" ? "webgpu" : "wasm");
    /** @type {Scored[][]} */
    const answers = [];
    for (const photo of photos) {
      report(`Running on the ${device}…`, (answers.length + 1) / (photos.length + 1));
      await breathe();
      answers.push((await model.predict(photo)).findings);
    }
    const latency = await time(model, resize(photos[0], model.window(photos[0]), model));
    const note = device === "GPU" && !model.compiled.isFullyAccelerated ? "partly on the CPU" : "";
    if (!expected) return { device, outcome: "timed", note, latency, answers };
    const { unknown } = model.details;
    const differences = answers.map((found, index) => difference(found, expected[index], unknown));
    const outcome = differences.every((each) => each <= TOLERANCE) ? "match" : "differ";
    return { device, outcome, note, latency, answers, differences };
  } catch (error) {
    // An operator that the GPU lacks is no wrong answer.
    const outcome = device === "GPU" && !model ? "missing" : "error";
    return { device, outcome, note: reason(error) };
  } finally {
    model?.close();
  }
}

/**
 * The mean of many runs, because browsers coarsen their clocks.
 * @param {Model} model
 * @param {Uint8Array<ArrayBuffer>} pixels
 */
async function time(model, pixels) {
  const start = performance.now();
  let runs = 0;
  for (; runs < LEAST_RUNS || performance.now() - start < TIMED_MS; runs++) await model.run(pixels);
  return (performance.now() - start) / runs;
}
