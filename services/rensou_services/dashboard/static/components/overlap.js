// A Venn diagram of two clusters, with areas proportional to page counts.
import { formatCount, formatSigned } from "../format.js";
import { html } from "../html.js";

const [WIDTH, HEIGHT, RADIUS] = [440, 210, 100];
const MAX_DOTS = 120;

function computeIntersectionArea(a, b, distance) {
  const computeSegmentArea = (r, otherRadius) => {
    const cosine = (distance ** 2 + r ** 2 - otherRadius ** 2) / (2 * distance * r);
    const angle = Math.acos(Math.max(-1, Math.min(1, cosine)));
    return r ** 2 * (angle - Math.sin(2 * angle) / 2);
  };
  return computeSegmentArea(a, b) + computeSegmentArea(b, a);
}

/** Find by bisection the distance at which circles of radii `a` and `b` intersect in `area`. */
export function findCenterDistance(a, b, area) {
  if (!area) return a + b + 8;
  let [low, high] = [Math.abs(a - b), a + b];
  for (let iteration = 0; iteration < 30; iteration++) {
    const middle = (low + high) / 2;
    if (computeIntersectionArea(a, b, middle) > area) low = middle;
    else high = middle;
  }
  return high;
}

function Circles({ left, right, shared }) {
  const unit = RADIUS ** 2 / Math.max(left, right, 1);
  const [a, b] = [left, right].map((size) => Math.sqrt(size * unit));
  const distance = findCenterDistance(a, b, Math.PI * unit * shared);
  const x = (WIDTH - (a + distance + b)) / 2 + a;
  const renderLabel = (number, from, to) =>
    number > 0 && html`<text x=${(from + to) / 2} y=${HEIGHT / 2}>${formatCount(number)}</text>`;
  return html`
    <svg
      class="circles"
      viewBox="0 0 ${WIDTH} ${HEIGHT}"
      role="img"
      aria-label="Clusters of ${left} and ${right} pages that share ${shared}"
    >
      <circle class="query" cx=${x} cy=${HEIGHT / 2} r=${a} />
      <circle class="source" cx=${x + distance} cy=${HEIGHT / 2} r=${b} />
      ${renderLabel(left - shared, x - a, Math.min(x + distance - b, x + a))}
      ${renderLabel(shared, x + distance - b, x + a)}
      ${renderLabel(right - shared, Math.max(x + a, x + distance - b), x + distance + b)}
    </svg>
  `;
}

export function Overlap({
  n,
  k,
  similarity,
  query_size,
  source_size,
  previousSimilarity,
  query,
  source,
}) {
  const dotCount = Math.min(n, MAX_DOTS);
  const change = similarity - (previousSimilarity ?? similarity);
  return html`
    <div class="sides">
      <span class="query">${query}</span><span class="source">${source}</span>
    </div>
    <${Circles} left=${query_size} right=${source_size} shared=${k} />
    <div class="overlap-summary" role="status">
      <p class="metric">
        ${formatSigned(similarity)}<small>similarity</small>
        ${change !== 0 && html`<span class="badge ${change > 0 ? "success" : "error"}">${formatSigned(change)}</span>`}
      </p>
      <p class="note">
        <span>Both saved <i>n</i> = ${formatCount(n)} of these pages.</span>${" "}
        <span>Both tagged <i>k</i> = ${formatCount(k)} here.</span>
      </p>
      <div class="dots" aria-hidden="true">
        ${Array.from({ length: dotCount }, (_, index) => html`<span class=${index * n < k * dotCount ? "matched" : ""} />`)}
      </div>
    </div>
  `;
}
