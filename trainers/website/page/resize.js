// Resizes as verification does, with Pillow's arithmetic or MediaPipe's. A canvas scales in a way
// of its own in each browser.

/** @typedef {[left: number, top: number, right: number, bottom: number]} Box */
/** @typedef {{width: number, height: number}} Size */
/** @typedef {{start: number, weights: Int32Array}} Filter One new pixel's source pixels. */

// Of the weights' fractions.
const [PILLOW_BITS, PHONE_BITS] = [22, 5];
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
    const scaled = roundToEven(photo[side] * scale);
    const start = Math.floor((scaled - input[side]) / 2);
    return [start, start + input[side]].map((edge) => (edge * photo[side]) / scaled);
  });
  return [left, top, right, bottom];
}

/**
 * Scales a part of a photo with an antialiased bilinear filter.
 * @param {ImageBitmap} photo
 * @param {Box} box
 * @param {Size} size
 * @returns {Uint8Array<ArrayBuffer>} RGB, row by row.
 */
export function resize(photo, [left, top, right, bottom], { width, height }) {
  const across = tentFilters(photo.width, left, right, width);
  const down = tentFilters(photo.height, top, bottom, height);
  return resample(photo, across, down, [PILLOW_BITS, PILLOW_BITS]);
}

/**
 * Stretches the whole photo as MediaPipe does: a bilinear warp with no antialiasing.
 * @param {ImageBitmap} photo
 * @param {Size} size
 * @returns {Uint8Array<ArrayBuffer>} RGB, row by row.
 */
export function phoneResize(photo, { width, height }) {
  const [across, down] = [warpFilters(photo.width, width), warpFilters(photo.height, height)];
  return resample(photo, across, down, [0, 2 * PHONE_BITS]);
}

/**
 * Filters the rows, and then the columns. Transparency becomes white.
 * @param {ImageBitmap} photo
 * @param {Filter[]} across
 * @param {Filter[]} down
 * @param {[number, number]} bits How many are rounded away after each pass.
 */
function resample(photo, across, down, bits) {
  const [width, height] = [across.length, down.length];
  const first = down[0].start;
  const rows = down[height - 1].start + down[height - 1].weights.length - first;

  const canvas = document.createElement("canvas");
  canvas.width = photo.width;
  canvas.height = Math.min(rows, Math.ceil(STRIP_PIXELS / photo.width));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("The photo is too large for this browser.");
  context.fillStyle = "white";

  const narrow = new Uint16Array(rows * width * 3);
  for (let strip = 0; strip < rows; strip += canvas.height) {
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.drawImage(photo, 0, -first - strip);
    const { data } = context.getImageData(0, 0, canvas.width, canvas.height);
    for (let y = 0; y < Math.min(canvas.height, rows - strip); y++) {
      across.forEach(({ start, weights }, x) => {
        const from = (y * photo.width + start) * 4;
        blend(data, from, 4, weights, bits[0], narrow, (strip + y) * width + x);
      });
    }
  }
  const pixels = new Uint8Array(height * width * 3);
  down.forEach(({ start, weights }, y) => {
    for (let x = 0; x < width; x++) {
      const from = ((start - first) * width + x) * 3;
      blend(narrow, from, width * 3, weights, bits[1], pixels, y * width + x);
    }
  });
  return pixels;
}

/**
 * Pillow's filters for `count` new pixels between two edges.
 * @param {number} length
 * @param {number} from
 * @param {number} to
 * @param {number} count
 */
function tentFilters(length, from, to, count) {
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
    return { start, weights: Int32Array.from(tent, (w) => (w / total) * 2 ** PILLOW_BITS + 0.5) };
  });
}

/**
 * MediaPipe's filters for `count` new pixels. It rounds each position to a 32nd of a pixel.
 * @param {number} length
 * @param {number} count
 */
function warpFilters(length, count) {
  const one = 2 ** PHONE_BITS;
  return Array.from({ length: count }, (_, index) => {
    const position = Math.min(roundToEven(index * ((one * length) / count)), one * (length - 1));
    const part = position % one;
    const weights = Int32Array.from(part ? [one - part, part] : [one]);
    return { start: (position - part) / one, weights };
  });
}

/**
 * Rounds as Python does: a half goes to the even neighbour.
 * @param {number} value
 */
function roundToEven(value) {
  return Math.round(value) - Number(value % 2 === 0.5);
}

/**
 * Writes one pixel of `target`: the weighted sum of those that lie `stride` apart in `source`.
 * @param {Uint16Array | Uint8ClampedArray} source
 * @param {number} start
 * @param {number} stride
 * @param {Int32Array} weights
 * @param {number} bits
 * @param {Uint8Array | Uint16Array} target
 * @param {number} pixel
 */
function blend(source, start, stride, weights, bits, target, pixel) {
  for (let channel = 0; channel < 3; channel++) {
    let sum = (1 << bits) >> 1;
    for (let i = 0; i < weights.length; i++) {
      sum += source[start + i * stride + channel] * weights[i];
    }
    target[pixel * 3 + channel] = sum >> bits;
  }
}
