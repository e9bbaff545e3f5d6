// Builds pgfan and serves it, with a private PostgreSQL, for the whole run.
// Tests get its address from inject("url").
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export default async function setup(project) {
  const folder = mkdtempSync(join(tmpdir(), "pgfan-clients-"));
  const binary = join(folder, "pgfan");
  execFileSync("go", ["build", "-o", binary, "../../cmd/pgfan"], { cwd: import.meta.dirname, stdio: "inherit" });

  const flags = ["--addr=127.0.0.1:0", `--data-dir=${join(folder, "data")}`, "--long-poll-timeout=500ms"];
  const env = { ...process.env, DATABASE_URL: "", PGFAN_DATABASE_URL: "" };
  const server = spawn(binary, ["serve", ...flags], { env, stdio: ["ignore", "inherit", "pipe"] });
  const exited = once(server, "exit");
  const url = await new Promise((resolve, reject) => {
    exited.then(([status]) => reject(new Error(`pgfan serve exited with ${status}`)));
    createInterface({ input: server.stderr }).on("line", (line) => {
      console.error(line);
      const listening = line.match(/msg=listening url=(\S+)/);
      if (listening) resolve(listening[1]);
    });
  });
  project.provide("url", url);

  return async () => {
    server.kill();
    await exited;
    rmSync(folder, { recursive: true });
  };
}
