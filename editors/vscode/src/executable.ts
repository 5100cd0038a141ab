// Finds the tracelint command. Nothing in a workspace is run until it is trusted.
import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

const WINDOWS = process.platform === "win32";
const NAME = WINDOWS ? "tracelint.exe" : "tracelint";
const ENVIRONMENTS = [".venv", "venv", "env", ".conda"];

export function configuredPath(): string {
  return vscode.workspace.getConfiguration("tracelint").get("path", "").trim();
}

export async function findExecutable(): Promise<string | undefined> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const configured = configuredPath();
  const candidates = configured
    ? named(configured, folders)
    : [...(await inEnvironments(folders)), ...onPath(NAME)];
  return candidates
    .filter(isExecutable)
    .find((file) => vscode.workspace.isTrusted || !folders.some((folder) => holds(folder, file)));
}

function named(setting: string, folders: string[]): string[] {
  const file = setting.replace(/^~(?=[\\/])/, homedir()).replace("${workspaceFolder}", ".");
  if (path.isAbsolute(file)) return [file];
  return path.basename(file) === file ? onPath(file) : folders.map((f) => path.resolve(f, file));
}

async function inEnvironments(folders: string[]): Promise<string[]> {
  if (!vscode.workspace.isTrusted) return [];
  const local = folders.flatMap((folder) => ENVIRONMENTS.map((name) => path.join(folder, name)));
  const roots = [...(await selectedEnvironment()), ...local];
  return roots.map((root) => path.join(root, WINDOWS ? "Scripts" : "bin", NAME));
}

/** The one that is selected in the Python extension, if that is installed. */
async function selectedEnvironment(): Promise<string[]> {
  try {
    const { environments } = await vscode.extensions.getExtension("ms-python.python")!.activate();
    const active = await environments.resolveEnvironment(environments.getActiveEnvironmentPath());
    return [active.executable.sysPrefix].filter(Boolean);
  } catch {
    return [];
  }
}

function onPath(name: string): string[] {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter(path.isAbsolute);
  return folders.map((folder) => path.join(folder, name));
}

function holds(folder: string, file: string): boolean {
  const within = (outer: string, inner: string) => {
    const relative = path.relative(outer, inner);
    return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
  };
  return within(folder, file) || within(realpathSync(folder), realpathSync(file));
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
