const TYPING_MS = 150, PATIENCE_MS = 800;
const LISTED_LABELS = 8, MOST_LABELS = 100;
const FULL_SURPRISE = 6;  // The darkest token has a log10 probability of minus this.
const PLACEHOLDERS = {
  category: "a category",
  tokens: "tokens, with commas between",
  number: "a number, such as 1234.5",
  date: "a date, such as 2024-12-31",
};

// The endpoints lie below the page, wherever a proxy has put it.
const root = location.origin + location.pathname.replace(/\/?$/, "/");
const $ = (id) => document.getElementById(id);
const current = () => models[$("model").selectedIndex];
const inputs = () => [...$("fields").querySelectorAll("[name]")];
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const quoted = (names) => names.map((name) => `“${name}”`).join(", ");

const typed = new Map();  // By column name, so that changing the model loses nothing.
let models = [], asking = new AbortController(), patience;

// Building the page. Text only ever enters it as a text node.

function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

const span = (className, children) => element("span", { className }, children);

// Text in which a long name wraps after its separators, not in the middle of a word.
const breakable = (text) => String(text).split(/(?<=[_./:])(?=\p{L})/u).flatMap((part) => [part, element("wbr")]);
const nameOf = (name) => span("name", breakable(name));
const setText = (node, text) => node.replaceChildren(...(text ? breakable(text) : []));

function marked(text, strength, title) {
  if (Math.abs(strength) < 0.005) return text;
  const node = element("mark", { title, className: strength < 0 ? "against" : "" }, [text]);
  node.style.setProperty("--strength", strength);
  return node;
}

function showStatus(text, className = "") {
  setText($("status"), text);
  $("status").className = className;
  $("retry").hidden = true;
}

function showReasons(columns = [], legend = "") {
  $("words").replaceChildren(...columns);
  setText($("legend"), legend);
  showHints([]);
}

function showHints(columns) {
  for (const input of inputs()) {
    const unknown = columns.find(({ name }) => name === input.name)?.unknown ?? [];
    setText(input.nextSibling, unknown.length ? `The model does not know ${quoted(unknown)}, and ignores it.` : "");
  }
}

function clearAnswer() {
  showStatus("");
  $("labels").replaceChildren();
  showReasons();
}

// Talking to the server

class Failure extends Error {
  constructor(message, mayPass = false) {
    super(message);
    this.mayPass = mayPass;
  }
}

async function call(path, body, signal) {
  const post = body && {
    method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body),
  };
  const response = await fetch(root + path, { ...post, signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (!response) throw new Failure("The server cannot be reached. Is it still running?", true);
  if (response.ok && answer) return answer;
  // What follows may come from a proxy, as a page of its own.
  const { status } = response;
  if (typeof answer?.detail === "string") throw new Failure(answer.detail, status >= 500);
  if (status === 413) throw new Failure("The text is too long for this server.");
  if (status >= 500) throw new Failure(`The server is not answering (HTTP ${status}). It may be restarting.`, true);
  throw new Failure(`Something other than the model answered (HTTP ${status}). Reload the page: you may have to sign in.`, true);
}

// Drop any earlier request, and dim `part` until `work` has replaced what it shows.
async function ask(part, work, delay = 0) {
  asking.abort();
  const { signal } = (asking = new AbortController());
  part.setAttribute("aria-busy", true);
  patience ??= setTimeout(() => ($("waiting").textContent = "Waiting for the server…"), PATIENCE_MS + delay);
  await new Promise((resume) => setTimeout(resume, delay));
  try {
    if (!signal.aborted) await work(signal);
  } catch (error) {
    if (signal.aborted) return;
    clearAnswer();
    showStatus(error.message, "error");
    $("retry").hidden = !error.mayPass;
  }
  if (signal.aborted) return;
  patience = void clearTimeout(patience);
  $("waiting").textContent = "";
  for (const id of ["answer", "reasons"]) $(id).removeAttribute("aria-busy");
}

// Classifiers

async function classify(model, row, signal, label) {
  const precision = Number($("precision").value) || null;
  const result = await call("classify", { model: model.name, row, precision, top_k: MOST_LABELS }, signal);
  const given = result.labels ?? (result.needs_review ? [] : [result.label]);
  const focused = document.activeElement.label;
  const buttons = result.top.slice(0, Math.max(LISTED_LABELS, given.length))
    .map((entry) => labelButton(entry, given.includes(entry.label)));
  const stage = result.stage ? ` Answered by the ${result.stage} stage.` : "";
  showStatus(verdict(result, given) + stage, result.needs_review ? "note" : "");
  $("labels").replaceChildren(...buttons);
  buttons.find((button) => button.label === focused)?.focus();
  $("reasons").setAttribute("aria-busy", true);
  $("answer").removeAttribute("aria-busy");
  await explain(model, row, signal, label ?? result.label);
}

function verdict(result, given) {
  if (given.length) return `${given.length > 1 ? "Labels" : "Label"} given: ${given.join(", ")}.`;
  return `This needs review: ${reviewReason(result)}.`;
}

function reviewReason({ familiar, label, labels, top, confidence, confidence_threshold }) {
  if (!familiar) return "the text is unlike those that the model learned from";
  if (top[0].threshold === null || (confidence && confidence_threshold === null)) {
    return `“${label}” is never reliable enough for this precision`;
  }
  if (!labels) return `“${label}” does not reach its threshold`;
  if (!confidence) return "no label reaches its threshold";
  const reached = top.filter((entry) => entry.probability >= entry.threshold).map((entry) => entry.label);
  return `the chance that exactly ${quoted(reached)} would be right is ${percent(confidence)}, `
    + `and this precision needs ${percent(confidence_threshold)}`;
}

function labelButton({ label, probability, threshold }, isGiven) {
  const [bar, tick] = [span("bar"), span("tick")];
  bar.style.width = percent(probability);
  tick.style.left = percent(threshold ?? 0);
  const hasThreshold = threshold !== undefined;
  return element("button", { label, className: isGiven ? "given" : "", onclick: () => choose(label) }, [
    span("label", [nameOf(label), " ", isGiven ? span("badge", ["given"]) : ""]),
    span("track", typeof threshold === "number" ? [bar, tick] : [bar]),
    span("value", [percent(probability)]),
    hasThreshold ? span("threshold", [threshold === null ? "never given" : `needs ${percent(threshold)}`]) : "",
  ]);
}

function choose(label) {
  // Dimmed labels belong to an older text, so they are fetched again too.
  if ($("answer").hasAttribute("aria-busy")) return update(0, label);
  ask($("reasons"), (signal) => explain(current(), typedRow(), signal, label));
}

async function explain(model, row, signal, label) {
  for (const button of $("labels").children) button.setAttribute("aria-pressed", button.label === label);
  let found;
  try {
    found = await call("explain", { model: model.name, row, label }, signal);
  } catch (error) {
    signal.throwIfAborted();
    return showReasons([], `The words behind these labels cannot be shown. ${error.message}`);
  }
  const named = found.columns.length > 1;
  const columns = found.columns.map(({ name, share, pieces = found.highlights[name] }) =>
    element("div", { className: "column" }, [
      ...(named ? [nameOf(name), span("share", [`${share < 0 ? "" : "+"}${share.toFixed(2)}`])] : []),
      element("p", { dir: "auto" }, pieces.map((p) => marked(p.text, p.strength, p.share.toFixed(3)))),
    ]));
  const shares = named ? " Beside each column is its share of the score." : "";
  showReasons(columns, `Blue speaks for “${label}” and orange against it.${shares} Choose another label to see its reasons.`);
  showHints(found.columns);
}

// Language models

async function score(model, { text }, signal) {
  const result = await call("score", { model: model.name, text, per_token: true }, signal);
  const tokens = result.per_token.flatMap(({ token, log_prob, order, oov }) => [
    oov ? element("mark", { className: "unknown", title: "Unknown to the model" }, [token])
      : marked(token, Math.max(-1, (log_prob ?? -Infinity) / FULL_SURPRISE),
        `log10 probability ${log_prob?.toFixed(2) ?? "−∞"}, ${order}-gram`),
    " ",
  ]);
  showStatus(perplexityVerdict(result, model.unit), result.oov ? "note" : "");
  const legend = "The darker the orange, the less the model expected a token.";
  showReasons([element("p", { dir: "auto" }, tokens)], legend + (result.oov ? " Red tokens are unknown to it." : ""));
}

// A model may give <unk> a high probability, so perplexity with unknown words can look very good.
function perplexityVerdict({ per_token, oov, perplexity_without_oov, log_prob }, unit) {
  const perplexity = perplexity_without_oov?.toFixed(1) ?? "∞";
  if (!oov) return `Perplexity ${perplexity}, log10 probability ${log_prob?.toFixed(2) ?? "−∞"}.`;
  const written = per_token.filter(({ token }) => token !== "</s>").length;
  const unknown = `Unknown to the model: ${oov} of ${written} ${written > 1 ? unit : unit.slice(0, -1)}.`;
  return 2 * oov >= written
    ? `${unknown} It cannot judge this text.`
    : `${unknown} Perplexity of the rest: ${perplexity}.`;
}

// The form

function typedRow() {
  const cell = ({ name, value }) => current().columns?.[name] === "tokens"
    ? value.split(",").map((token) => token.trim()) : value || null;
  return Object.fromEntries(inputs().map((input) => [input.name, cell(input)]));
}

function update(delay = 0, label = undefined) {
  const model = current(), isEmpty = inputs().every((input) => !input.value.trim());
  const answer = isEmpty ? clearAnswer : model.columns ? classify : score;
  ask($("answer"), (signal) => answer(model, typedRow(), signal, label), isEmpty ? 0 : delay);
}

function showFields() {
  const columns = Object.entries(current().columns ?? { text: "text" });
  // The first text follows to a model that has another name for it.
  const before = $("fields").querySelector("textarea");
  const first = columns.find(([, kind]) => kind === "text")?.[0];
  const isRenamed = !inputs().some(({ name }) => name === first) && !columns.some(([name]) => name === before?.name);
  if (before?.value && isRenamed) typed.set(first, before.value);
  $("fields").replaceChildren(...columns.map(([name, kind]) => {
    const shared = { name, dir: "auto", value: typed.get(name) ?? "" };
    const input = kind === "text"
      ? element("textarea", { ...shared, rows: columns.length > 1 ? 2 : 4 })
      : element("input", { ...shared, placeholder: PLACEHOLDERS[kind] });
    const title = columns.length > 1 ? nameOf(name) : "Type a text";
    return element("label", {}, [title, input, element("small", { className: "hint" })]);
  }));
  showPrecisions();
  clearAnswer();
  update();
}

function showPrecisions() {
  const chosen = Number($("precision").value), offered = current().precisions ?? [];
  const options = offered.map((p) => new Option(`${Math.round(100 * p)}%`, p, false, p === chosen));
  $("precision").replaceChildren(new Option("any", ""), ...options);
  $("wanted").hidden = !offered.length;
}

function start() {
  ask($("answer"), async (signal) => {
    models = await call("models", undefined, signal);
    $("model").replaceChildren(...models.map(({ name }) => new Option(name)));
    showFields();
    inputs()[0].focus();
  });
}

$("fields").oninput = ({ target }) => {
  typed.set(target.name, target.value);
  update(TYPING_MS);
};
$("model").onchange = showFields;
$("precision").onchange = () => update();
$("retry").onclick = () => (models.length ? update() : start());
$("schema").href = root + "openapi.json";
start();
