// What VS Code needs beyond the server's own answers.
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { Middleware } from "vscode-languageclient/node";
import { Excerpts } from "./excerpts";

export const SAVE_CONFIG = "tracelint.saveConfig";
const RETRY_MS = 500;

export function middleware(excerpts: Excerpts): Middleware {
  return {
    handleDiagnostics(uri, diagnostics, next) {
      excerpts.adopt(uri, diagnostics);
      next(uri, diagnostics);
    },

    // The server answers null while it lints, and VS Code would not ask again.
    async provideDocumentSymbols(document, token, next) {
      let symbols = await next(document, token);
      while (!symbols && !token.isCancellationRequested && !document.isClosed) {
        await sleep(RETRY_MS);
        symbols = await next(document, token);
      }
      return symbols;
    },

    // Otherwise a suppression would wait, unsaved, in a tab that the user never opened.
    async provideCodeActions(document, range, context, token, next) {
      const actions = await next(document, range, context, token);
      for (const action of actions ?? []) {
        const config = "edit" in action ? action.edit?.entries()[0]?.[0] : undefined;
        if (config && !isDirty(config)) {
          action.command = { title: "Save", command: SAVE_CONFIG, arguments: [config] };
        }
      }
      return actions;
    },
  };
}

function isDirty(uri: vscode.Uri): boolean {
  return vscode.workspace.textDocuments.some((d) => d.isDirty && String(d.uri) === String(uri));
}
