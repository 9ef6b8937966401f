import { useMemo, useState } from "preact/hooks";
import { getJson } from "../api.js";
import {
  AsyncContent,
  Bar,
  Card,
  EmptyState,
  getMaxMagnitude,
  Switch,
} from "../components/common.js";
import { computeLayout } from "../components/graph-layout.js";
import { TagChips, UserScope } from "../components/user-scope.js";
import { useAsyncData, useWidth } from "../hooks.js";
import { html } from "../html.js";

const MAX_LISTED_EDGES = 7;
const hasEndpoint = (edge, word) => edge.source === word || edge.target === word;

function GraphDiagram({ graph, selected, setSelected, showPredictions }) {
  const [element, width] = useWidth();
  const [hovered, setHovered] = useState(null);
  const layout = useMemo(() => width > 0 && computeLayout(graph, width), [graph, width]);
  const word = hovered ?? selected;
  const links = (layout.links ?? []).filter((link) => showPredictions || !link.predicted);
  const adjacentWords = new Set(
    links.filter((link) => hasEndpoint(link, word)).flatMap((link) => [link.source, link.target]),
  );
  const getDimClass = (isHighlighted) => (word && !isHighlighted ? "dim" : "");
  const renderLink = (link) => html`
    <line
      class="${link.predicted ? "predicted" : "observed"} group-${link.from.group} ${getDimClass(hasEndpoint(link, word))}"
      x1=${link.from.x}
      y1=${link.from.y}
      x2=${link.to.x}
      y2=${link.to.y}
      stroke-width=${link.width}
    />
  `;
  const renderNode = (node) => {
    const toggleSelection = () => setSelected(node.word === selected ? null : node.word);
    const handleKeyDown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      toggleSelection();
    };
    return html`
      <g
        class="word group-${node.group} ${getDimClass(node.word === word || adjacentWords.has(node.word))}"
        transform="translate(${node.x} ${node.y})"
        role="button"
        tabindex="0"
        aria-pressed=${node.word === selected}
        onClick=${toggleSelection}
        onKeyDown=${handleKeyDown}
        onPointerEnter=${() => setHovered(node.word)}
        onPointerLeave=${() => setHovered(null)}
      >
        <circle r=${node.radius} />
        <text y=${node.radius + node.fontSize} font-size=${node.fontSize}>${node.word}</text>
      </g>
    `;
  };
  return html`
    <div ref=${element}>
      ${
        layout &&
        html`<svg
          class="words"
          viewBox="0 0 ${width} ${layout.height}"
          role="group"
          aria-label="Word graph"
        >
          ${links.map(renderLink)}${layout.nodes.map(renderNode)}
        </svg>`
      }
    </div>
  `;
}

function EdgeList({ title, edges, selected, className, emptyText }) {
  const maxValue = getMaxMagnitude(edges.map(({ weight }) => weight));
  const formatEdge = ({ source, target }) =>
    selected ? (source === selected ? target : source) : `${source} · ${target}`;
  return html`
    <div class=${className}>
      <h3>${title}</h3>
      ${!edges.length && html`<p class="note">${emptyText}</p>`}
      <ul class="pairs">
        ${edges
          .slice(0, MAX_LISTED_EDGES)
          .map(
            (edge) =>
              html`<li>
                <span>${formatEdge(edge)}</span><${Bar} value=${edge.weight} maxValue=${maxValue} />
              </li>`,
          )}
      </ul>
    </div>
  `;
}

function Explorer({ graph, showPredictions }) {
  const [selected, setSelected] = useState(null);
  const edges = graph.edges.filter((edge) => !selected || hasEndpoint(edge, selected));
  const legend = html`<span class="legend note">
    <span class="observed">Co-occurring</span><span class="predicted">Predicted</span>
  </span>`;
  return html`
    <div class="split slim">
      <${Card} title="Associations" aside=${legend}>
        <${GraphDiagram} ...${{ graph, selected, setSelected, showPredictions }} />
      <//>
      <${Card}
        title=${selected ? `Around ${selected}` : "Strongest"}
        className="strongest"
        aside=${selected && html`<button class="quiet" onClick=${() => setSelected(null)}>Clear</button>`}
      >
        <${EdgeList}
          title="Co-occurring"
          className="observed"
          selected=${selected}
          emptyText="No shared key sentence."
          edges=${edges.filter((edge) => !edge.predicted)}
        />
        <${EdgeList}
          title="Predicted"
          className="predicted"
          selected=${selected}
          emptyText="None among these words."
          edges=${edges.filter((edge) => edge.predicted)}
        />
        <p class="note">
          A predicted pair shares no key sentence, but its words have common neighbours.
        </p>
      <//>
    </div>
  `;
}

function Associations({ route: { tag }, user, tags }) {
  const [showPredictions, setShowPredictions] = useState(true);
  const limit = innerWidth < 700 ? 30 : 64;
  const graph = useAsyncData(() => getJson("v1/graph", { user, tag, limit }), [tag]);
  return html`
    <div class="toolbar">
      <${TagChips} tags=${tags} selected=${tag} untaggedLabel="All pages" />
      <${Switch} checked=${showPredictions} onChange=${setShowPredictions}>Predicted edges<//>
    </div>
    <${AsyncContent} state=${graph}>
      ${(data) =>
        data.nodes.length
          ? html`<${Explorer} graph=${data} showPredictions=${showPredictions} />`
          : html`<div class="card">
              <${EmptyState} title="No words yet">
                ${data.hint} Send <code>title</code>, <code>text</code> or <code>html</code> with a
                bookmark or a view.
              <//>
            </div>`}
    <//>
  `;
}

export const WordGraph = (props) => html`
  <${UserScope}
    ...${props}
    View=${Associations}
    description="The words of the pages read and saved, linked where they share a key sentence."
  />
`;
