import { DurableStream, IdempotentProducer, stream } from "@durable-streams/client";
import { expect, inject, test } from "vitest";
import { runModule, runShell, snippet } from "./snippets.js";

const streamURL = (name) => `${inject("url")}/v1/stream/${name}`;

test("the docs' curl lines", async () => {
  const output = await runShell(snippet("docs/http.md", "## curl"));
  expect(output).toMatch(/^Hello worldevent: data\ndata:Hello world\n.*"streamClosed":true/s);
});

test("the docs' client snippet", async () => {
  expect(await runModule(snippet("docs/http.md", "## @durable-streams/client"))).toBe("Hello world\n");
});

test.each(["sse", "long-poll"])("the client follows awkward text live by %s", async (live) => {
  const url = streamURL(`awkward/${live}`);
  const writer = await DurableStream.create({ url, contentType: "text/plain" });
  const reader = await stream({ url, live });
  const pieces = ["Hello", " world", "\n", "  indented\n\n", "é😀", ": end"];
  let text = "";
  const reading = (async () => {
    for await (const piece of reader.textStream()) text += piece;
  })();
  for (const [i, piece] of pieces.entries()) {
    await writer.append(piece);
    await expect.poll(() => text, { timeout: 30_000 }).toBe(pieces.slice(0, i + 1).join(""));
  }
  await writer.close();
  await reading;
});

test("the client's pipelining producer stores each message once and in order", async () => {
  const url = streamURL("produced");
  const handle = await DurableStream.create({ url, contentType: "application/json" });
  const producer = new IdempotentProducer(handle, "worker", { maxBatchBytes: 64, maxInFlight: 5 });
  const messages = Array.from({ length: 500 }, (_, n) => ({ n }));
  for (const message of messages) producer.append(JSON.stringify(message));
  await producer.close();
  expect(await (await stream({ url, live: false })).json()).toEqual(messages);
});

test("the client's producer can fill its default batches", async () => {
  const url = streamURL("busy");
  const producer = new IdempotentProducer(await DurableStream.create({ url, contentType: "text/plain" }), "worker");
  const line = `${"é".repeat(499)}x\n`;
  for (let i = 0; i < 3000; i++) producer.append(line);
  await producer.close();
  expect((await (await stream({ url })).text()) === line.repeat(3000)).toBe(true);
});

test("a name with an empty segment is not redirected to another stream", async () => {
  await DurableStream.create({ url: streamURL("kept"), contentType: "text/plain" });
  expect((await fetch(streamURL("/kept"), { method: "DELETE" })).status).toBe(400);
  expect((await fetch(streamURL("kept"))).status).toBe(200);
});
