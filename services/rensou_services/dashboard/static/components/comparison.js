// Every method's results for one query, side by side.
import { useState } from "preact/hooks";
import { getJson } from "../api.js";
import { formatCompact } from "../format.js";
import { useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { AsyncContent, Card, EmptyState } from "./common.js";
import { PageLink } from "./recommendation-item.js";

const METHOD_DESCRIPTIONS = {
  blend: "Every signal, with tuned weights",
  clusters: "Users who tag pages similarly",
  composed: "The same, with unions and differences",
  words: "Model A: shared words",
  associations: "Model B: co-occurring words",
  diffusion: "Model C: predicted associations too",
};

function MethodColumn({ user, tag, method, hovered, setHovered }) {
  const response = useAsyncData(
    () => getJson("v1/recommendations", { user, tag, method, limit: 6 }),
    [],
  );
  const renderRow = (page) => html`
    <li
      key=${page.url}
      class=${page.url === hovered ? "hovered" : ""}
      title=${page.reasons.join("\n")}
      onPointerEnter=${() => setHovered(page.url)}
      onFocusIn=${() => setHovered(page.url)}
      onPointerLeave=${() => setHovered(null)}
    >
      <${PageLink} page=${page} /><span class="number">${formatCompact(page.score)}</span>
    </li>
  `;
  return html`
    <${Card}
      title=${method}
      aside=${html`<span class="note">${METHOD_DESCRIPTIONS[method]}</span>`}
    >
      <${AsyncContent} state=${response}>
        ${({ items, hint }) =>
          items.length
            ? html`<ol class="rows">
                ${items.map(renderRow)}
              </ol>`
            : html`<${EmptyState} title="No results">${hint}<//>`}
      <//>
    <//>
  `;
}

export function Comparison({ user, tag }) {
  const [hovered, setHovered] = useState(null);
  return html`
    <div class="methods">
      ${Object.keys(METHOD_DESCRIPTIONS).map((method) => html`<${MethodColumn} ...${{ user, tag, method, hovered, setHovered }} />`)}
    </div>
    <p class="note">
      Hover over a page to highlight it in the other lists. Each method has its own scale.
    </p>
  `;
}
