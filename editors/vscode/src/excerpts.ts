// Read-only views of findings whose own files VS Code cannot draw: gzipped, huge or on one line.
import * as path from "node:path";
import * as vscode from "vscode";

export const SCHEME = "tracelint-excerpt";

interface Excerpt {
  uri: vscode.Uri;
  text: string;
  diagnostic: vscode.Diagnostic;
}

export class Excerpts implements vscode.TextDocumentContentProvider, vscode.CodeActionProvider {
  private readonly byFile = new Map<string, Excerpt[]>();
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changes.event;

  /** Keeps the diagnostics' excerpts, and points their related places into those. */
  adopt(file: vscode.Uri, diagnostics: vscode.Diagnostic[]): void {
    const before = this.byFile.get(file.toString()) ?? [];
    const excerpts = diagnostics.flatMap((diagnostic, index) => {
      const text = (diagnostic as { data?: { excerpt?: string } }).data?.excerpt;
      if (!text) return [];
      const name = `/${path.posix.basename(file.path)}/${ruleOf(diagnostic)}.jsonc`;
      const query = `${index} ${file}`;
      return [{ uri: vscode.Uri.from({ scheme: SCHEME, path: name, query }), text, diagnostic }];
    });
    excerpts.forEach(relink);
    if (excerpts.length) this.byFile.set(file.toString(), excerpts);
    else this.byFile.delete(file.toString());
    [...before, ...excerpts].forEach(({ uri }) => this.changes.fire(uri));
    const files = [...this.byFile.keys()].map((key) => vscode.Uri.parse(key).fsPath);
    void vscode.commands.executeCommand("setContext", "tracelint.withExcerpts", files);
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    const excerpt = [...this.byFile.values()].flat().find((e) => e.uri.query === uri.query);
    return excerpt?.text ?? "// This finding is no longer reported, or its profile was closed.\n";
  }

  provideCodeActions(document: vscode.TextDocument, range: vscode.Range): vscode.CodeAction[] {
    const excerpts = this.byFile.get(document.uri.toString()) ?? [];
    return excerpts
      .filter(({ diagnostic }) => diagnostic.range.intersection(range))
      .map(({ uri, diagnostic }) => {
        const title = `Show an excerpt of ${ruleOf(diagnostic)}`;
        const command = { title, command: "tracelint.showExcerpt", arguments: [uri] };
        return { title, kind: vscode.CodeActionKind.QuickFix, command };
      });
  }

  /** `target` is an excerpt, or a file whose findings are offered. */
  async show(target: vscode.Uri | undefined): Promise<void> {
    const uri = target?.scheme === SCHEME ? target : await this.choose(target);
    if (uri) await vscode.window.showTextDocument(uri, { viewColumn: vscode.ViewColumn.Beside });
  }

  private async choose(file: vscode.Uri | undefined): Promise<vscode.Uri | undefined> {
    const items = (this.byFile.get(String(file)) ?? []).map(({ uri, diagnostic }) => ({
      uri,
      label: ruleOf(diagnostic),
      // `$(name)` would be drawn as an icon.
      detail: diagnostic.message.split("\n")[0].replaceAll("$(", "\\$("),
    }));
    if (!items.length) {
      void vscode.window.showInformationMessage("No finding in this file needs an excerpt.");
    }
    return items.length > 1 ? (await vscode.window.showQuickPick(items))?.uri : items[0]?.uri;
  }
}

function ruleOf({ code }: vscode.Diagnostic): string {
  return String(typeof code === "object" ? code.value : code);
}

function relink({ uri, text, diagnostic }: Excerpt): void {
  const lines = text.split("\n");
  const link = (message: string) => {
    const line = lines.findIndex((line) => line.startsWith(`  // ${message} (`));
    const location = new vscode.Location(uri, new vscode.Position(Math.max(0, line), 0));
    return new vscode.DiagnosticRelatedInformation(location, message);
  };
  const related = (diagnostic.relatedInformation ?? []).map((place) =>
    place.location.uri.path.endsWith(".py") ? place : link(place.message),
  );
  diagnostic.relatedInformation = [link("a readable excerpt"), ...related];
}
