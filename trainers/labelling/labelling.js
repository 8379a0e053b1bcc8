// Asks for each photo's label, keeps the answers in the browser, and saves them as a table.
// nin_keras/data/layouts/classes/answers.py reads that table. Strings always go in as text.

/**
 * @typedef {object} Question
 * @property {string} id
 * @property {string} name
 * @property {string[]} paths of the photo and its copies, as cells of the table
 * @property {string[] | null} label what the data says now
 * @property {string[] | null} guess
 * @property {string[]} likely the classes to offer first, if there are many
 * @property {string} split
 *
 * @typedef {object} State
 * @property {string} key
 * @property {boolean} multiLabel
 * @property {[string, string][]} classes each one's id and name
 * @property {Question[]} questions
 * @property {string} flag the one that takes the table
 * @property {{ start: string, folder: string | null }[]} commands
 *
 * @typedef {{ kind: "confirmed" | "none of these" | "skipped", classes: string[] }} Answer
 * @typedef {{ answers: Record<string, Answer>, stamp?: string, table?: string }} Work
 */

const NUMBERED = 9;
const MOST_OPTIONS = 100;
const FOLDER_KEY = "nin-keras folder";

/**
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} parent
 */
function find(selector, kind, parent = document) {
  const found = parent.querySelector(selector);
  if (found instanceof kind) return found;
  throw new Error(`The page has no ${selector}.`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** @type {State} */
const state = JSON.parse(find("#questions", HTMLScriptElement).text);
const { questions, multiLabel } = state;
const names = new Map(state.classes);
const editor = find("#editor", HTMLDialogElement);
const typed = find("#typed", HTMLInputElement);
const folder = find("#folder", HTMLInputElement);
const options = find("#options", HTMLElement);
/** @param {string} id */
const button = (id) => find(`#${id}`, HTMLButtonElement);
const cards = [...document.querySelectorAll("button.ask")].map((ask) => ({
  ask,
  question: Number(ask.getAttribute("data-question")),
}));

/** @type {Work} */
let work = { answers: {} };
let isKept = true;
let current = 0;
/** @type {string[]} The classes that Enter would confirm. */
let chosen = [];

// Keeping and saving

function recall() {
  try {
    work = JSON.parse(localStorage.getItem(state.key) ?? "null") ?? work;
    folder.value = localStorage.getItem(FOLDER_KEY) ?? folder.value;
  } catch {
    isKept = false;
  }
  showProgress();
}

function keep() {
  try {
    localStorage.setItem(state.key, JSON.stringify(work));
    localStorage.setItem(FOLDER_KEY, folder.value);
  } catch {
    isKept = false;
  }
  showProgress();
}

/**
 * Returns a plain name as it is. Any other is a JSON list, which no spreadsheet runs or alters.
 * @param {string[]} classes
 */
function labelCell(classes) {
  const isPlain = /^(\p{L}[\p{L}\p{M}\p{N} _.-]*|0|[1-9]\d{0,8})$/u.test(classes[0] ?? "");
  if (isPlain && !multiLabel && !classes[0].endsWith(" ")) return classes[0];
  return JSON.stringify(classes).replace(
    /[\p{Cc}\u2028\u2029]/gu,
    (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function table() {
  const rows = questions.flatMap(({ id, paths, split }) => {
    const answer = work.answers[id];
    if (!answer) return [];
    const label = answer.kind === "confirmed" ? labelCell(answer.classes) : "";
    const cells = paths.map((path) => [path, label, split, answer.kind]);
    return cells.map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(","));
  });
  const header = `path,${multiLabel ? "labels" : "label"},split,nin_keras_answer`;
  return [header, ...rows, ""].join("\r\n");
}

/** Each table gets a new name. A browser would add " (1)", and the command would read the old. */
function save() {
  const local = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000);
  const stamp = local
    .toISOString()
    .replace(/[-:.Z]/g, "")
    .replace("T", "-");
  const text = table();
  work = { ...work, stamp, table: text };
  // Excel needs a byte order mark to read more than ASCII.
  const file = new Blob([/\P{ASCII}/u.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
  const link = { href: URL.createObjectURL(file), download: `labels-${stamp}.csv` };
  Object.assign(make("a"), link).click();
  keep();
  find("#next h2", HTMLElement).focus();
  find("#next", HTMLElement).scrollIntoView();
}

/** @param {string} word */
function quoted(word) {
  return /^[\w@%+=:,./~-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function showCommands() {
  const name = `labels-${work.stamp}.csv`;
  const path = folder.value.trim().replace(/([^/])$/, "$1/") + name;
  find("#saved-name", HTMLElement).textContent = name;
  document.querySelectorAll(".command code").forEach((code, index) => {
    const command = state.commands[index];
    const words = [`${state.flag}=${path}`];
    if (command.folder) words.push(`--output_dir=${command.folder}-${work.stamp}`);
    code.textContent = [command.start, ...words.map(quoted)].join(" ");
  });
}

// The page

function answered() {
  return questions.filter(({ id }) => work.answers[id]).length;
}

/** @param {string[]} classes */
function spelt(classes) {
  return classes.map((id) => names.get(id) ?? id).join(", ") || "no label";
}

/** @param {Answer} answer */
function described({ kind, classes }) {
  if (kind === "skipped") return "Skipped";
  return kind === "confirmed" ? `✓ ${spelt(classes)}` : "✗ Left out";
}

function showProgress() {
  for (const { ask, question } of cards) {
    const answer = work.answers[questions[question].id];
    const offer = questions[question].label ? "Check or correct" : "Label";
    ask.replaceChildren(make("bdi", answer ? described(answer) : offer));
    ask.classList.toggle("answered", Boolean(answer));
  }
  const count = answered();
  const isSaved = work.table === table();
  const lost = isKept ? "" : " This browser will forget them if you leave.";
  const note = !count ? "" : isSaved ? ", and saved." : `, not saved yet.${lost}`;
  find("#progress", HTMLElement).textContent = `${count} of ${questions.length} answered${note}`;
  button("save").disabled = !count;
  button("save").classList.toggle("main", count === questions.length && !isSaved);
  button("start").classList.toggle("main", count < questions.length);
  find("#next", HTMLElement).hidden = !isSaved;
  showCommands();
}

// The editor

/**
 * The same for names that differ only in case or spacing. Single letters stay apart.
 * @param {string} name
 */
function folded(name) {
  if (name.length === 1) return name;
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_]+/g, " ")
    .trim();
}

/** Returns the data's classes, and the new ones that are in use. A typo goes with its last photo. */
function allClasses() {
  const used = Object.values(work.answers).flatMap((answer) => answer.classes);
  const first = names.size > NUMBERED ? questions[current].likely : [];
  return [...new Set([...first, ...names.keys(), ...used, ...chosen])];
}

/** Returns the class that is typed, which may be a new one, or else nothing. */
function typedClass() {
  const text = typed.value.replace(/[\p{Cc}\s]+/gu, " ").trim();
  const classes = allClasses();
  const exact = classes.find((id) => spelt([id]) === text);
  return exact ?? classes.find((id) => folded(spelt([id])) === folded(text)) ?? text.normalize();
}

function showOptions() {
  const { id, label, guess } = questions[current];
  const wanted = folded(typed.value).toLowerCase();
  const matches = allClasses().filter((each) =>
    folded(spelt([each]))
      .toLowerCase()
      .includes(wanted),
  );
  const shown = matches.filter((each, place) => place < MOST_OPTIONS || chosen.includes(each));
  const buttons = shown.map((each, place) => {
    const key = place < NUMBERED && !wanted ? [make("kbd", `${place + 1}`)] : [];
    const option = make("button", ...key, make("bdi", spelt([each])));
    const notes = [label?.includes(each) && "its label now", guess?.includes(each) && "the guess"];
    if (notes.some(Boolean)) option.append(make("small", notes.filter(Boolean).join(", ")));
    option.type = "button";
    option.ariaPressed = String(chosen.includes(each));
    option.onclick = (event) => {
      choose(each);
      // The buttons are new. Whoever came by Tab stays in place.
      const same = options.children[place];
      if (multiLabel && !event.detail && same instanceof HTMLElement) same.focus();
    };
    return option;
  });
  options.replaceChildren(...buttons);
  const name = typedClass();
  const verb = !allClasses().includes(name) ? "New class" : multiLabel ? "Add" : "Confirm";
  const isReady = Boolean(name || multiLabel || chosen.length);
  const text = name ? `${verb}: ${spelt([name])}` : `Confirm: ${spelt(chosen)}`;
  button("confirm").textContent = isReady ? text : "Choose or type a class";
  button("confirm").ariaDisabled = String(!isReady);
  button("other").ariaPressed = String(work.answers[id]?.kind === "none of these");
  button("skip").ariaPressed = String(work.answers[id]?.kind === "skipped");
  button("clear").disabled = !work.answers[id];
}

function card() {
  return cards.find(({ question }) => question === current)?.ask ?? document.body;
}

/** @param {number} index */
function show(index) {
  current = Math.max(0, Math.min(questions.length - 1, index));
  const { id, name, label, guess } = questions[current];
  const answer = work.answers[id];
  // A label that the data has is never changed by Enter alone.
  chosen = answer?.classes ?? label ?? guess ?? [];
  const picture = find("img", HTMLImageElement, card().closest("figure") ?? document);
  const { src, className } = picture;
  Object.assign(find("#photo", HTMLImageElement), { src, className });
  const status = answer ? " · answered" : "";
  find("#place", HTMLElement).textContent = `${current + 1} of ${questions.length}${status}`;
  find("#name", HTMLElement).textContent = name;
  typed.value = "";
  showOptions();
  options.scrollTop = 0;
  if (!editor.open) editor.showModal();
  // Not the field, or a phone's keyboard would cover the photo.
  button("confirm").focus();
}

/** @param {string} id */
function choose(id) {
  if (!multiLabel) return answerWith("confirmed", [id]);
  const isRemoved = chosen.includes(id) && !typed.value;
  chosen = isRemoved ? chosen.filter((each) => each !== id) : [...new Set([...chosen, id])];
  typed.value = "";
  showOptions();
  button("confirm").focus();
}

/**
 * Records the answer, and goes on to the next photo that has none.
 * @param {Answer["kind"]} kind
 * @param {string[]} classes
 */
function answerWith(kind, classes = []) {
  work.answers[questions[current].id] = { kind, classes };
  keep();
  const next = questions.findIndex(({ id }, index) => index > current && !work.answers[id]);
  if (next >= 0) return show(next);
  editor.close();
  button("save").focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  // A key that is held down must not answer for photos that nobody has seen.
  if (event.repeat && /^(Enter|[ \d?])$/.test(event.key)) return event.preventDefault();
  if (event.target === typed || event.ctrlKey || event.metaKey || event.altKey) return;
  const id = { ArrowLeft: "back", ArrowRight: "forward", 0: "other", "?": "skip" }[event.key];
  if (id) button(id).click();
  else if (event.key === "/") typed.focus();
  else if (/^\d$/.test(event.key)) {
    const option = typed.value ? undefined : allClasses()[Number(event.key) - 1];
    if (option !== undefined) choose(option);
  } else {
    if (/^\S$/u.test(event.key)) typed.focus();
    return;
  }
  event.preventDefault();
}

find("#form", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  if (typedClass()) choose(typedClass());
  else if (multiLabel || chosen.length) answerWith("confirmed", chosen);
};
editor.onkeydown = onKey;
typed.oninput = showOptions;
folder.oninput = keep;
button("other").onclick = () => answerWith("none of these");
button("skip").onclick = () => answerWith("skipped");
button("back").onclick = () => show(current - 1);
button("forward").onclick = () => show(current + 1);
button("close").onclick = () => editor.close();
button("save").onclick = save;
button("start").onclick = () => show(questions.findIndex(({ id }) => !work.answers[id]));
button("clear").onclick = () => {
  delete work.answers[questions[current].id];
  keep();
  show(current);
};
for (const { ask, question } of cards) ask.addEventListener("click", () => show(question));
for (const command of document.querySelectorAll(".command")) {
  const code = find("code", HTMLElement, command);
  find("button", HTMLButtonElement, command).onclick = () => {
    getSelection()?.selectAllChildren(code);
    navigator.clipboard?.writeText(code.textContent);
  };
}
// Another tab may have the same page.
addEventListener("storage", recall);
addEventListener("beforeunload", (event) => {
  if (!isKept && answered() && work.table !== table()) event.preventDefault();
});
recall();
