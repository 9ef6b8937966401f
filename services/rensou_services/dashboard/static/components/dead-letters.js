import { useState } from "preact/hooks";
import { callApi, getJson } from "../api.js";
import { formatDateTime } from "../format.js";
import { createSubmitHandler, useAction, useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { AsyncContent, Card, EmptyState, ErrorMessage } from "./common.js";

function DeadLetter({ letter, onChange }) {
  const path = `v1/dead-letters/${encodeURIComponent(letter.id)}`;
  const action = useAction((...args) => callApi(...args).then(onChange));
  const retryEvent = (values) =>
    action.run("POST", `${path}/retry`, { query: { wait: true }, body: values.get("event") });
  return html`
    <li>
      <details>
        <summary>
          <strong>${letter.error}</strong>
          <span class="note">${letter.service} · ${formatDateTime(letter.time, "medium")}</span>
        </summary>
        <form class="stack" onSubmit=${createSubmitHandler(retryEvent)}>
          <textarea
            name="event"
            rows="4"
            aria-label="Event"
            spellcheck=${false}
            defaultValue=${letter.event}
          />
          <${ErrorMessage} error=${action.error} />
          <div class="inline">
            <button disabled=${action.isPending}>Retry</button>
            <button type="button" class="danger" onClick=${() => action.run("DELETE", path)}>
              Drop
            </button>
          </div>
        </form>
      </details>
    </li>
  `;
}

export function DeadLetters() {
  const [cursors, setCursors] = useState([null]);
  const cursor = cursors.at(-1);
  const letters = useAsyncData(() => getJson("v1/dead-letters", { cursor }), [cursor]);
  return html`
    <${Card}
      title="Dead letters"
      aside=${html`<span class="note">Events that could not be processed: correct or drop them</span>`}
    >
      <${AsyncContent} state=${letters}>
        ${({ items, next, hint }) => html`
          ${!items.length && html`<${EmptyState} title="No dead letters">${hint}<//>`}
          <ul class="rows">
            ${items.map((letter) => html`<${DeadLetter} key=${letter.id} letter=${letter} onChange=${letters.reload} />`)}
          </ul>
          ${
            (cursor || next) &&
            html`<footer>
              <button disabled=${!cursor} onClick=${() => setCursors(cursors.slice(0, -1))}>
                Newer
              </button>
              <button disabled=${!next} onClick=${() => setCursors([...cursors, next])}>
                Older
              </button>
            </footer>`
          }
        `}
      <//>
    <//>
  `;
}
