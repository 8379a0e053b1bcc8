// Connects the page's controls to the model.

import { closeCamera, isLive, openCamera } from "./camera.js";
import { checkDevice } from "./check.js";
import { readDetails } from "./details.js";
import { breathe, byId, reason, warning } from "./dom.js";
import { download, isModel, onFiles } from "./files.js";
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

async function start() {
  showProgress("Downloading the model…");
  const runtime = loadRuntime(document.body.dataset.wasm ?? "").then(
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
  try {
    const file = await download("model.tflite", (f) => showProgress("Downloading the model…", f));
    part("facts").textContent = await factsOf(file);
    showProgress("Loading LiteRT.js, which runs the model (9 MB)…");
    await runtime;
    if (hasRuntime) await useModel(file, true);
  } finally {
    await runtime;
  }
}

/** @param {File} file */
async function bytesOf(file) {
  return new Uint8Array(await file.arrayBuffer());
}

/** @param {File} file */
async function factsOf(file) {
  const { isDetector, names, unknown } = await readDetails(await bytesOf(file));
  const count = names.length - Number(unknown >= 0);
  const classes = `${count} ${count === 1 ? "class" : "classes"}${unknown < 0 ? "" : " and unknown"}`;
  const size = `${Number((file.size / 1e6).toPrecision(2))} MB`;
  return [isDetector ? "Detector" : "Classifier", classes, size].join(" · ");
}

/**
 * The model before it stays if this one does not open.
 * @param {File} file
 * @param {boolean} isOwn Whether it is the site's.
 */
async function useModel(file, isOwn) {
  if (!hasRuntime) throw new Error("It needs LiteRT.js.");
  showProgress("Preparing the model…");
  await breathe();
  const before = current;
  try {
    const chosen = accelerator.value === "webgpu" ? "webgpu" : "wasm";
    current = { model: await Model.open(await bytesOf(file), chosen), file, isOwn };
  } finally {
    accelerator.value = current?.model.compiled.options.accelerator ?? "wasm";
  }
  const { details, compiled, width, height } = current.model;
  if (before?.model.details.isDetector !== details.isDetector) {
    threshold.value = details.isDetector ? "50" : "0";
  }
  before?.model.close();
  if (before?.file !== file) {
    part("verdict").replaceChildren();
    if (!video) showResults([]); // a stopped video's frame is not labelled again
  }
  if (!isOwn) part("title").textContent = file.name;
  part("facts").textContent = `${await factsOf(file)} · ${width}\u00a0×\u00a0${height}\u00a0px`;
  part("damaged").hidden = !details.damaged;
  part("maps-choice").hidden = !compiled.getOutputDetails().some((o) => o.name === "class_maps");
  accelerator.disabled = liveButton.disabled = byId("check", HTMLButtonElement).disabled = false;
  redraw();
}

async function labelPhotos() {
  if (video || !photos.length) return;
  const batch = photos;
  showResults([]);
  for (const [index, file] of batch.entries()) {
    if (batch !== photos) return; // newer ones are waiting
    showProgress(`Photo ${index + 1} of ${batch.length}…`, index / batch.length);
    const photo = await readPhoto(file).catch(() => undefined);
    if (!photo) {
      const text = "It is not a photo that this browser can read. Try a JPEG, PNG or WebP file.";
      part("messages").append(warning(`${file.name} was left out.`, text));
      continue;
    }
    const picture = preview(photo, batch.length > 1 ? SMALL_PREVIEW : LARGE_PREVIEW);
    const result = new Result(file.name, picture);
    if (current) await result.update(current.model, photo).catch((e) => result.fail(reason(e)));
    else result.fail("No model is loaded.");
    photo.close();
    results.push(result);
    part("results").append(result.element);
  }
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
  for (const file of files.filter((_, index) => areModels[index])) {
    inTurn(`${file.name} did not open.`, () => useModel(file, false));
  }
  if (areModels.includes(false)) {
    stopVideo();
    photos = files.filter((_, index) => !areModels[index]);
  }
  inTurn("The photos could not be shown.", labelPhotos);
}

async function runVideo() {
  part("messages").replaceChildren();
  liveButton.disabled = true;
  const camera = await openCamera().catch((error) => {
    part("messages").append(warning("No live video.", `${reason(error)} Photos still work.`));
  });
  liveButton.disabled = false;
  liveButton.focus({ preventScroll: true });
  if (!camera) return;
  [video, photos] = [camera, []];
  liveButton.textContent = "Stop the video";
  const result = new Result("Live video", camera);
  await inTurn("The video stopped.", async () => {
    showResults([result]);
    await camera.play();
  });
  while (video === camera) {
    await inTurn("The video stopped.", async () => {
      if (video !== camera || !current) return;
      try {
        if (!isLive(camera)) throw new Error("The camera was disconnected.");
        const frame = await createImageBitmap(camera);
        await result.update(current.model, frame).finally(() => frame.close());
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
inTurn("The model did not load.", start, "model-messages");
onFiles(receive);
threshold.addEventListener("input", redraw);
part("maps").addEventListener("change", redraw);
part("reload").addEventListener("click", () => location.reload());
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
