import { connect } from "../v1/pgfan.js";

/** @typedef {{stream: string, prompt: string, answer: string | null, status: string | null}} Turn */

const client = connect();
const input = /** @type {HTMLInputElement} */ (document.querySelector("input"));
location.hash ||= crypto.randomUUID();
const chatURL = `/chats/${encodeURIComponent(location.hash.slice(1))}`;

/** @param {RequestInit} [request] */
async function call(request) {
  const reply = await fetch(chatURL, request);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** @param {unknown} error */
function report(error) {
  document.querySelector("[role=alert]")?.replaceChildren(String(error));
}

/** @param {Element | null} parent @param {string} tag @param {string} className */
function add(parent, tag, className, textContent = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent });
  parent?.append(element);
  return element;
}

/** @param {Turn} turn */
async function show(turn) {
  const article = add(document.querySelector("main"), "article", "turn");
  add(article, "p", "prompt", turn.prompt);
  const answer = add(article, "p", "answer", turn.answer ?? "");
  const status = add(article, "small", "status", turn.status ? `${turn.status}, saved` : "");
  article.scrollIntoView();
  if (turn.status) return;

  // An answer that isn't saved yet is read from its stream, and that is all that resuming takes.
  add(status, "button", "stop", "Stop").onclick = () => {
    client.cancel(turn.stream).catch((error) => error.code === "closed" || report(error)); // it may just have ended
  };
  for await (const batch of client.subscribe(turn.stream)) {
    answer.append(batch.text);
    if (batch.status) status.textContent = batch.status;
  }
}

input.form?.addEventListener("submit", (event) => {
  event.preventDefault();
  call({ method: "POST", body: input.value }).then(show).catch(report);
  input.value = "";
});
call()
  .then((turns) => Promise.all(turns.map(show)))
  .catch(report);
