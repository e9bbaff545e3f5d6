// The pgfan client for browsers and Node.js, as docs/javascript.md describes it.
//
// A Link is one WebSocket that reconnects. It carries tasks: subscriptions, writers
// and single calls. Each task knows how to take up its work on a new socket.

/** A subscription is paused while this many characters are unread. */
const MAX_UNREAD = 4 << 20;
/** An append waits while this many characters are unacknowledged. */
const MAX_UNACKED = 4 << 20;
/** A writer fails once this many characters are in appends that nobody waited for. */
const MAX_WAITING = 64 << 20;
/** What a buffered message counts for besides its characters. */
const OVERHEAD = 1 << 10;
/** How long a socket without tasks is kept for the next one. */
const IDLE_MS = 5000;

// Types

/**
 * @typedef {object} ConnectOptions
 * @property {string | URL} [url] The server, perhaps with a path prefix. By default, the page's origin.
 * @property {string | (() => string | Promise<string>)} [token] A function is asked again before its token expires.
 * @property {new (url: string) => any} [WebSocket] For Node.js 20, the `ws` package's.
 * @property {number} [heartbeatSeconds] A socket is probed after this much silence, and dropped after as much again. 15 by default.
 * @property {number} [retrySeconds] How long to keep retrying before failing with `unavailable`. 300 by default.
 */

/**
 * @typedef {object} SubscribeOptions
 * @property {number} [after] The last seq already read.
 * @property {number} [streamId] The stream that `after` counts in.
 * @property {AbortSignal} [signal] Makes the iteration throw the signal's reason.
 */

/**
 * @typedef {object} WriteOptions
 * @property {string} [contentType] By default, a new stream is text.
 * @property {number} [leaseSeconds] How long after this writer has died the stream is abandoned. 30 by default.
 */

/** @typedef {"completed" | "failed" | "cancelled" | "abandoned"} Status */

/**
 * @template [T=any]
 * @typedef {object} Batch
 * @property {string} stream
 * @property {number | undefined} streamId Unknown until the first chunk.
 * @property {number} seq That of the last chunk.
 * @property {T[]} chunks Strings for a text stream, values for JSON, and otherwise base64.
 * @property {string} text The chunks joined, with any that is not a string as JSON.
 * @property {Status} [status] Only on the last batch.
 * @property {string} [reason]
 */

/**
 * @typedef {"invalid" | "not_found" | "closed" | "conflict" | "fenced" | "gone" | "too_large"
 *   | "unauthenticated" | "forbidden" | "overloaded" | "unavailable"} ErrorCode
 */

/**
 * @typedef {object} Client
 * @property {<T = any>(stream: string, options?: SubscribeOptions) => AsyncGenerator<Batch<T>, void, void>} subscribe
 *   Reads a stream to its end, with no gap or repeat.
 * @property {(stream: string, options?: WriteOptions) => Promise<Writer>} write
 *   Creates a stream, or takes one that is open, and keeps its lease until the writer is closed.
 * @property {(stream: string, reason?: string) => Promise<void>} cancel
 *   Ends a stream as cancelled. It fails with `closed` if the stream has ended in another way.
 * @property {() => void} close Fails all that is under way with `closed`, and closes the sockets.
 */

/**
 * @typedef {object} Writer
 * @property {AbortSignal} signal Aborts with a PgfanError once the stream is ended by another or deleted, or a write fails.
 * @property {(...chunks: unknown[]) => Promise<void>} append
 *   Sends chunks as one write. It waits only for room, so nothing is known to be stored before `flush` or `close`.
 * @property {() => Promise<number>} flush Waits until all appended so far is committed, and returns the stream's seq.
 * @property {(status?: Status, reason?: string) => Promise<void>} close Ends the stream, as completed by default.
 */

// Errors and small tools

export class PgfanError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {{retry?: "never" | "safe" | "idempotent", status?: Status, reason?: string, cause?: unknown}} [details]
   */
  constructor(code, message, details = {}) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.name = "PgfanError";
    this.code = code;
    /** With `idempotent`, the write may have been stored. */
    this.retry = details.retry ?? "never";
    /** How the stream ended, if that is the error and the server has said so. */
    this.status = details.status;
    this.reason = details.reason;
  }
}

/** @param {any} message An `error` from the server. */
function errorOf({ code, message, retry, status, reason }) {
  return new PgfanError(code, message, { retry, status, reason });
}

/** @param {any} reply */
function isTransient(reply) {
  return reply.type === "error" && reply.retry !== "never";
}

/**
 * A promise that is settled from outside, and that nobody has to await.
 * @template [T=void]
 */
class Deferred {
  /** @type {(value: T) => void} */ resolve = () => {};
  /** @type {(error: unknown) => void} */ reject = () => {};
  /** @type {Promise<T>} */
  promise = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));

  constructor() {
    this.promise.catch(() => {});
  }
}

/** A timeout that is replaced when it is set again. */
class Timer {
  /** @type {ReturnType<typeof setTimeout> | undefined} */ #handle;

  /** @param {number} ms @param {() => void} action */
  set(ms, action) {
    this.clear();
    this.#handle = setTimeout(action, Math.min(ms, 2 ** 31 - 1)); // a longer one would fire at once
  }

  clear() {
    clearTimeout(this.#handle);
  }
}

/** Paces retries. It counts its own pauses, not the clock, so a laptop's sleep uses up no patience. */
class Backoff extends Timer {
  #waited = 0;
  #limit;

  /** @param {number} limitSeconds */
  constructor(limitSeconds) {
    super();
    this.#limit = limitSeconds * 1000;
  }

  /**
   * Schedules an action, or returns false once patience has run out.
   * @param {() => void} action
   */
  retry(action) {
    if (this.#waited >= this.#limit) return false;
    const pause = Math.min(50 + this.#waited, 3000) * (0.5 + Math.random() / 2);
    this.#waited += pause;
    this.set(pause, action);
    return true;
  }

  succeeded() {
    this.#waited = 0;
  }
}

/** @param {string} text */
function wellFormed(text) {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

/** @param {Uint8Array} bytes */
function base64(bytes) {
  let binary = "";
  for (let i = 0; i < bytes.length; i += 8192) binary += String.fromCharCode(...bytes.subarray(i, i + 8192));
  return btoa(binary);
}

/**
 * The milliseconds that a token has left by this clock, or NaN unless it is a JWT with `exp`.
 * @param {string} token
 */
function timeLeft(token) {
  try {
    return JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).exp * 1000 - Date.now();
  } catch {
    return NaN;
  }
}

// The client

/**
 * Returns a client, which opens a socket when it has work.
 * @param {ConnectOptions} [options]
 * @returns {Client}
 */
export function connect(options = {}) {
  const pool = new Pool(new Settings(options));
  return {
    subscribe: (stream, options = {}) => subscribe(pool, stream, options),
    write: (stream, options = {}) => write(pool, stream, options),
    cancel: (stream, reason) => new Call(pool, { op: "cancel", stream, reason: reason && wellFormed(reason) }).done.promise,
    close: () => pool.close(),
  };
}

class Settings {
  /** @param {ConnectOptions} options */
  constructor({ url, token, WebSocket = globalThis.WebSocket, heartbeatSeconds = 15, retrySeconds = 300 }) {
    if (!WebSocket) throw new PgfanError("invalid", `there is no global WebSocket; pass one, such as the "ws" package's`);
    if (!(heartbeatSeconds > 0 && retrySeconds >= 0)) {
      throw new PgfanError("invalid", "heartbeatSeconds must be above 0, and retrySeconds 0 or more");
    }
    this.url = socketURL(url);
    this.token = token;
    this.WebSocket = WebSocket;
    this.heartbeatMs = heartbeatSeconds * 1000;
    this.retrySeconds = retrySeconds;
  }
}

/** @param {string | URL} base */
function socketURL(base = "/") {
  try {
    const url = new URL(base, globalThis.location?.href);
    if (/^(http|ws)s?:$/.test(url.protocol)) {
      return `${url.protocol.replace("http", "ws")}//${url.host}${url.pathname.replace(/\/+$/, "")}/v1/ws${url.search}`;
    }
  } catch {
    // It gets the same error as a wrong scheme.
  }
  throw new PgfanError("invalid", `url must be like "http://127.0.0.1:7480", and can be left out only in a page`);
}

/** A client's links. The server's messages name only a stream, so two tasks on one stream need two sockets. */
class Pool {
  /** @type {Set<Link>} */ links = new Set();
  /** @type {PgfanError | undefined} */ closed;

  /** @param {Settings} settings */
  constructor(settings) {
    this.settings = settings;
  }

  /** @param {unknown} key */
  linkFor(key) {
    for (const link of this.links) if (!link.tasks.has(key)) return link;
    const link = new Link(this.settings, () => this.links.delete(link));
    this.links.add(link);
    return link;
  }

  close() {
    this.closed ??= new PgfanError("closed", "the client is closed");
    for (const link of this.links) link.end(this.closed);
  }
}

// The connection

class Link {
  /** @type {Map<unknown, Task>} By stream, or for a call by itself. */ tasks = new Map();
  /** @type {Map<number, (reply: any) => void>} */ calls = new Map();
  /** Whether the socket is open and authenticated. */
  ready = false;

  /** @type {WebSocket | undefined} */ #socket;
  #settings;
  #forget;
  #backoff;
  #watchdog = new Timer();
  #tokenRenewal = new Timer();
  #idle = new Timer();
  /** Rises with each lost socket, so that a token that comes late is ignored. */
  #generation = 0;
  #lastID = 0;
  #heard = false;
  #tokenRefused = false;

  /** @param {Settings} settings @param {() => void} forget */
  constructor(settings, forget) {
    this.#settings = settings;
    this.#forget = forget;
    this.#backoff = new Backoff(settings.retrySeconds);
    void this.#open();
  }

  /** @param {unknown} key @param {Task} task */
  add(key, task) {
    this.#idle.clear();
    this.tasks.set(key, task);
    if (this.ready) task.resume();
  }

  /** @param {unknown} key */
  remove(key) {
    this.tasks.delete(key);
    if (this.tasks.size === 0) this.#idle.set(IDLE_MS, () => this.end(new PgfanError("closed", "the socket is idle")));
  }

  /**
   * Returns the request's id. If the socket is lost first, `answered` is never called.
   * @param {object} request
   * @param {(reply: any) => void} [answered]
   * @param {string} [encoded] More fields, as JSON that starts with a comma.
   */
  send(request, answered, encoded = "") {
    const id = ++this.#lastID;
    this.#socket?.send(`${JSON.stringify({ ...request, id }).slice(0, -1)}${encoded}}`);
    if (answered) this.calls.set(id, answered);
    return id;
  }

  /** @param {PgfanError} error */
  end(error) {
    this.#forget();
    this.#drop();
    for (const task of [...this.tasks.values()]) task.fail(error);
    this.#backoff.clear();
    this.#idle.clear();
  }

  async #open() {
    const generation = this.#generation;
    const { url, WebSocket, heartbeatMs } = this.#settings;
    this.#watchdog.set(2 * heartbeatMs, () => this.#lost("connecting took too long"));
    try {
      const token = await this.#token();
      if (generation !== this.#generation) return;
      const socket = (this.#socket = new WebSocket(url));
      socket.onopen = () => (token ? this.#authenticate(token) : this.#begin());
      socket.onmessage = (/** @type {MessageEvent} */ event) => this.#receive(event.data);
      socket.onclose = (/** @type {CloseEvent} */ event) => this.#lost(`the socket closed with ${event.code} ${event.reason}`.trim());
      socket.onerror = (/** @type {ErrorEvent} */ event) => this.#lost(event.message || "the socket failed");
    } catch (error) {
      if (generation !== this.#generation) return;
      if (error instanceof PgfanError && error.retry === "never") this.end(error);
      else this.#lost(String(error));
    }
  }

  async #token() {
    const { token } = this.#settings;
    return typeof token === "function" ? token() : token;
  }

  /** @param {string} token */
  #authenticate(token) {
    this.send({ op: "auth", token }, (reply) => {
      // A function gets a second try, as its token may have expired on the way.
      const again = typeof this.#settings.token === "function" && !this.#tokenRefused;
      this.#tokenRefused = reply.type === "error" && !isTransient(reply);
      if (reply.type === "ok") {
        this.#renewBefore(token);
        this.#begin();
      } else if (again || isTransient(reply)) {
        this.#lost(reply.message);
      } else {
        this.end(errorOf(reply));
      }
    });
  }

  /**
   * Tries ever more often as the expiry nears. If no try works, the server closes
   * the socket with 4403, and the next one asks for a token too.
   * @param {string} current
   */
  #renewBefore(current) {
    const left = timeLeft(current);
    if (typeof this.#settings.token !== "function" || !(left > 200)) return;
    const generation = this.#generation;
    this.#tokenRenewal.set(Math.max(left / 2, left - 60_000), async () => {
      const token = await this.#token().catch(() => current);
      if (generation !== this.#generation) return;
      if (!token || token === current) this.#renewBefore(current);
      else this.send({ op: "auth", token }, (reply) => this.#renewBefore(reply.type === "ok" ? token : current));
    });
  }

  #begin() {
    this.ready = true;
    this.#watch();
    for (const task of [...this.tasks.values()]) task.resume();
  }

  /** A page can't see pings, so silence is probed with a request that does nothing. */
  #watch(probed = false) {
    const unsent = this.#socket?.bufferedAmount ?? 0;
    this.#heard = false;
    this.#watchdog.set(this.#settings.heartbeatMs, () => {
      const uploading = (this.#socket?.bufferedAmount ?? 0) < unsent;
      if (this.#heard || uploading) return this.#watch();
      if (probed) return this.#lost("the server stopped answering");
      this.send({ op: "unsubscribe", stream: "" });
      this.#watch(true);
    });
  }

  /** @param {string} data */
  #receive(data) {
    let message;
    try {
      message = JSON.parse(data);
      if (!message.type) throw new TypeError();
    } catch {
      return this.#lost("the server doesn't speak pgfan's protocol");
    }
    this.#heard = true;
    // Not on opening, since an overloaded host accepts a socket only to close it.
    if (this.ready) this.#backoff.succeeded();
    if (message.id === undefined) return this.tasks.get(message.stream)?.receive(message, data.length);
    const answered = this.calls.get(message.id);
    this.calls.delete(message.id);
    answered?.(message);
  }

  /** @param {string} cause */
  #lost(cause) {
    this.#drop();
    if (this.tasks.size === 0 || !this.#backoff.retry(() => void this.#open())) {
      const message = `pgfan can't be reached: ${cause}; a write that was under way may have been stored`;
      this.end(new PgfanError("unavailable", message, { retry: "idempotent" }));
    }
  }

  #drop() {
    const socket = /** @type {WebSocket & {terminate?: () => void} | undefined} */ (this.#socket);
    this.#socket = undefined;
    this.#generation++;
    this.ready = false;
    this.calls.clear();
    this.#watchdog.clear();
    this.#tokenRenewal.clear();
    for (const task of this.tasks.values()) task.suspend();
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.onerror = () => {}; // ws throws an error that has no listener
    if (socket.terminate) socket.terminate(); // ws's close would wait 30 s for a dead peer
    else socket.close();
  }
}

/** Work that outlives a socket. */
class Task {
  /** @type {Link | undefined} Set until the task is over. */ link;
  /** @type {unknown} */ #key;

  /** @param {Pool} pool */
  constructor(pool) {
    this.pool = pool;
    this.backoff = new Backoff(pool.settings.retrySeconds);
  }

  /** @param {unknown} key */
  start(key) {
    if (this.pool.closed) return this.fail(this.pool.closed);
    this.#key = key;
    this.link = this.pool.linkFor(key);
    this.link.add(key, this);
  }

  finish() {
    this.backoff.clear();
    this.link?.remove(this.#key);
    this.link = undefined;
  }

  /**
   * Resumes after a pause if the error will pass, and otherwise fails.
   * @param {any} reply
   */
  recover(reply) {
    if (!isTransient(reply) || !this.backoff.retry(() => this.resume())) this.fail(errorOf(reply));
  }

  /** Sends what is owed. No reply is due when it is called. */
  resume() {}

  /** Is called when the socket is lost, and the replies that were due with it. */
  suspend() {
    this.backoff.clear();
  }

  /** @type {(message: any, size: number) => void} Takes a message about the stream that is not a reply. */
  receive() {}

  /** @type {(error: unknown) => void} */
  fail() {
    this.finish();
  }
}

/** One request that is safe to repeat. */
class Call extends Task {
  /** @type {Deferred} */ done = new Deferred();
  #request;

  /** @param {Pool} pool @param {object} request */
  constructor(pool, request) {
    super(pool);
    this.#request = request;
    this.start(this);
  }

  resume() {
    this.link?.send(this.#request, (reply) => {
      if (reply.type === "error") return this.recover(reply);
      this.finish();
      this.done.resolve();
    });
  }

  /** @param {unknown} error */
  fail(error) {
    this.finish();
    this.done.reject(error);
  }
}

// Reading

/** @param {Pool} pool @param {string} stream @param {SubscribeOptions} options */
async function* subscribe(pool, stream, { after = 0, streamId, signal }) {
  signal?.throwIfAborted();
  const subscription = new Subscription(pool, stream, after, streamId);
  const stop = () => subscription.fail(signal?.reason);
  signal?.addEventListener("abort", stop);
  try {
    for (;;) {
      const batch = await subscription.next();
      signal?.throwIfAborted();
      if (pool.closed) throw pool.closed;
      yield batch;
      if (batch.status) return;
    }
  } finally {
    signal?.removeEventListener("abort", stop);
    stop();
  }
}

class Subscription extends Task {
  /** @type {{batch: Batch, size: number}[]} */ #unread = [];
  #unreadSize = 0;
  /** @type {Deferred} */ #changed = new Deferred();
  /** @type {{error: unknown} | undefined} */ #failure;
  #cursor;
  /** The id of the subscribe request in force, or 0. */
  #request = 0;
  /** Until the request's ok, messages are left over from an earlier subscription. */
  #live = false;
  #paused = false;

  /** @param {Pool} pool @param {string} stream @param {number} after @param {number} [streamId] */
  constructor(pool, stream, after, streamId) {
    super(pool);
    this.#cursor = { stream, after, streamId };
    // NaN would travel as null, and read from the start.
    if ([after, streamId ?? 0].every(Number.isSafeInteger)) this.start(stream);
    else this.fail(new PgfanError("invalid", `after and streamId must be whole numbers, not ${after} and ${streamId}`));
  }

  async next() {
    for (;;) {
      const next = this.#unread.shift();
      if (next) {
        this.#unreadSize -= next.size;
        if (this.#paused && this.#unreadSize < MAX_UNREAD / 2) {
          this.#paused = false;
          this.resume();
        }
        return next.batch;
      }
      if (this.#failure) throw this.#failure.error;
      await (this.#changed = new Deferred()).promise;
    }
  }

  resume() {
    if (this.#paused || !this.link?.ready) return;
    this.#request = this.link.send({ op: "subscribe", ...this.#cursor }, (reply) => {
      this.#live = true;
      if (reply.type === "error") this.receive(reply, 0);
    });
  }

  suspend() {
    super.suspend();
    this.#request = 0;
    this.#live = false;
  }

  /** @param {any} message @param {number} size */
  receive(message, size) {
    if (!this.#live) return;
    if (message.type === "error") {
      this.suspend();
      this.recover(message);
    } else if (message.type === "end") {
      const { stream, streamId } = this.#cursor;
      const { seq, status, reason, rest = "" } = message;
      this.#push({ stream, streamId, seq, chunks: [], text: rest, status, reason }, size);
      this.finish();
    } else if (message.type === "chunks") {
      const { stream, streamId, seq, chunks } = message;
      const text = chunks.map((/** @type {unknown} */ c) => (typeof c === "string" ? c : JSON.stringify(c))).join("");
      this.backoff.succeeded();
      this.#cursor = { stream, streamId, after: seq };
      this.#push({ stream, streamId, seq, chunks, text }, size);
      // A WebSocket can't be left unread, and other streams share it.
      this.#paused = this.#unreadSize >= MAX_UNREAD;
      if (this.#paused) this.#unsubscribe();
    }
  }

  /** @param {unknown} error */
  fail(error) {
    this.#failure ??= { error };
    this.#unsubscribe();
    this.finish();
    this.#changed.resolve();
  }

  /** @param {Batch} batch @param {number} size */
  #push(batch, size) {
    this.#unread.push({ batch, size: size + OVERHEAD });
    this.#unreadSize += size + OVERHEAD;
    this.#changed.resolve();
  }

  #unsubscribe() {
    if (this.#request) {
      this.link?.calls.delete(this.#request);
      this.link?.send({ op: "unsubscribe", stream: this.#cursor.stream });
    }
    this.suspend();
  }
}

// Writing

/**
 * @param {Pool} pool @param {string} stream @param {WriteOptions} options
 * @returns {Promise<Writer>}
 */
async function write(pool, stream, { contentType, leaseSeconds = 30 }) {
  const producer = new Producer(pool, stream, contentType, leaseSeconds);
  await producer.flush();
  return {
    signal: producer.aborter.signal,
    append: (...chunks) => producer.append(chunks),
    flush: () => producer.flush(),
    close: (status = "completed", reason) => producer.close(status, reason && storableReason(reason)),
  };
}

/**
 * A reason that the server refused would leave the stream to be abandoned. Its limit is 4,096 bytes.
 * @param {string} reason
 */
function storableReason(reason) {
  return wellFormed(reason.length > 1300 ? `${reason.slice(0, 1300)}…` : reason).replaceAll("\0", "\ufffd");
}

/** Turns appended values into a request's fields. */
class ChunkEncoder {
  /** The first half of a surrogate pair that ended the last chunk. */
  held = "";
  #isText;

  /** @param {string} [contentType] */
  constructor(contentType) {
    this.#isText = !contentType || /^\s*text\//i.test(contentType);
  }

  /**
   * Returns "" if there is nothing to send yet.
   * @param {unknown[]} chunks
   */
  encode(chunks) {
    const bytes = chunks.filter((c) => c instanceof Uint8Array);
    if (bytes.length > 0) {
      if (bytes.length < chunks.length || this.held) throw new TypeError("bytes can't share a write or a character with other values");
      return `,"encoding":"base64","chunks":${JSON.stringify(bytes.map(base64))}`;
    }
    if (chunks.includes(undefined)) throw new TypeError("a chunk is undefined");
    if (this.#isText) chunks = chunks.flatMap((c) => (typeof c === "string" ? this.#wholeCharacters(c) : [c]));
    return chunks.length > 0 ? `,"chunks":${JSON.stringify(chunks)}` : "";
  }

  /** @param {string} chunk */
  #wholeCharacters(chunk) {
    let text = this.held + chunk;
    this.held = /[\uD800-\uDBFF]/.test(text.slice(-1)) ? text.slice(-1) : "";
    if (this.held) text = text.slice(0, -1);
    return text ? [wellFormed(text)] : [];
  }
}

class Write {
  /** The id of the request while its reply is due, or 0. */
  call = 0;
  /** @type {Deferred} */ admitted = new Deferred();
  /** @type {Deferred<number>} */ stored = new Deferred();

  /** @param {{op: string, [field: string]: unknown}} request @param {string} encoded */
  constructor(request, encoded) {
    this.request = request;
    this.encoded = encoded;
    this.size = encoded.length + OVERHEAD;
  }
}

/** Writes one stream. After its first failure nothing later is stored, so there is never a hole. */
class Producer extends Task {
  aborter = new AbortController();

  #stream;
  #encoder;
  #renewalMs;
  #id = base64(crypto.getRandomValues(new Uint8Array(12)));
  #nextSeq = 0;
  /** @type {number | undefined} */ #streamId;

  /** @type {Write[]} Oldest first. */ #unacked = [];
  #unackedSize = 0;
  /** @type {Write[]} Those behind them, for which there is no room yet. */ #waiting = [];
  #waitingSize = 0;
  /** @type {Write} */ #last;
  /** @type {any} A passing error, after which everything is sent again. */ #setback;
  #renewal = new Timer();
  /** @type {Promise<void> | undefined} */ #closing;

  /** @param {Pool} pool @param {string} stream @param {string | undefined} contentType @param {number} leaseSeconds */
  constructor(pool, stream, contentType, leaseSeconds) {
    super(pool);
    if (!Number.isSafeInteger(leaseSeconds)) throw new PgfanError("invalid", `leaseSeconds must be a whole number, not ${leaseSeconds}`);
    this.#stream = stream;
    this.#encoder = new ChunkEncoder(contentType);
    this.#renewalMs = (leaseSeconds * 1000) / 4;
    this.#last = this.#enqueue({ op: "create", contentType, leaseSeconds });
    this.start(stream);
  }

  /** @param {unknown[]} chunks */
  append(chunks) {
    if (this.#closing) return rejected(this.aborter.signal.reason ?? new PgfanError("closed", "the writer is closed"));
    try {
      const encoded = this.#encoder.encode(chunks);
      if (encoded) this.#enqueue({ op: "append" }, encoded);
    } catch (cause) {
      this.fail(new PgfanError("invalid", `the chunks can't be sent: ${cause}`, { cause }));
    }
    return this.aborter.signal.aborted ? rejected(this.aborter.signal.reason) : this.#last.admitted.promise;
  }

  flush() {
    return this.aborter.signal.aborted ? rejected(this.aborter.signal.reason) : this.#last.stored.promise;
  }

  /** @param {Status} status @param {string} [reason] */
  close(status, reason) {
    if (this.aborter.signal.aborted && (status === "failed" || status === "cancelled")) {
      // Readers need not wait for the lease, and these statuses promise no whole text.
      return new Call(this.pool, { op: "close", stream: this.#stream, streamId: this.#streamId, status, reason }).done.promise;
    }
    if (!this.#closing) {
      if (this.#encoder.held) this.#enqueue({ op: "append" }, `,"chunks":["\uFFFD"]`);
      this.#enqueue({ op: "close", status, reason });
      this.#closing = this.flush().then(() => {});
      this.#closing.catch(() => {}); // a cancel must not crash a caller who didn't wait
    }
    return this.#closing;
  }

  resume() {
    this.#setback = undefined;
    for (const write of this.#unacked) this.#send(write);
    // A renewal also makes a new socket one that is told of the end.
    if (this.#streamId) this.#renew();
  }

  suspend() {
    super.suspend();
    this.#renewal.clear();
  }

  /** @param {any} message */
  receive(message) {
    // Before the create's ok it is about an earlier stream. After a close, that one's reply decides.
    if (!this.#streamId || this.#closeIsUnacked()) return;
    const { type, status, reason } = message;
    if (type === "error") this.fail(errorOf(message));
    if (type === "end") this.fail(new PgfanError("closed", `stream "${this.#stream}" has ended as ${status}`, { status, reason }));
  }

  /** @param {unknown} error */
  fail(error) {
    for (const write of [...this.#unacked.splice(0), ...this.#waiting.splice(0)]) {
      this.link?.calls.delete(write.call);
      write.admitted.reject(error);
      write.stored.reject(error);
    }
    this.finish();
    this.aborter.abort(error);
  }

  finish() {
    this.#renewal.clear();
    super.finish();
  }

  /** @param {Write["request"]} request */
  #enqueue(request, encoded = "") {
    if (request.op !== "create") request.producer = { id: this.#id, epoch: 0, seq: this.#nextSeq++ };
    const write = new Write({ ...request, stream: this.#stream, streamId: this.#streamId }, encoded);
    if (this.#waitingSize >= MAX_WAITING) {
      this.fail(new PgfanError("overloaded", "too many appends are waiting to be sent; await append to keep to the server's pace"));
    }
    if (this.aborter.signal.aborted) return write;
    this.#waiting.push((this.#last = write));
    this.#waitingSize += write.size;
    this.#admit();
    return write;
  }

  #admit() {
    while (this.#unackedSize < MAX_UNACKED) {
      const write = this.#waiting.shift();
      if (!write) return;
      this.#waitingSize -= write.size;
      this.#unackedSize += write.size;
      this.#unacked.push(write);
      write.admitted.resolve();
      if (!this.#setback) this.#send(write);
    }
  }

  /** @param {Write} write */
  #send(write) {
    if (this.link?.ready) write.call = this.link.send(write.request, (reply) => this.#answered(write, reply), write.encoded);
  }

  /** @param {Write} write @param {any} reply */
  #answered(write, reply) {
    write.call = 0;
    if (reply.type === "ok") this.#acknowledge(write, reply);
    else if (isTransient(reply)) this.#setback ??= reply;
    // After a setback, a write may only have failed for the gap that was left.
    else if (!this.#setback) return this.fail(errorOf(reply));

    // A repeat that was queued behind a write still doomed would fail with it.
    if (this.#setback && this.link && this.#unacked.every(({ call }) => !call)) this.recover(this.#setback);
  }

  /**
   * The numbering means that all before the write are stored too.
   * @param {Write} write @param {{seq: number, streamId: number}} reply
   */
  #acknowledge(write, { seq, streamId }) {
    for (const stored of this.#unacked.splice(0, this.#unacked.indexOf(write) + 1)) {
      this.link?.calls.delete(stored.call);
      this.#unackedSize -= stored.size;
      stored.stored.resolve(seq);
    }
    this.backoff.succeeded();
    if (write.request.op === "close") return this.finish();
    if (write.request.op === "create") {
      this.#streamId = streamId;
      this.#renewal.set(this.#renewalMs, () => this.#renew());
    }
    this.#admit();
  }

  #renew() {
    if (this.#closeIsUnacked()) return;
    this.#renewal.clear();
    this.link?.send({ op: "renew", stream: this.#stream, streamId: this.#streamId }, (reply) => {
      if (!this.link || this.#closeIsUnacked()) return;
      if (reply.type === "ok") this.#renewal.set(this.#renewalMs, () => this.#renew());
      // A conflict is that of an append ahead of it, which has its own reply.
      else if (isTransient(reply) || reply.code === "conflict") this.#renewal.set(Math.min(this.#renewalMs, 1000), () => this.#renew());
      else this.fail(errorOf(reply));
    });
  }

  #closeIsUnacked() {
    return this.#unacked.at(-1)?.request.op === "close";
  }
}

/**
 * A rejected promise that nobody has to await.
 * @param {unknown} error
 */
function rejected(error) {
  const deferred = /** @type {Deferred<never>} */ (new Deferred());
  deferred.reject(error);
  return deferred.promise;
}

// Apollo

/**
 * Makes a `chunks` subscription resume where it was: `new ApolloLink(resumeChunks).concat(wsLink)`.
 * graphql-ws sends the same variables object again after a reconnect, so this keeps the cursor in it.
 * @template Results
 * @param {any} operation
 * @param {(operation: any) => Results} forward
 * @returns {Results}
 */
export function resumeChunks(operation, forward) {
  const cursor = findCursor(operation.query);
  if (!cursor) return forward(operation);
  const variables = (operation.variables = { ...operation.variables });
  const results = /** @type {any} */ (forward(operation));
  // The results' own class saves importing rxjs.
  return new results.constructor((/** @type {any} */ observer) =>
    results.subscribe({
      next(/** @type {any} */ result) {
        const batch = result.data?.[cursor.field];
        if (batch && (batch.seq === undefined || batch.streamId === undefined)) {
          return observer.error(new PgfanError("invalid", "to resume, a chunks subscription must select seq and streamId"));
        }
        if (batch) Object.assign(variables, { [cursor.after]: batch.seq, [cursor.streamId]: batch.streamId });
        observer.next(result);
      },
      error: (/** @type {unknown} */ error) => observer.error(error),
      complete: () => observer.complete(),
    }),
  );
}

/**
 * The names that a document gives to the `chunks` subscription and to its cursor's variables.
 * @param {{definitions: any[]}} document
 */
function findCursor({ definitions }) {
  /** @type {any[] | undefined} */
  const fields = definitions.find((d) => d.operation === "subscription")?.selectionSet.selections;
  const field = fields?.find((f) => f.kind === "Field" && f.name.value === "chunks");
  if (!field) return undefined;
  const [after, streamId] = ["after", "streamId"].map((name) => {
    const value = field.arguments?.find((/** @type {any} */ a) => a.name.value === name)?.value;
    if (value?.kind !== "Variable") throw new PgfanError("invalid", `to resume, a chunks subscription must pass a variable as ${name}`);
    return value.name.value;
  });
  return { field: (field.alias ?? field.name).value, after, streamId };
}
