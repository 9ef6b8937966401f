import { useState } from "preact/hooks";
import { postJson } from "../api.js";
import { formatCount, formatPlural } from "../format.js";
import { createSubmitHandler, useAction } from "../hooks.js";
import { html } from "../html.js";
import { buildLink } from "../route.js";
import { Card, ErrorMessage } from "./common.js";
import { Icon } from "./icons.js";

// The server's limit. A browser reports a rejection during an upload only as a broken connection.
const MAX_UPLOAD_MIB = 256;

const COUNT_NOUNS = {
  public: "public bookmark",
  private: "private bookmark",
  views: "view",
  other: "other event",
};

function Subscribe({ feeds, onSubscribed }) {
  const action = useAction(async () => {
    const failures = [];
    for (const { url, title } of feeds) {
      await postJson("v1/feeds", { json: { url, title } }).catch((error) =>
        failures.push(`${url}: ${error.message}`),
      );
    }
    onSubscribed();
    return failures;
  });
  if (!action.result) {
    return html`<button type="button" disabled=${action.isPending} onClick=${action.run}>
      Subscribe to ${formatPlural(feeds.length, "feed")}
    </button>`;
  }
  return html`
    <p>Subscribed to ${formatPlural(feeds.length - action.result.length, "feed")}.</p>
    <ul class="note">
      ${action.result.map((reason) => html`<li>${reason}</li>`)}
    </ul>
  `;
}

function ImportSummary({ summary, user, onSubscribed, onUnforget }) {
  const nonzeroCounts = Object.entries(COUNT_NOUNS).filter(([name]) => summary[name]);
  const countLabels = nonzeroCounts.map(([name, noun]) => formatPlural(summary[name], noun));
  const renderReasons = (label, reasons) =>
    Object.entries(reasons).map(
      ([reason, rowCount]) => html`<li>${label} ${formatCount(rowCount)}: ${reason}</li>`,
    );
  const { feeds, forgotten } = summary;
  return html`
    <div class="outcome" role="status">
      <strong>Imported ${countLabels.join(", ") || "no pages"}</strong>
      <ul class="note">
        <li>Read as ${summary.formats.join(", ")}</li>
        ${renderReasons("Skipped", summary.skipped)}${renderReasons("Changed", summary.warnings)}
        ${forgotten.length > 0 && html`<li>Skipped older rows of forgotten users: ${forgotten.join(", ")}</li>`}
        ${feeds.length > 0 && !onSubscribed && html`<li>Only the operator can subscribe to its feeds</li>`}
      </ul>
      ${
        forgotten.length > 0 &&
        onUnforget &&
        html`<button type="button" onClick=${onUnforget}>Revoke the erasure and import</button>`
      }
      ${feeds.length > 0 && onSubscribed && html`<${Subscribe} feeds=${feeds} onSubscribed=${onSubscribed} />`}
      ${
        nonzeroCounts.length > 0 &&
        html`<a href=${buildLink({ view: "pages", user, tag: null })}>See recommendations</a>`
      }
    </div>
  `;
}

export function Import({ identity, user, onSubscribed }) {
  const [file, setFile] = useState(null);
  const [isDragOver, setIsDragOver] = useState(false);
  const isOperator = identity.kind === "operator";
  const upload = useAction(async (query) => {
    if (file.size > MAX_UPLOAD_MIB * 2 ** 20) {
      throw new Error(`The file is larger than ${MAX_UPLOAD_MIB} MiB. Use rensou import.`);
    }
    return { query, summary: await postJson("v1/import", { query, body: file }) };
  });
  const handleDrag = (event) => {
    event.preventDefault();
    setIsDragOver(event.type === "dragover");
    if (event.type === "drop") setFile(event.dataTransfer.files[0] ?? file);
  };
  const handleSubmit = (values) =>
    upload.run({ user: values.get("user"), public: values.has("public") });
  const { query, summary } = upload.result ?? {};
  return html`
    <${Card} title="Import">
      <form class="stack" onSubmit=${createSubmitHandler(handleSubmit)}>
        <label
          class="drop-zone ${isDragOver ? "drag-over" : ""}"
          onDragOver=${handleDrag}
          onDragLeave=${handleDrag}
          onDrop=${handleDrag}
        >
          <${Icon} name="data" />
          <strong>${file?.name ?? "Drop a file here, or choose one"}</strong>
          <span class="note">A bookmark export, browser history, CSV or OPML</span>
          <input type="file" onChange=${(event) => setFile(event.target.files[0])} />
        </label>
        <label>
          <input type="checkbox" name="public" />Make bookmarks public, unless the file marks them
          private
        </label>
        <div class="inline">
          ${
            isOperator &&
            html`<input
              name="user"
              aria-label="User"
              defaultValue=${user}
              autocomplete="off"
              placeholder="User, if the file has none"
            />`
          }
          <button class="primary" disabled=${!file || upload.isPending}>
            ${upload.isPending ? "Importing…" : "Import"}
          </button>
        </div>
        <${ErrorMessage} error=${upload.error} />
        ${
          summary &&
          html`<${ImportSummary}
            summary=${summary}
            user=${query.user}
            onSubscribed=${onSubscribed}
            onUnforget=${isOperator && (() => upload.run({ ...query, unforget: true }))}
          />`
        }
      </form>
    <//>
  `;
}
