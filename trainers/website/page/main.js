// Connects the page's controls to the model.

import { closeCamera, isLive, openCamera } from "./camera.js";
import { checkDevice } from "./check.js";
import { readDetails } from "./details.js";
import { breathe, byId, reason, warning } from "./dom.js";
import { bytesOf, download, hasPhoto, isModel, onFiles } from "./files.js";
import { loadRuntime, Model, readPhoto } from "./model.js";
import { preview, Result } from "./result.js";
import { verdict } from "./verdict.js";

const MOST_PHOTOS = 200;
const [LARGE_PREVIEW, SMALL_PREVIEW] = [1200, 560];

const part = (/** @type {string} */ id) => byId(id, HTMLElement);
const accelerator = byId("accelerator", HTMLSelectElement);
const threshold = byId("threshold", HTMLInputElement);
const liveButton = byId("live", HTMLButtonElement);

/** @type {{model: Model, file: File, isOwn: boolean} | undefined} */
let current;
let hasRuntime = false;
let noGpu = "";
/** @type {File[]} */
let photos = [];
/** @type {Result[]} */
let results = [];
/** @type {HTMLVideoElement | undefined} */
let video;
let isOpeningCamera = false;
let queue = Promise.resolve();

/**
 * Runs one task at a time, so that no model is closed or called again while it runs.
 * @param {string} headline For the message, if the task fails.
 * @param {() => Promise<void>} task
 * @param {string} [place] The id of the element that gets the message.
 */
function inTurn(headline, task, place = "messages") {
  queue = queue
    .then(task)
    .catch((error) => part(place).append(warning(headline, reason(error))))
    .finally(() => {
      part("status").hidden = part("check-status").hidden = true;
    });
  return queue;
}

/**
 * @param {string} text
 * @param {number} [fraction] Without it, the bar only shows activity.
 */
function showProgress(text, fraction, id = "status") {
  const [label, bar] = part(id).children;
  part(id).hidden = false;
  label.textContent = text;
  if (fraction === undefined) bar.removeAttribute("value");
  else bar.setAttribute("value", String(fraction));
}

function startRuntime() {
  return loadRuntime(document.body.dataset.wasm ?? "").then(
    ({ hasGpu }) => {
      hasRuntime = true;
      if (hasGpu) return;
      noGpu = isSecureContext ? "This browser has no WebGPU." : "WebGPU needs HTTPS or localhost.";
      accelerator.options[1].disabled = true;
      part("no-gpu").textContent = noGpu;
    },
    (error) => {
      console.error(error);
      part("no-runtime").hidden = false;
    },
  );
}

async function useOwnModel() {
  showProgress("Downloading the model…");
  try {
    const file = await download("model.tflite", (f) => showProgress("Downloading the model…", f));
    part("facts").textContent = await factsOf(file);
    showProgress("Loading LiteRT.js, which runs the model (9 MB)…");
    await runtime;
    if (hasRuntime) await useModel(file, true);
  } catch (error) {
    part("no-model-cause").textContent = reason(error);
    part("no-model").hidden = false;
  }
}

/** @param {File} file */
async function factsOf(file) {
  const { isDetector, isMultiLabel, names, unknown } = await readDetails(await bytesOf(file));
  const count = names.length - Number(unknown >= 0);
  const classes = `${count} ${count === 1 ? "class" : "classes"}${unknown < 0 ? "" : " and unknown"}`;
  const size = `${Number((file.size / 1e6).toPrecision(2))} MB`;
  const kind = isMultiLabel ? "Multi-label classifier" : "Classifier";
  return [isDetector ? "Detector" : kind, classes, size].join(" · ");
}

/**
 * The model before it stays if this one does not open.
 * @param {File} file
 * @param {boolean} isOwn Whether it is the site's.
 */
async function useModel(file, isOwn) {
  showProgress("Preparing the model…");
  await runtime;
  if (!hasRuntime) throw new Error("It needs LiteRT.js.");
  await breathe();
  const before = current;
  try {
    const chosen = accelerator.value === "webgpu" ? "webgpu" : "wasm";
    current = { model: await Model.open(await bytesOf(file), chosen), file, isOwn };
  } finally {
    accelerator.value = current?.model.compiled.options.accelerator ?? "wasm";
  }
  const { details, compiled, width, height } = current.model;
  if (before?.model.details.minScore !== details.minScore) {
    threshold.value = String(Math.round(100 * details.minScore));
  }
  before?.model.close();
  if (before?.file !== file) {
    part("verdict").replaceChildren();
    if (!video) showResults([]); // a stopped video's frame is not labelled again
  }
  if (!isOwn) part("title").textContent = file.name;
  part("facts").textContent = `${await factsOf(file)} · ${width}\u00a0×\u00a0${height}\u00a0px`;
  part("no-model").hidden = true;
  part("damaged").hidden = !details.damaged;
  part("maps-choice").hidden = !compiled.getOutputDetails().some((o) => o.name === "class_maps");
  accelerator.disabled = byId("check", HTMLButtonElement).disabled = false;
  liveButton.disabled = isOpeningCamera;
  redraw();
}

/** @param {boolean} areNew Whether the page should scroll to the first answer. */
async function labelPhotos(areNew = false) {
  if (video || !photos.length) return;
  const batch = photos;
  showResults([]);
  for (const [index, file] of batch.entries()) {
    if (batch !== photos) return; // newer ones are waiting
    showProgress(`Photo ${index + 1} of ${batch.length}…`, index / batch.length);
    const photo = await readPhoto(file).catch(() => undefined);
    if (!photo) {
      leaveOut(file);
      continue;
    }
    const picture = preview(photo, batch.length > 1 ? SMALL_PREVIEW : LARGE_PREVIEW);
    const result = new Result(file.name, picture);
    if (current) await result.update(current.model, photo).catch((e) => result.fail(reason(e)));
    else result.fail("No model is loaded.");
    photo.close();
    results.push(result);
    part("results").append(result.element);
    if (areNew && results.length === 1) result.reveal();
  }
}

/** @param {File} file */
function leaveOut({ name }) {
  const text = /\.(keras|h5)$/i.test(name)
    ? "A browser cannot run a Keras model. Choose model.tflite from the run's folder."
    : "It is neither a .tflite file nor a photo that this browser can read, such as a JPEG or PNG.";
  part("messages").append(warning(`${name} was left out.`, text));
}

/** @param {Result[]} shown */
function showResults(shown) {
  results = shown;
  part("results").replaceChildren(...shown.map(({ element }) => element));
}

function redraw() {
  part("threshold-value").textContent = `${threshold.value}%`;
  for (const result of results) result.draw();
}

/** @param {File[]} files */
async function receive(files) {
  part("messages").replaceChildren();
  if (files.length > MOST_PHOTOS) {
    const text = `Choose at most ${MOST_PHOTOS} at once. python -m trainers.predict takes more.`;
    part("messages").append(warning(`That is ${files.length} files.`, text));
    return;
  }
  const areModels = await Promise.all(files.map(isModel));
  const [models, others] = [true, false].map((is) => files.filter((_, i) => areModels[i] === is));
  // What is shown stays, unless something usable takes its place.
  const areNew = await hasPhoto(others);
  if (areNew) {
    stopVideo();
    photos = others;
  } else {
    others.forEach(leaveOut);
  }
  for (const file of models) {
    inTurn(`${file.name} did not open.`, async () => {
      await useModel(file, false);
      if (!areNew) await labelPhotos();
    });
  }
  if (areNew) inTurn("The photos could not be shown.", () => labelPhotos(true));
}

async function runVideo() {
  part("messages").replaceChildren();
  const before = photos;
  liveButton.disabled = isOpeningCamera = true;
  const camera = await openCamera().catch((error) => {
    part("messages").append(warning("No live video.", `${reason(error)} Photos still work.`));
  });
  liveButton.disabled = isOpeningCamera = false;
  liveButton.focus({ preventScroll: true });
  if (!camera) return;
  if (photos !== before) return closeCamera(camera); // the visitor has turned to photos meanwhile
  [video, photos] = [camera, []];
  liveButton.textContent = "Stop the video";
  const result = new Result("Live video", camera);
  await inTurn("The video stopped.", async () => {
    if (video !== camera) return;
    showResults([result]);
    await camera.play();
  });
  for (let frames = 0; video === camera; frames++) {
    await inTurn("The video stopped.", async () => {
      if (video !== camera || !current) return;
      try {
        if (!isLive(camera)) throw new Error("The camera was disconnected.");
        const frame = await createImageBitmap(camera);
        await result.update(current.model, frame).finally(() => frame.close());
        if (!frames) result.reveal();
      } catch (error) {
        stopVideo();
        throw error;
      }
    });
    await new Promise(requestAnimationFrame); // which also rests while the tab is hidden
  }
}

function stopVideo() {
  video?.pause(); // keeps the last frame in view
  if (video) closeCamera(video);
  video = undefined;
  liveButton.textContent = "Live video";
}

async function runCheck() {
  if (!current) return;
  const { file, model, isOwn } = current;
  part("verdict").replaceChildren();
  const check = await checkDevice(await bytesOf(file), model.details.names, noGpu, (text, done) =>
    showProgress(text, done, "check-status"),
  );
  part("verdict").replaceChildren(...verdict(check, isOwn));
}

part("not-started").remove();
part("insecure").hidden = isSecureContext;
const runtime = startRuntime();
inTurn("The model did not load.", useOwnModel);
onFiles(receive);
threshold.addEventListener("input", redraw);
part("maps").addEventListener("change", redraw);
part("reload").addEventListener("click", () => location.reload());
part("retry").addEventListener("click", () => {
  part("no-model").hidden = true;
  part("messages").replaceChildren();
  inTurn("The model did not load.", useOwnModel);
  inTurn("The photos could not be shown.", labelPhotos);
});
part("check").addEventListener("click", () =>
  inTurn("The check did not run.", runCheck, "verdict"),
);
liveButton.addEventListener("click", () => (video ? stopVideo() : runVideo()));
accelerator.addEventListener("change", () => {
  part("messages").replaceChildren();
  inTurn("It stays where it was running.", async () => {
    if (current) await useModel(current.file, current.isOwn);
    await labelPhotos();
  });
});
