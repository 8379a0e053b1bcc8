// Reads the labels and the resize rule from the zip archive at the end of an exported file.

/**
 * @typedef {object} Details
 * @property {boolean} isDetector
 * @property {boolean} isMultiLabel Whether a photo has every label that reaches `minScore`.
 * @property {number} minScore The threshold that suits the model.
 * @property {Grid[]} [anchors] Of a detector that ends before suppression.
 * @property {Record<string, {scale: number, zero_point: number}>} integerOutputs By their names.
 * @property {string[]} names
 * @property {number} unknown The class that means "none of these", or -1.
 * @property {number} cropFraction
 * @property {boolean} stretch Whether the input is the whole photo, as MediaPipe resizes it.
 * @property {boolean} damaged Whether its checksum is wrong. Only a secure page can tell.
 */
/** @typedef {{rows: number, columns: number, width: number, height: number}} Grid */

const FORMATS = [1, 2, 3, 4];
const USUAL_BOX_SCORE = 0.5;

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @returns {Promise<Details>}
 */
export async function readDetails(bytes) {
  const { files, start } = readArchive(bytes);
  const text = files.get("classifier.json") ?? files.get("detector.json");
  if (!text) throw new Error("It is incomplete, or was not exported by nin-keras.");
  const { format, labels, resize, sha256, anchors, multi_label, min_score, integer_outputs } =
    JSON.parse(text);
  if (!FORMATS.includes(format))
    throw new Error("It was exported by a later version of nin-keras.");
  const digest = await crypto.subtle?.digest("SHA-256", bytes.subarray(0, start));
  const hex = [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0"));
  const isDetector = files.has("detector.json");
  return {
    isDetector,
    isMultiLabel: Boolean(multi_label),
    minScore: min_score ?? (isDetector ? USUAL_BOX_SCORE : 0),
    anchors,
    integerOutputs: integer_outputs ?? {},
    names: labels.names,
    unknown: labels.has_unknown ? labels.names.length - 1 : -1,
    cropFraction: resize?.crop_fraction ?? 1,
    stretch: resize?.stretch ?? false,
    damaged: Boolean(digest && sha256 && hex.join("") !== sha256),
  };
}

/**
 * The text of each file, and where the first starts. Exports are never compressed.
 * @param {Uint8Array} bytes
 */
function readArchive(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const short = (/** @type {number} */ at) => view.getUint16(at, true);
  const long = (/** @type {number} */ at) => view.getUint32(at, true);
  const text = (/** @type {number} */ at, /** @type {number} */ length) =>
    new TextDecoder().decode(bytes.subarray(at, at + length));

  /** @type {Map<string, string>} */
  const files = new Map();
  const end = bytes.length - 22;
  if (end < 0 || long(end) !== 0x06054b50) return { files, start: 0 };
  const start = long(long(end + 16) + 42);
  for (let at = start; long(at) === 0x04034b50; ) {
    const content = at + 30 + short(at + 26) + short(at + 28);
    files.set(text(at + 30, short(at + 26)), text(content, long(at + 18)));
    at = content + long(at + 18);
  }
  return { files, start };
}
