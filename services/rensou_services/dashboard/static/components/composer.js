// Builds a comparison of two clusters step by step, and shows how each step changes the similarity.
import { useEffect, useRef } from "preact/hooks";
import { postJson } from "../api.js";
import { formatSigned } from "../format.js";
import { useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { AsyncContent, Bar, Card, getMaxMagnitude } from "./common.js";
import { Icon } from "./icons.js";
import { Overlap } from "./overlap.js";

export const MAX_STEPS = 8;
export const OPERATIONS = {
  union: { sign: "∪", verb: "Add" },
  difference: { sign: "−", verb: "Subtract" },
};

export const ClusterName = ({ user, tag }) =>
  html`<span class="cluster"><bdi>${user}</bdi> <bdi class="tag">${tag}</bdi></span>`;

/** Fetch the overlap after each of `steps`. The first step only selects the source cluster. */
function fetchStepOverlaps(query, steps) {
  let sides = { query };
  const requests = steps.map(({ side = "source", operation, cluster: { user, tag } }) => {
    const operand = { user, tag };
    sides = { ...sides, [side]: operation ? { [operation]: [sides[side], operand] } : operand };
    return postJson("v1/clusters/compare", { json: sides });
  });
  return Promise.all(requests).then((overlaps) =>
    overlaps.map((overlap, index) => ({ ...steps[index], overlap })),
  );
}

function Steps({ results, removeStep }) {
  const values = results.map(({ overlap }) => overlap.similarity);
  const renderStep = ({ side = "source", operation, cluster }, index) => html`
    <li class=${side}>
      <span class="operation">${OPERATIONS[operation]?.sign ?? "●"}</span>
      <${ClusterName} ...${cluster} />
      <${Bar} value=${values[index]} maxValue=${getMaxMagnitude(values)} />
      <span class="number">${formatSigned(values[index])}</span>
      ${
        index > 0 &&
        html`<button
          class="quiet sign"
          aria-label="Undo step ${index}"
          onClick=${() => removeStep(index)}
        >
          <${Icon} name="dismiss" />
        </button>`
      }
    </li>
  `;
  return html`<ol class="steps" aria-label="Steps">
    ${results.map(renderStep)}
  </ol>`;
}

function QueryTagMenus({ user, tag, tags, steps, setSteps }) {
  const renderMenu = ([operation, { sign, verb }]) => html`
    <select
      aria-label="${verb} a query tag"
      value=""
      disabled=${steps.length >= MAX_STEPS}
      onChange=${({ target }) =>
        setSteps([...steps, { side: "query", operation, cluster: { user, tag: target.value } }])}
    >
      <option value="">${sign} a query tag</option>
      ${tags.map((item) => item.tag !== tag && html`<option value=${item.tag}>${item.tag}</option>`)}
    </select>
  `;
  return (
    tags.length > 1 &&
    html`<footer class="query-tags">${Object.entries(OPERATIONS).map(renderMenu)}</footer>`
  );
}

export function Composer(props) {
  const { user, tag, steps, setSteps } = props;
  const comparison = useAsyncData(() => fetchStepOverlaps({ user, tag }, steps), [steps]);
  // Keep the previous diagram while loading, so that the circles animate instead of flickering.
  const lastResults = useRef();
  lastResults.current = comparison.data ?? lastResults.current;
  // On a phone the list is below the diagram, which would otherwise update off-screen.
  useEffect(() => {
    document.querySelector(".circles")?.scrollIntoView({ block: "nearest" });
  }, [steps]);
  const removeStep = (index) => setSteps(steps.filter((_, otherIndex) => otherIndex !== index));
  const getEllipsis = (results, side) => results.some((step) => step.side === side) && " …";
  return html`
    <${Card} title="Overlap" className="composer">
      <${AsyncContent} state=${{ ...comparison, data: lastResults.current }}>
        ${(results) => html`
          <${Overlap}
            ...${results.at(-1).overlap}
            previousSimilarity=${results.at(-2)?.overlap.similarity}
            query=${html`<${ClusterName} user=${user} tag=${tag} />${getEllipsis(results, "query")}`}
            source=${html`<${ClusterName} ...${results[0].cluster} />${getEllipsis(results, "source")}`}
          />
          ${results.length > 1 && html`<${Steps} results=${results} removeStep=${removeStep} />`}
        `}
      <//>
      <${QueryTagMenus} ...${props} />
    <//>
  `;
}
