import { join } from "node:path";
import { beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { openPage } from "./programs.js";
import { build, launch } from "./server.js";

const until = (read) => expect.poll(read, { timeout: 30_000, interval: 20 });
let binary;
beforeAll(() => void (binary = build("examples/chat", join(inject("folder"), "chat"))), 300_000);

async function start(databaseURL, ...flags) {
  const example = await launch(binary, ["-addr=127.0.0.1:0", ...flags], databaseURL);
  onTestFinished(() => example.stop());
  return example;
}

async function ask(page, prompt) {
  await page.getByLabel("Message").fill(prompt);
  await page.getByRole("button", { name: "Send" }).click();
}

const last = (page, selector) => page.locator(selector).last().textContent();
const history = async (url, chat) => (await fetch(`${url}/chats/${chat}`)).json();

test("an answer resumes after a reload, another is stopped, and both are saved", async () => {
  const { url, stop } = await start("", "-pace=60ms");
  const page = await openPage();
  await page.goto(`${url}/#c1`);
  await ask(page, "<b>hi</b>");
  await until(() => last(page, ".answer")).toContain("You wrote");
  await page.reload();
  expect(await last(page, ".status")).toBe("Stop");
  await until(() => last(page, ".status")).toBe("completed");
  const whole = await last(page, ".answer");
  expect(whole).toMatch(/^You wrote "<b>hi<\/b>"\. I am a stand-in.* to say\.$/);

  await ask(page, "again");
  await until(() => last(page, ".answer")).toContain(`"again"`);
  await page.getByRole("button", { name: "Stop" }).click();
  await until(() => last(page, ".status")).toBe("cancelled");
  const part = await last(page, ".answer");
  expect(part).not.toContain("to say.");

  await until(() => history(url, "c1")).toMatchObject([
    { prompt: "<b>hi</b>", answer: whole, status: "completed" },
    { prompt: "again", answer: part, status: "cancelled" },
  ]);
  await page.reload();
  await until(() => page.locator(".status").allTextContents()).toEqual(["completed, saved", "cancelled, saved"]);
  expect(await page.locator(".answer").allTextContents()).toEqual([whole, part]);
  expect(await page.getByRole("alert").textContent()).toBe("");
  expect(await stop()).toBe(0);
});

test("an answer that a shutdown interrupts is saved as failed", async () => {
  const first = await start(inject("databaseURL"), "-pace=1h");
  await fetch(`${first.url}/chats/c2`, { method: "POST", body: "hi" });
  expect(await first.stop()).toBe(0);
  const second = await start(inject("databaseURL"));
  await until(() => history(second.url, "c2")).toMatchObject([{ prompt: "hi", answer: "", status: "failed" }]);
});
