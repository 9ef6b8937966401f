import { html } from "../html.js";

const buildCirclePath = (x, y, r) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M2 10.5h3.5l2.5-6 4 11 2.5-5H18",
  pages: "M4 3h12v14H4zM7 7h6M7 10h6M7 13h3",
  clusters: buildCirclePath(7.2, 10, 5.2) + buildCirclePath(12.8, 10, 5.2),
  graph: `${buildCirclePath(5, 14.5, 2.3) + buildCirclePath(9, 4.8, 2.3) + buildCirclePath(15.5, 12.5, 2.3)}M6 12.3 8 7M10.6 6.6l3.4 4`,
  data: "M3 11v6h14v-6M10 13V3M6.5 6.5 10 3l3.5 3.5",
  api: "M7 5.5 2.5 10 7 14.5M13 5.5l4.5 4.5-4.5 4.5",
  save: "M5.5 3h9v14L10 13.5 5.5 17z",
  open: "M8 5H4v11h11v-4M11 3.5h5.5V9M16.5 3.5l-7 7",
  dismiss: "m5 5 10 10M15 5 5 15",
  theme: `${buildCirclePath(10, 10, 7)}M10 3v14M10 7h6M10 10h7M10 13h6`,
  signOut: "M8 3H4v14h4M8 10h9M13.5 6.5 17 10l-3.5 3.5",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
