// Computes node positions for a word graph. The layout is deterministic for a graph and width.
const EDGES_PER_NODE = 3;
const COLOUR_COUNT = 6;
const TICK_COUNT = 300;
const MARGIN = 32;

const measuringContext = document.createElement("canvas").getContext("2d");

/** Keep each word's heaviest edges, to reduce clutter. `edges` must be sorted heaviest first. */
function selectHeaviestEdges(edges, edgesPerWord) {
  const degree = new Map();
  const incrementDegree = (word) => degree.set(word, (degree.get(word) ?? 0) + 1).get(word);
  return edges.filter(
    ({ source, target }) =>
      Math.min(incrementDegree(source), incrementDegree(target)) <= edgesPerWord,
  );
}

/** Set each node's `group` by weighted label propagation. The largest groups get colours. */
function assignGroups(nodes, links) {
  const label = new Map(nodes.map((node) => [node, node]));
  for (let iteration = 0; iteration < 8; iteration++) {
    for (const node of nodes.toReversed()) {
      const weightByLabel = new Map([[label.get(node), 0]]);
      for (const { from, to, weight } of links) {
        const neighbourLabel = label.get(from === node ? to : to === node ? from : null);
        if (neighbourLabel)
          weightByLabel.set(neighbourLabel, (weightByLabel.get(neighbourLabel) ?? 0) + weight);
      }
      label.set(
        node,
        [...weightByLabel].reduce((best, entry) => (entry[1] > best[1] ? entry : best))[0],
      );
    }
  }
  const groups = [...Map.groupBy(nodes, (node) => label.get(node)).values()];
  groups.sort((a, b) => b.length - a.length);
  groups.forEach((group, index) =>
    group.forEach((node) => (node.group = Math.min(index, COLOUR_COUNT))),
  );
}

const clamp = (value, min, max) => Math.max(min, Math.min(max, value));

const createCollisionForce = () =>
  d3.forceCollide(({ halfWidth }) => Math.max(halfWidth + 3, 22)).iterations(2);

/** Scale `nodes` to fit `width` and `height`, then separate overlapping labels. */
function fitToBox(nodes, width, height) {
  for (const [axis, size] of Object.entries({ x: width, y: height })) {
    const coordinates = nodes.map((node) => node[axis]);
    const [min, max] = [Math.min(...coordinates), Math.max(...coordinates)];
    const scale = Math.min((size - 2 * MARGIN) / (max - min), 1.5);
    for (const node of nodes) node[axis] = size / 2 + (node[axis] - (min + max) / 2) * scale;
  }
  const simulation = d3.forceSimulation(nodes).force("labels", createCollisionForce()).stop();
  for (let tick = 0; tick < TICK_COUNT / 10; tick++) {
    simulation.tick();
    for (const node of nodes) {
      const padding = Math.max(node.halfWidth, node.radius) + 4;
      node.x = clamp(node.x, padding, width - padding);
      node.y = clamp(node.y, 14, height - 32);
    }
  }
}

export function computeLayout(graph, width) {
  const height = clamp(graph.nodes.length * (width < 600 ? 18 : 10), 280, 620);
  const maxWeight = Math.max(...graph.nodes.map(({ weight }) => weight));
  const nodes = graph.nodes.map(({ word, weight }) => {
    const relativeSize = Math.sqrt(weight / maxWeight);
    const fontSize = 10.5 + 5 * relativeSize;
    measuringContext.font = `500 ${fontSize}px ${getComputedStyle(document.body).fontFamily}`;
    return {
      word,
      fontSize,
      radius: 2 + 8 * relativeSize,
      halfWidth: measuringContext.measureText(word).width / 2,
    };
  });
  const nodeByWord = new Map(nodes.map((node) => [node.word, node]));
  const buildLinks = (predicted, edgesPerWord) => {
    const edges = selectHeaviestEdges(
      graph.edges.filter((edge) => edge.predicted === predicted),
      edgesPerWord,
    );
    return edges.map((edge) => ({
      ...edge,
      from: nodeByWord.get(edge.source),
      to: nodeByWord.get(edge.target),
      width: predicted ? 1.4 : 0.6 + (2.6 * edge.weight) / edges[0].weight,
    }));
  };
  const [observed, predicted] = [buildLinks(false, EDGES_PER_NODE), buildLinks(true, 1)];
  assignGroups(nodes, observed);

  const spacing = Math.min(Math.sqrt((width * height) / nodes.length), 110);
  const createLinkForce = (links) =>
    d3.forceLink(links.map(({ from, to }) => ({ source: from, target: to })));
  d3.forceSimulation(nodes)
    .force("observed", createLinkForce(observed).distance(spacing * 0.7))
    .force("predicted", createLinkForce(predicted).distance(spacing).strength(0.05))
    .force("repulsion", d3.forceManyBody().strength(-0.03 * spacing ** 2))
    .force("x", d3.forceX().strength((0.085 * height) / width))
    .force("y", d3.forceY().strength((0.085 * width) / height))
    .force("labels", createCollisionForce())
    .stop()
    .tick(TICK_COUNT);
  fitToBox(nodes, width, height);
  return { nodes, links: [...observed, ...predicted], height };
}
