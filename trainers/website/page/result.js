// The card that shows a photo or the video, with the model's answer.

import { byId, make, milliseconds, percent } from "./dom.js";
import { boxOverlay, colourOf, mapOverlay } from "./overlays.js";

/** @import { Details } from "./details.js" */
/** @import { Answer, Finding, Model } from "./model.js" */
/** @import { Box } from "./resize.js" */

const BEST_CLASSES = 5;
const threshold = byId("threshold", HTMLInputElement);
const showMaps = byId("maps", HTMLInputElement);

export class Result {
  #overlay = make("div", "overlay");
  #headline = make("h3");
  #rows = make("div", "rows");
  #time = make("span");
  /** @type {{answer: Answer, seen: Box, details: Details} | undefined} */
  #last;
  /** The class whose map was asked for. */
  #chosen = -1;

  /**
   * @param {string} name
   * @param {HTMLElement} picture
   */
  constructor(name, picture) {
    const source = make("p", "soft source", make("bdi", "", name), this.#time);
    const caption = make("figcaption", "", this.#headline, this.#rows, source);
    const frame = make("div", "frame", picture, this.#overlay);
    this.element = make("figure", "card result", make("div", "stage", frame), caption);
  }

  /**
   * @param {Model} model
   * @param {ImageBitmap} photo
   */
  async update(model, photo) {
    const start = performance.now();
    const answer = await model.predict(photo);
    this.#time.textContent = milliseconds(performance.now() - start);
    const sides = [photo.width, photo.height];
    const seen = /** @type {Box} */ (model.window(photo).map((edge, i) => edge / sides[i % 2]));
    this.#last = { answer, seen, details: model.details };
    this.draw();
  }

  /** @param {string} text */
  fail(text) {
    this.#last = undefined;
    this.#show([make("span", "wrong", "No answer")], [make("p", "", text)], []);
  }

  /** Scrolls no further than it takes to show the card. On a phone it starts below the screen. */
  reveal() {
    this.element.scrollIntoView({ block: "nearest" });
  }

  /** Follows the threshold and the choice of maps. */
  draw() {
    if (!this.#last) return;
    const { answer, seen, details } = this.#last;
    const { isDetector, isMultiLabel } = details;
    const kept = answer.findings.filter(({ score }) => 100 * score >= threshold.valueAsNumber);
    const none = (/** @type {string} */ what) =>
      make("span", "soft", `No ${what} scores ${threshold.value}% or more`);
    if (isMultiLabel) {
      const names = kept.flatMap(({ name }) => [", ", make("bdi", "", name)]).slice(1);
      const best = answer.findings.slice(0, Math.max(kept.length, BEST_CLASSES));
      const many = kept.length > BEST_CLASSES ? [`${kept.length} labels`] : names;
      this.#drawClasses(kept.length ? many : [none("label")], best, answer, seen);
      for (const row of [...this.#rows.children].slice(kept.length)) row.classList.add("weak");
    } else if (!kept.length) {
      this.#show([none(isDetector ? "box" : "class")], [], []);
    } else if (isDetector) {
      const headline = `${kept.length} ${kept.length === 1 ? "object" : "objects"}`;
      this.#show([headline], counts(kept), kept.map(boxOverlay).reverse());
    } else {
      const headline = kept[0].unknown
        ? make("span", "wrong", "Unknown: no class fits")
        : make("bdi", "", kept[0].name);
      this.#drawClasses([headline], kept.slice(0, BEST_CLASSES), answer, seen);
    }
  }

  /**
   * @param {(Node | string)[]} headline
   * @param {Finding[]} best
   * @param {Answer} answer
   * @param {Box} seen
   */
  #drawClasses(headline, best, { maps }, seen) {
    const mapped = best.filter(({ unknown }) => maps && showMaps.checked && !unknown);
    const shown = mapped.find(({ index }) => index === this.#chosen) ?? mapped[0];
    const rows = best.map((finding) => {
      const fill = make("i");
      fill.style.width = percent(finding.score);
      const parts = [make("bdi", "", finding.name), make("span", "", percent(finding.score))];
      parts.push(make("span", "bar", fill));
      if (!mapped.includes(finding)) {
        return make("div", finding.unknown ? "row unknown" : "row", ...parts);
      }
      const row = make("button", "row", ...parts);
      row.setAttribute("aria-pressed", String(finding === shown));
      // In live video a row is replaced before the click on it ends.
      row.onclick = row.onpointerdown = () => {
        this.#chosen = finding.index;
        this.draw();
      };
      return row;
    });
    this.#show(headline, rows, maps && shown ? [mapOverlay(maps, shown.index, seen)] : []);
  }

  /**
   * @param {(Node | string)[]} headline
   * @param {HTMLElement[]} rows
   * @param {HTMLElement[]} overlays
   */
  #show(headline, rows, overlays) {
    const focused = [...this.#rows.children].findIndex((row) => row.matches(":focus"));
    this.#headline.replaceChildren(...headline);
    this.#rows.replaceChildren(...rows);
    this.#overlay.replaceChildren(...overlays);
    rows[focused]?.focus({ preventScroll: true });
  }
}

/**
 * A small copy of a photo, to show.
 * @param {ImageBitmap} photo
 * @param {number} longSide
 */
export function preview(photo, longSide) {
  const scale = longSide / Math.max(photo.width, photo.height);
  const [width, height] = [photo.width, photo.height].map((side) => Math.ceil(side * scale));
  const canvas = Object.assign(make("canvas"), { width, height, role: "img", ariaLabel: "Photo" });
  const context = canvas.getContext("2d");
  if (context) context.imageSmoothingQuality = "high";
  context?.drawImage(photo, 0, 0, width, height);
  return canvas;
}

/**
 * A row for each class that has boxes.
 * @param {Finding[]} boxes
 */
function counts(boxes) {
  return [...new Set(boxes.map(({ index }) => index))]
    .sort((a, b) => a - b)
    .map((index) => {
      const own = boxes.filter((box) => box.index === index);
      const name = make("span", "swatch", make("bdi", "", own[0].name));
      name.style.setProperty("--tint", colourOf(index));
      return make("div", "row", name, make("span", "", String(own.length)));
    });
}
