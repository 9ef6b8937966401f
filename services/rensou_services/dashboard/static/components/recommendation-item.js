// One recommended page, with its reasons and action buttons.
import { useEffect, useRef, useState } from "preact/hooks";
import { getJson } from "../api.js";
import { formatUrl, sanitizeLinkUrl } from "../format.js";
import { createSubmitHandler, useAction, useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { Bar } from "./common.js";
import { Icon } from "./icons.js";

const EXTERNAL_LINK_ATTRIBUTES = { target: "_blank", rel: "noopener noreferrer" };

export const PageLink = ({ page, ...attributes }) => html`
  <a
    class="title"
    dir="auto"
    href=${sanitizeLinkUrl(page.url)}
    ...${EXTERNAL_LINK_ATTRIBUTES}
    ...${attributes}
  >
    ${page.title || formatUrl(page.url)}
  </a>
`;

function SaveForm({ page, user, tag, onSave, onCancel }) {
  const suggestions = useAsyncData(
    () => getJson("v1/tags/suggest", { user, url: page.url, limit: 3 }),
    [],
  );
  const suggestedTags =
    suggestions.data?.items.filter(({ score }) => score > 0).map((item) => item.tag) ?? [];
  const tagOptions = [...new Set(tag ? [tag, ...suggestedTags] : suggestedTags)];
  const submitButton = useRef();
  useEffect(() => submitButton.current.focus(), []);
  const handleSubmit = (values) =>
    onSave({
      tags: values.getAll("tag").filter((name) => name.trim()),
      private: values.has("private"),
    });
  return html`
    <form
      class="save-form"
      onSubmit=${createSubmitHandler(handleSubmit)}
      onKeyDown=${(event) => event.key === "Escape" && onCancel()}
    >
      ${tagOptions.map(
        (name, index) => html`
          <label class="chip" key=${name}>
            <input type="checkbox" name="tag" value=${name} defaultChecked=${!index} /><bdi
              >${name}</bdi
            >
          </label>
        `,
      )}
      <input name="tag" aria-label="New tag" placeholder="New tag" autocomplete="off" size="10" />
      <label><input type="checkbox" name="private" />Private</label>
      <button class="primary" ref=${submitButton}>Save bookmark</button>
    </form>
  `;
}

/** Render a badge for a new or risen page. `previousIndex` is -1 if the page was not listed. */
function RankChange({ index, previousIndex }) {
  if (previousIndex === -1) return html`<span class="badge highlight">New</span>`;
  // A rise of one rank is caused only by the removal of the page that was acted on.
  if (previousIndex > index + 1)
    return html`<span class="badge highlight">Up ${previousIndex - index}</span>`;
}

/** Render one recommendation. It is read-only if `onAction` is null. */
export function RecommendationItem({ page, index, previousIndex, maxValue, user, tag, onAction }) {
  const [isFormOpen, setIsFormOpen] = useState(false);
  const action = useAction((type, fields) => onAction?.(type, page, fields));
  const recordView = () => action.run("view");
  const actions = html`
    <div class="actions">
      <a
        class="button quiet"
        href=${sanitizeLinkUrl(page.url)}
        ...${EXTERNAL_LINK_ATTRIBUTES}
        onClick=${recordView}
      >
        <${Icon} name="open" />Open
      </a>
      <button class="quiet" aria-expanded=${isFormOpen} onClick=${() => setIsFormOpen(!isFormOpen)}>
        <${Icon} name="save" />Save
      </button>
      <button class="quiet" onClick=${() => action.run("dismiss")}>
        <${Icon} name="dismiss" />Dismiss
      </button>
    </div>
  `;
  return html`
    <li class=${previousIndex === -1 ? "new-item" : ""} aria-busy=${!!action.isPending}>
      <div class="rank" title="Score ${page.score}">
        ${index + 1}<${Bar} value=${page.score} maxValue=${maxValue} />
      </div>
      <div class="page-details">
        <${PageLink} page=${page} onClick=${recordView} />${" "}
        <${RankChange} index=${index} previousIndex=${previousIndex} />
        ${page.title && html`<p class="note url">${formatUrl(page.url)}</p>`}
      </div>
      ${onAction && actions}
      <ul class="reasons">
        ${page.reasons.map((reason) => html`<li>${reason}</li>`)}
      </ul>
      ${
        isFormOpen &&
        html`<${SaveForm}
          ...${{ page, user, tag }}
          onCancel=${() => setIsFormOpen(false)}
          onSave=${(fields) => action.run("bookmark", fields)}
        />`
      }
    </li>
  `;
}
