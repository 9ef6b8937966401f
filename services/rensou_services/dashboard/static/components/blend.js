// The blend's weights and held-out quality, for each kind of query.
import { useState } from "preact/hooks";
import { getJson, postJson } from "../api.js";
import { formatDateTime, formatPlural, formatSigned } from "../format.js";
import { useAction, useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { AsyncContent, Bar, Card, ErrorMessage, getMaxMagnitude } from "./common.js";

const QUERY_KIND_LABELS = { feed: "Home recommendations", tag: "Tag queries" };
const TOP_SIGNAL_COUNT = 7;

function Quality({ fit }) {
  if ((fit?.after ?? null) === null) {
    const reason = fit
      ? `Too little history to tune (${formatPlural(fit.examples, "example")})`
      : "Not tuned yet";
    return html`<p class="metric">–</p>
      <p class="note">${reason}</p>`;
  }
  const [activeScore, otherScore] = fit.adopted ? [fit.after, fit.before] : [fit.before, fit.after];
  return html`
    <p class="metric">${activeScore.toFixed(3)}<small>held-out nDCG@10</small></p>
    <p class="note">
      ${fit.adopted ? "Before tuning" : "Weights kept; the new fit scored"} ${otherScore.toFixed(3)}
      ${" · "}${formatPlural(fit.examples, "example")}
    </p>
  `;
}

function QueryKindWeights({ title, weights, fit, showAll }) {
  const signals = Object.entries(weights).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const maxValue = getMaxMagnitude(Object.values(weights));
  return html`
    <div>
      <h3>${title}</h3>
      <${Quality} fit=${fit} />
      <ul class="weights">
        ${signals.slice(0, showAll ? undefined : TOP_SIGNAL_COUNT).map(
          ([name, weight]) => html`
            <li>
              <span>${name.replaceAll("_", " ")}</span>
              <${Bar} value=${weight} maxValue=${maxValue} />
              <span class="number">${formatSigned(weight)}</span>
            </li>
          `,
        )}
      </ul>
    </div>
  `;
}

export function Blend({ isOperator }) {
  const [showAll, setShowAll] = useState(false);
  const blend = useAsyncData(() => getJson("v1/blend"), [], 10_000);
  const tuning = useAction(() => postJson("v1/tune").then(blend.reload));
  const button = html`<button disabled=${tuning.isPending} onClick=${tuning.run}>
    ${tuning.isPending ? "Tuning…" : "Tune now"}
  </button>`;
  return html`
    <${Card} title="The blend" aside=${isOperator && button}>
      <${ErrorMessage} error=${tuning.error} />
      <${AsyncContent} state=${blend}>
        ${({ kinds, tuned }) => html`
          <div class="kinds">
            ${Object.entries(QUERY_KIND_LABELS).map(
              ([kind, title]) =>
                html`<${QueryKindWeights} title=${title} showAll=${showAll} ...${kinds[kind]} />`,
            )}
          </div>
          <footer>
            <span class="note"
              >${tuned ? `Tuned ${formatDateTime(tuned, "short")}` : "Default weights"}</span
            >
            <button class="quiet" aria-expanded=${showAll} onClick=${() => setShowAll(!showAll)}>
              ${showAll ? "Strongest signals" : "All signals"}
            </button>
          </footer>
        `}
      <//>
    <//>
  `;
}
