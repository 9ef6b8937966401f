// Components that select the user and the tag for a per-user view.
import { useState } from "preact/hooks";
import { getJson } from "../api.js";
import { formatCount, formatPlural } from "../format.js";
import { createSubmitHandler, useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { buildLink, navigateTo } from "../route.js";
import { AsyncContent, EmptyState, Heading } from "./common.js";

const MAX_CHIPS = 7;

function UserPicker({ user }) {
  const [inputText, setInputText] = useState(null);
  const matches = useAsyncData(
    () => getJson("v1/users", { contains: inputText, limit: 20 }),
    [inputText],
  );
  const selectUser = (name) => {
    setInputText(null);
    if (name) navigateTo({ user: name, tag: null });
  };
  // Selecting a datalist option fires an input event without a typing `inputType`.
  const handleInput = ({ inputType, target }) =>
    (inputType ?? "insertReplacementText") === "insertReplacementText"
      ? selectUser(target.value)
      : setInputText(target.value);
  return html`
    <form class="picker" onSubmit=${createSubmitHandler(() => selectUser(inputText))}>
      <label for="user">User</label>
      <input
        id="user"
        list="users"
        autocomplete="off"
        value=${inputText ?? ""}
        placeholder=${user}
        onInput=${handleInput}
        onBlur=${() => setInputText(null)}
      />
      <datalist id="users">
        ${matches.data?.items.map(
          (item) =>
            html`<option value=${item.user}>
              ${formatPlural(item.bookmarks, "bookmark")}, ${formatPlural(item.views, "view")}
            </option>`,
        )}
      </datalist>
    </form>
  `;
}

/** Render the most used `tags` as chips and the rest in a menu. `untaggedLabel` selects no tag. */
export function TagChips({ tags, selected, untaggedLabel }) {
  const visibleTags = tags.filter(({ tag }, index) => index < MAX_CHIPS || tag === selected);
  if (selected && !visibleTags.some(({ tag }) => tag === selected))
    visibleTags.push({ tag: selected, count: 0 });
  const renderChip = (tag, label) => html`
    <a
      key=${tag ?? ""}
      class="chip"
      href=${buildLink({ tag })}
      aria-current=${tag === selected ? "true" : null}
      >${label}</a
    >
  `;
  return html`
    <nav class="chips" aria-label="Tags">
      ${untaggedLabel && renderChip(undefined, untaggedLabel)}
      ${visibleTags.map((item) =>
        renderChip(item.tag, html`<bdi>${item.tag}</bdi><small>${formatCount(item.count)}</small>`),
      )}
      ${
        tags.length > MAX_CHIPS &&
        html`<select
          class="chip"
          aria-label="More tags"
          value=""
          onChange=${(event) => navigateTo({ tag: event.target.value })}
        >
          <option value="">${tags.length - MAX_CHIPS} more</option>
          ${tags.slice(MAX_CHIPS).map((item) => html`<option value=${item.tag}>${item.tag} (${item.count})</option>`)}
        </select>`
      }
    </nav>
  `;
}

/** Render `View` with `user` and `tags`. For the operator, the default is the most active user. */
export function UserScope({ identity, route, title, description, View }) {
  const requestedUser = identity.user ?? route.user;
  const userTags = useAsyncData(async () => {
    const user = requestedUser ?? (await getJson("v1/users", { limit: 1 })).items[0]?.user;
    return { user, tags: user ? (await getJson("v1/tags", { user, limit: 1000 })).items : [] };
  }, [requestedUser]);
  const user = requestedUser ?? userTags.data?.user;
  return html`
    <${Heading}
      title=${user ? html`${title} for <bdi>${user}</bdi>` : title}
      description=${description}
    >
      ${identity.kind === "operator" && html`<${UserPicker} user=${user} />`}
    <//>
    <${AsyncContent} state=${userTags}>
      ${({ tags }) =>
        user
          ? html`<${View}
              key=${user}
              ...${{ identity, route, user, tags }}
              reloadTags=${userTags.reload}
            />`
          : html`<div class="card"><${NoData} /></div>`}
    <//>
  `;
}

export const NoData = () => html`
  <${EmptyState} title="No data yet">
    <a href=${buildLink({ view: "data" })}>Import your bookmarks</a>, send events to${" "}
    <code>POST /v1/events</code>, or try <code>rensou serve --demo</code>.
  <//>
`;
