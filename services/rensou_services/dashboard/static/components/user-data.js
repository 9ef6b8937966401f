// Forms to export or erase a user's data.
import { useRef, useState } from "preact/hooks";
import { callApi, sendEvent } from "../api.js";
import { createSubmitHandler, useAction } from "../hooks.js";
import { html } from "../html.js";
import { signOut } from "../session.js";
import { Card, ErrorMessage } from "./common.js";

async function downloadExport(user) {
  const response = await callApi("GET", "v1/export", { query: { user } });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: "rensou-export.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function Export({ identity }) {
  const action = useAction((values) => downloadExport(values.get("user")));
  return html`
    <${Card} title="Export">
      <p class="note">
        An event log that <code>rensou replay</code> restores. It contains private data too.
      </p>
      <form class="inline" onSubmit=${createSubmitHandler(action.run)}>
        ${!identity.user && html`<input name="user" aria-label="User" placeholder="One user, or empty for all" />`}
        <button disabled=${action.isPending}>
          ${action.isPending ? "Exporting…" : "Download"}
        </button>
      </form>
      <${ErrorMessage} error=${action.error} />
    <//>
  `;
}

export function Forget({ identity }) {
  const dialog = useRef();
  const [user, setUser] = useState("");
  const action = useAction(async () => {
    dialog.current.close();
    await sendEvent({ type: "forget", user });
    if (identity.user) signOut("Your data was erased and your tokens were revoked.");
    return user;
  });
  const confirmErasure = (values) => {
    setUser(identity.user ?? values.get("user"));
    dialog.current.showModal();
  };
  return html`
    <${Card} title=${identity.user ? "Forget me" : "Forget a user"}>
      <p class="note">Erases bookmarks, history, words and tokens. It cannot be undone.</p>
      <form class="inline" onSubmit=${createSubmitHandler(confirmErasure)}>
        ${!identity.user && html`<input name="user" aria-label="User" placeholder="User" required autocomplete="off" />`}
        <button class="danger" disabled=${action.isPending}>Forget…</button>
      </form>
      <${ErrorMessage} error=${action.error} />
      ${action.result && html`<p class="outcome" role="status">Forgot ${action.result}.</p>`}
      <dialog ref=${dialog} class="card" aria-labelledby="erase">
        <h2 id="erase">Erase all data of <bdi>${user}</bdi>?</h2>
        <p class="note">Export it first if you may need it later.</p>
        <footer>
          <button autofocus onClick=${() => dialog.current.close()}>Cancel</button>
          <button class="danger" onClick=${action.run}>Erase</button>
        </footer>
      </dialog>
    <//>
  `;
}
