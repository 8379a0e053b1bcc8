// Resizes as training and verification do, with Pillow's arithmetic. A canvas scales in a way of
// its own in each browser, and often without antialiasing.

/** @typedef {[left: number, top: number, right: number, bottom: number]} Box */
/** @typedef {{width: number, height: number}} Size */

const BITS = 22;
// An iPhone refuses a canvas of more than 16 megapixels, so a photo is read in strips.
const STRIP_PIXELS = 4_000_000;

/**
 * What a classifier sees of a photo, in the photo's pixels.
 * @param {Size} photo
 * @param {Size} input
 * @param {number} cropFraction
 * @returns {Box}
 */
export function centreCrop(photo, input, cropFraction) {
  const scale = Math.max(input.height / photo.height, input.width / photo.width) / cropFraction;
  const [[left, right], [top, bottom]] = /** @type {const} */ (["width", "height"]).map((side) => {
    const exact = photo[side] * scale;
    const scaled = Math.round(exact) - Number(exact % 2 === 0.5); // Python rounds a half to even
    const start = Math.floor((scaled - input[side]) / 2);
    return [start, start + input[side]].map((edge) => (edge * photo[side]) / scaled);
  });
  return [left, top, right, bottom];
}

/**
 * Scales a part of a photo with an antialiased bilinear filter. Transparency becomes white.
 * @param {ImageBitmap} photo
 * @param {Box} box
 * @param {Size} size
 * @returns {Uint8Array<ArrayBuffer>} RGB, row by row.
 */
export function resize(photo, [left, top, right, bottom], { width, height }) {
  const across = filters(photo.width, left, right, width);
  const down = filters(photo.height, top, bottom, height);
  const first = down[0].start;
  const rows = down[height - 1].start + down[height - 1].weights.length - first;

  const canvas = document.createElement("canvas");
  canvas.width = photo.width;
  canvas.height = Math.min(rows, Math.ceil(STRIP_PIXELS / photo.width));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("The photo is too large for this browser.");
  context.fillStyle = "white";

  const narrow = new Uint8Array(rows * width * 3);
  for (let strip = 0; strip < rows; strip += canvas.height) {
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.drawImage(photo, 0, -first - strip);
    const { data } = context.getImageData(0, 0, canvas.width, canvas.height);
    for (let y = 0; y < Math.min(canvas.height, rows - strip); y++) {
      across.forEach(({ start, weights }, x) => {
        blend(data, (y * photo.width + start) * 4, 4, weights, narrow, (strip + y) * width + x);
      });
    }
  }
  const pixels = new Uint8Array(height * width * 3);
  down.forEach(({ start, weights }, y) => {
    for (let x = 0; x < width; x++) {
      blend(narrow, ((start - first) * width + x) * 3, width * 3, weights, pixels, y * width + x);
    }
  });
  return pixels;
}

/**
 * For each of `count` new pixels between two edges: its first source pixel, and the weights.
 * @param {number} length
 * @param {number} from
 * @param {number} to
 * @param {number} count
 */
function filters(length, from, to, count) {
  const step = Math.fround(Math.fround(to) - Math.fround(from)) / count;
  const reach = Math.max(step, 1);
  return Array.from({ length: count }, (_, index) => {
    const centre = Math.fround(from) + (index + 0.5) * step;
    const start = Math.max(Math.trunc(centre - reach + 0.5), 0);
    const end = Math.min(Math.trunc(centre + reach + 0.5), length);
    const tent = Array.from({ length: end - start }, (_, offset) =>
      Math.max(0, 1 - Math.abs(start + offset + 0.5 - centre) / reach),
    );
    const total = tent.reduce((sum, weight) => sum + weight);
    return { start, weights: Int32Array.from(tent, (w) => (w / total) * 2 ** BITS + 0.5) };
  });
}

/**
 * Writes one pixel of `target`: the weighted sum of those that lie `stride` apart in `source`.
 * @param {Uint8Array | Uint8ClampedArray} source
 * @param {number} start
 * @param {number} stride
 * @param {Int32Array} weights
 * @param {Uint8Array} target
 * @param {number} pixel
 */
function blend(source, start, stride, weights, target, pixel) {
  for (let channel = 0; channel < 3; channel++) {
    let sum = 1 << (BITS - 1);
    for (let i = 0; i < weights.length; i++) {
      sum += source[start + i * stride + channel] * weights[i];
    }
    target[pixel * 3 + channel] = sum >> BITS;
  }
}
