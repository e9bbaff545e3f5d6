import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { openPage } from "./programs.js";

const source = join(import.meta.dirname, "../../client/js");

test("the packed client installs, imports and has its types", () => {
  const cwd = mkdtempSync(join(inject("folder"), "package-"));
  const run = (program, ...args) => execFileSync(program, args, { cwd, encoding: "utf8", timeout: 50_000 }).trim();
  writeFileSync(join(cwd, "package.json"), `{"type": "module"}`);
  run("npm", "install", "--offline", "--no-audit", `./${run("npm", "pack", "--silent", source)}`);
  writeFileSync(
    join(cwd, "use.ts"),
    `import * as pgfan from "pgfan";
    export async function use(client: pgfan.Client) {
      for await (const batch of client.subscribe<{ n: number }>("a")) batch.chunks[0].n.toFixed();
      // @ts-expect-error: there is no such status
      await (await client.write("a")).close("done");
    }
    console.log(Object.keys(pgfan).join());`,
  );
  run(join(import.meta.dirname, "node_modules/.bin/tsc"), "--strict", "--skipDefaultLibCheck", "--module", "nodenext", "use.ts");
  expect(run(process.execPath, "use.js")).toBe("PgfanError,connect,resumeChunks");
});

test("pgfan.d.ts is what `npm run types` makes", () => {
  const folder = mkdtempSync(join(inject("folder"), "types-"));
  execFileSync("npm", ["run", "types", "--", "--outDir", folder], { cwd: import.meta.dirname });
  expect(readFileSync(join(source, "pgfan.d.ts"), "utf8")).toBe(readFileSync(join(folder, "pgfan.d.ts"), "utf8"));
});

test("a page imports the served client, and needs no URL", async () => {
  const page = await openPage();
  await page.goto(`${inject("url")}/healthz`);
  const seen = await page.evaluate(`(async () => {
    const client = (await import("/v1/pgfan.js")).connect();
    const writer = await client.write("js/page");
    writer.append("\\ud83d");
    writer.append("\\ude00");
    await writer.flush();
    client.cancel("js/page");
    await new Promise((resolve) => (writer.signal.onabort = resolve));
    let text = "";
    for await (const batch of client.subscribe("js/page")) text += batch.text + (batch.status ?? "");
    return text;
  })()`);
  expect(seen).toBe("😀cancelled");
});
