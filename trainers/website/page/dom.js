// Finds and makes elements. Strings always go in as text.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`The page has no #${id}.`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} headline
 * @param {string} text
 */
export function warning(headline, text) {
  return make("p", "warning", make("b", "", headline), ` ${text}`);
}

/** @param {unknown} error */
export function reason(error) {
  const text = error instanceof Error ? error.message : "A file did not arrive";
  return text.endsWith(".") ? text : `${text}.`;
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

/** @param {number} time */
export function milliseconds(time) {
  return `${time < 10 ? time.toPrecision(2) : Math.round(time)} ms`;
}

/** Lets the browser paint and take input, since the model runs on the page's own thread. */
export function breathe() {
  return new Promise((resolve) => setTimeout(resolve));
}
