// Drives the packaged extension in real VS Code: `npm run drive [-- SCREENSHOT.png]`.
// Needs tracelint, code-server (or $CODE_SERVER) and chromium (or $CHROMIUM) on PATH.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { withWorkbench } from "./workbench.mjs";

const extension = path.join(import.meta.dirname, "..");
const fixture = (name) => fs.readFileSync(path.join(extension, "../../fixtures", name), "utf8");
const screenshot = process.argv[2] && path.resolve(process.env.INIT_CWD ?? ".", process.argv[2]);
const scratch = fs.mkdtempSync(path.join(tmpdir(), "tracelint-vscode-"));
const folder = path.join(scratch, "project");
const RULE = "sync-bound-memcpy";

function write(name, content, mode) {
  fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
  fs.writeFileSync(path.join(folder, name), content, { mode });
}

/** The same steps again and again, on one line. */
function lengthened(text, bytes) {
  const trace = JSON.parse(text);
  const timed = trace.traceEvents.filter((event) => event.ph === "X");
  const period = Math.max(...timed.map((e) => e.ts + e.dur)) - Math.min(...timed.map((e) => e.ts));
  const copies = Math.ceil(bytes / JSON.stringify(timed).length);
  trace.traceEvents = Array.from({ length: copies }, (_, copy) =>
    timed.map((event) => {
      const args = { ...event.args };
      for (const id of ["correlation", "External id"]) if (id in args) args[id] += copy * 1e6;
      return { ...event, ts: event.ts + copy * period, args };
    }),
  ).flat();
  return JSON.stringify(trace);
}

const trace = fixture("traces/train_step.json");
write("train.py", fixture("train.py"));
write("table.txt", fixture("tables/synthetic_torch.txt"));
write("traces/train_step.json", trace);
write("traces/packed.json.gz", gzipSync(trace));
write("traces/huge.json", lengthened(trace, 60e6));
write("traces/one_line.json", JSON.stringify(JSON.parse(trace)));
write("tracelint.toml", '# Ours.\nrule-paths = ["perf"]\n');
write(
  "perf/mine.py",
  `from pathlib import Path
from tracelint import Rule

Path(__file__).with_name("ran").touch()

class Mine(Rule):
    """Finds nothing."""
    name = "mine"
    def check(self, profile):
        yield from ()
`,
);
write(".venv/bin/tracelint", '#!/bin/sh\ntouch "$0.ran"\nexec tracelint "$@"\n', 0o755);
write(".vscode/settings.json", JSON.stringify({ "tracelint.path": ".venv/bin/tracelint" }));
const ran = () =>
  ["perf/ran", ".venv/bin/tracelint.ran"].map((f) => fs.existsSync(`${folder}/${f}`));

async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    assert(tries < 600, `never true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

await withWorkbench(scratch, path.join(extension, "tracelint.vsix"), folder, async (code) => {
  const { page } = code;
  const step = async (title, actions) => {
    await actions();
    await code.run("View: Close All Editors");
    await code.run("Notifications: Clear All Notifications");
    await code.problem(RULE).waitFor({ state: "hidden" });
    console.log(`ok: ${title}`);
  };
  const excerpt = async () => {
    await code.editorLine(`warning[${RULE}]`).waitFor();
    await code.editorLine('"cudaMemcpyAsync"').waitFor();
  };

  await step("a table, in an untrusted workspace that runs nothing of its own", async () => {
    await code.open("table.txt");
    await page.locator(".squiggly-warning").first().waitFor();
    await code.run("View: Toggle Problems");
    await code.problem(RULE).waitFor();
    await code.notification("mine.py").waitFor();
    assert.deepEqual(ran(), [false, false]);
    await code.run("Notifications: Clear All Notifications");
    await code.problem(RULE).getByText(RULE).click();
    await code.editorLine(/Why.it.matters/).waitFor();
  });

  await step("a .json.gz, and an excerpt from the Problems panel", async () => {
    await code.open("packed.json.gz");
    await code.problem("packed.json.gz").waitFor();
    await code.run("tracelint: Show Excerpt of a Finding");
    await page.locator(".quick-input-list .monaco-list-row", { hasText: RULE }).click();
    await excerpt();
    await code.problem("a readable excerpt").click();
    await code.editorLine("[dataloader-stall]").waitFor();
  });

  for (const name of ["huge.json", "one_line.json"]) {
    await step(`${name} (${fs.statSync(`${folder}/traces/${name}`).size} bytes)`, async () => {
      await code.open(name);
      await code.problem(name).waitFor();
      await page.locator('.editor-actions [aria-label^="Show Excerpt"]').click();
      await page.locator(".quick-input-list .monaco-list-row", { hasText: RULE }).click();
      await excerpt();
    });
  }

  await step("a Python line, its hover, and the action that suppresses it", async () => {
    const lines = fixture("train.py").split("\n");
    const line = lines.findLastIndex((text) => text.includes(".item()"));
    await code.open("train_step.json");
    await code.open(`train.py:${line + 1}:${lines[line].indexOf(".item()") + 2}`);
    await code.problem("train.py").waitFor();
    await page.locator(".squiggly-warning").first().waitFor();
    await code.run("Show or Focus Hover");
    await page.locator(".monaco-hover", { hasText: "Why it matters" }).waitFor();
    if (screenshot) await page.screenshot({ path: screenshot });
    await page.keyboard.press("Escape");
    await page.keyboard.press("Control+.");
    await page.locator(".action-widget .monaco-list-row", { hasText: "in all profiles" }).waitFor();
    await page.keyboard.press("Enter");
    const config = () => fs.readFileSync(`${folder}/tracelint.toml`, "utf8");
    await until(() => /^# Ours.*\[\[suppress\]\]\nrule = "sync-bound-memcpy"/s.test(config()));
    await code.problem(RULE).waitFor({ state: "hidden" });
  });

  await step("once trusted, the workspace's environment and rules", async () => {
    write(".vscode/settings.json", "{}");
    await code.run("Workspaces: Manage Workspace Trust");
    await page
      .locator(".workspace-trust-editor .monaco-button", { hasText: /^Trust/ })
      .first()
      .click();
    await until(() => ran().every(Boolean));
    await page.keyboard.press("Escape");
  });

  await step("advice when there is no tracelint", async () => {
    write(".vscode/settings.json", JSON.stringify({ "tracelint.path": "nowhere/tracelint" }));
    await code.open("table.txt");
    await code.notification("in a checkout of tracelint").waitFor();
  });
});
fs.rmSync(scratch, { recursive: true });
