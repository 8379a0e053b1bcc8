// "Check this device": runs pictures with known answers on the CPU and on the GPU.

import { crc32 } from "./crc32.js";
import { difference, TOLERANCE } from "./difference.js";
import { breathe, reason } from "./dom.js";
import { bytesOf, download } from "./files.js";
import { Model, readPhoto } from "./model.js";

/** @import { Scored } from "./difference.js" */

/**
 * @typedef {object} Known What the machine that wrote the site found.
 * @property {Record<string, number>} crc32 Of the model and of each picture, by name.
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
  const pictures = await Promise.all(known.answers.map(({ picture }) => download(picture)));
  const photos = await Promise.all(pictures.map(readPhoto));
  const sameFile = crc32(bytes) === known.crc32["model.tflite"];
  const expected = sameFile ? known.answers.map(({ findings }) => findings) : undefined;

  const cpu = await trial("CPU", bytes, photos, expected, report);
  // With no known answers, nothing shows whether the file or the device is at fault.
  if (!sameFile && cpu.outcome === "error") throw new Error(cpu.note);
  // Only then, since a host may recompress a picture without changing its answer.
  if (cpu.outcome === "differ") await requireKnownPictures(pictures, known);
  /** @type {Trial} */
  const gpu = noGpu
    ? { device: "GPU", outcome: "missing", note: noGpu }
    : await trial("GPU", bytes, photos, expected ?? cpu.answers, report);
  return { known, names, sameFile, trials: [cpu, gpu] };
}

/**
 * @param {File[]} pictures
 * @param {Known} known
 */
async function requireKnownPictures(pictures, known) {
  for (const file of pictures) {
    if (crc32(await bytesOf(file)) === known.crc32[file.name]) continue;
    throw new Error(
      `${file.name} is not the picture that the answers belong to. Copy the whole site again.`,
    );
  }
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
    const latency = await time(model, model.input(photos[0]));
    const note = device === "GPU" && !model.compiled.isFullyAccelerated ? "partly on the CPU" : "";
    if (!expected) return { device, outcome: "timed", note, latency, answers };
    const { unknown, isMultiLabel } = model.details;
    const differences = answers.map((found, index) =>
      difference(found, expected[index], unknown, isMultiLabel),
    );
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
