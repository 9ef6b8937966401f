import { useState } from "preact/hooks";
import { getJson } from "../api.js";
import {
  AsyncContent,
  Bar,
  Card,
  EmptyState,
  getMaxMagnitude,
  Switch,
} from "../components/common.js";
import { ClusterName, Composer, MAX_STEPS, OPERATIONS } from "../components/composer.js";
import { TagChips, UserScope } from "../components/user-scope.js";
import { formatCount, formatSigned } from "../format.js";
import { useAsyncData } from "../hooks.js";
import { html } from "../html.js";

const PAGE_SIZE = 12;
const isSameCluster = (a, b) => a.user === b.user && a.tag === b.tag;

function NeighbourRow({ cluster, maxValue, steps, setSteps }) {
  const isUsed = steps.some((step) => isSameCluster(step.cluster, cluster));
  const renderOperationButton = ([operation, { sign, verb }]) => html`
    <button
      class="quiet sign"
      title="${verb} this cluster"
      aria-label="${verb} ${cluster.user} ${cluster.tag}"
      disabled=${isUsed || steps.length >= MAX_STEPS}
      onClick=${() => setSteps([...steps, { side: "source", operation, cluster }])}
    >
      ${sign}
    </button>
  `;
  return html`
    <tr class=${isUsed ? "selected" : ""}>
      <th scope="row">
        <button class="plain" onClick=${() => setSteps([{ cluster }])}>
          <${ClusterName} ...${cluster} />
        </button>
      </th>
      <td class="number desktop-only">${formatCount(cluster.size)}</td>
      <td class="number">${formatCount(cluster.n)}</td>
      <td class="number">${formatCount(cluster.k)}</td>
      <td class="desktop-only"><${Bar} value=${cluster.similarity} maxValue=${maxValue} /></td>
      <td class="number">${formatSigned(cluster.similarity)}</td>
      <td class="operations">${Object.entries(OPERATIONS).map(renderOperationButton)}</td>
    </tr>
  `;
}

function NeighbourExplorer({ user, tag, tags, items }) {
  const [visibleCount, setVisibleCount] = useState(PAGE_SIZE);
  const [steps, setSteps] = useState([{ cluster: items[0] }]);
  const maxValue = getMaxMagnitude(items.map(({ similarity }) => similarity));
  return html`
    <div class="split even">
      <${Composer} ...${{ user, tag, tags, steps, setSteps }} />
      <${Card}
        title="Neighbours"
        aside=${html`<span class="note">Select one; ∪ adds another to it, − subtracts</span>`}
      >
        <table class="neighbours">
          <thead>
            <tr>
              <th>Cluster</th>
              <th class="number desktop-only">Pages</th>
              <th class="number"><i>n</i></th>
              <th class="number"><i>k</i></th>
              <th class="desktop-only" />
              <th class="number">Similarity</th>
              <th aria-label="Combine" />
            </tr>
          </thead>
          <tbody>
            ${items.slice(0, visibleCount).map((cluster) => html`<${NeighbourRow} ...${{ cluster, maxValue, steps, setSteps }} />`)}
          </tbody>
        </table>
        ${
          items.length > visibleCount &&
          html`<footer>
            <button onClick=${() => setVisibleCount(visibleCount + 2 * PAGE_SIZE)}>
              Show more
            </button>
          </footer>`
        }
      <//>
    </div>
  `;
}

function Neighbours({ route, user, tags }) {
  const [unlike, setUnlike] = useState(false);
  const tag = route.tag ?? tags[0]?.tag;
  const neighbours = useAsyncData(
    () => tag && getJson("v1/clusters/neighbors", { user, tag, unlike, limit: 300 }),
    [tag, unlike],
  );
  if (!tag) {
    return html`<div class="card">
      <${EmptyState} title="No tags yet">Tag a few bookmarks. Each tag's pages form a cluster.<//>
    </div>`;
  }
  return html`
    <div class="toolbar">
      <${TagChips} tags=${tags} selected=${tag} />
      <${Switch} checked=${unlike} onChange=${setUnlike}>Include dissimilar clusters<//>
    </div>
    <${AsyncContent} state=${neighbours}>
      ${({ items, hint }) =>
        items.length
          ? html`<${NeighbourExplorer} ...${{ user, tag, tags, items }} />`
          : html`<div class="card"><${EmptyState} title="No neighbours">${hint}<//></div>`}
    <//>
  `;
}

export const Clusters = (props) => html`
  <${UserScope}
    ...${props}
    View=${Neighbours}
    description="Users who group the same pages under one tag, regardless of its name."
  />
`;
