// Runs the docs' own code against the test server, changing only its address and where the client is.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { inject } from "vitest";

const execute = promisify(execFile);

/** The first code block after some text in a page, such as a heading. */
export function snippet(page, after, url = inject("url")) {
  const text = readFileSync(new URL(`../../${page}`, import.meta.url), "utf8");
  const start = text.indexOf(after);
  if (start < 0) throw new Error(`${page} has no "${after}"`);
  const [, code] = text.slice(start).match(/```\w+\n(.*?)```/s);
  const client = new URL("../../client/js/pgfan.js", import.meta.url);
  return code.replaceAll("127.0.0.1:7480", new URL(url).host).replace('from "pgfan"', `from "${client}"`);
}

/** What a module prints. It is run from here, where the packages are. */
export async function runModule(code) {
  const options = { cwd: import.meta.dirname, timeout: 30_000 };
  return (await execute(process.execPath, ["--input-type=module", "--eval", code], options)).stdout;
}

/** What a shell script prints. */
export async function runShell(code) {
  return (await execute("bash", ["-ec", code], { timeout: 30_000 })).stdout;
}
