// The ways in which a file arrives: picked, dropped, pasted or downloaded.

import { readPhoto } from "./model.js";

/** @param {(files: File[]) => Promise<void>} receive Gets one batch at a time, in their order. */
export function onFiles(receive) {
  let arrivals = Promise.resolve();
  const pass = (/** @type {FileList | null | undefined} */ files) => {
    const batch = [...(files ?? [])];
    if (batch.length) arrivals = arrivals.then(() => receive(batch)).catch(reportError);
  };
  for (const button of document.querySelectorAll("button[data-picks]")) {
    const input = document.getElementById(button.getAttribute("data-picks") ?? "");
    if (!(input instanceof HTMLInputElement)) continue;
    button.addEventListener("click", () => input.click());
    input.addEventListener("change", () => {
      pass(input.files);
      input.value = ""; // or the same file could not be picked twice
    });
    pass(input.files); // picked before this module arrived
  }
  addEventListener("paste", (event) => pass(event.clipboardData?.files));
  addEventListener("dragover", (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    pass(event.dataTransfer?.files);
  });
}

/**
 * One of the site's own files.
 * @param {string} name
 * @param {(fraction: number) => void} [report]
 */
export async function download(name, report) {
  const lost = () => Promise.reject(new Error(`${name} did not arrive. Check the connection.`));
  // A cached model must not meet a newer site's answers.
  const response = await fetch(name, { cache: "no-cache" }).catch(lost);
  if (!response.ok || !response.body) throw new Error(`${name} gave status ${response.status}.`);
  const size = Number(response.headers.get("Content-Length"));
  const reader = response.body.getReader();
  const parts = [];
  let received = 0;
  const read = () => reader.read().catch(lost);
  for (let part = await read(); !part.done; part = await read()) {
    parts.push(part.value);
    received += part.value.length;
    if (size) report?.(Math.min(1, received / size));
  }
  return new File(parts, name);
}

/** @param {File} file */
export async function bytesOf(file) {
  return new Uint8Array(await file.arrayBuffer());
}

/** @param {File[]} files */
export async function hasPhoto(files) {
  for (const file of files) {
    const photo = await readPhoto(file).catch(() => undefined);
    photo?.close();
    if (photo) return true;
  }
  return false;
}

/** @param {File} file */
export async function isModel(file) {
  const identifier = await file.slice(4, 8).text().catch(String); // a folder cannot be read
  return identifier === "TFL3" || /\.tflite$/i.test(file.name);
}
