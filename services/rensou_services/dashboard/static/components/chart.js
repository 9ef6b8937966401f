import { useEffect, useRef } from "preact/hooks";
import { useWidth } from "../hooks.js";
import { html } from "../html.js";

const HEIGHT = 72;

/** Plot `columns` (timestamps, a filled series, an optional dashed one) in the CSS text colour. */
export function Chart({ columns, label }) {
  const [element, width] = useWidth();
  const plot = useRef();
  useEffect(() => {
    const getStrokeColour = () => getComputedStyle(element.current).color;
    const getFillColour = () => getStrokeColour().replace(")", ", 0.12)");
    const points = { show: false };
    const series = [
      {},
      {
        stroke: getStrokeColour,
        fill: getFillColour,
        fillTo: (chart) => chart.scales.y.min,
        width: 2,
        points,
      },
      { stroke: getStrokeColour, width: 1, dash: [3, 4], points },
    ];
    const options = {
      width,
      height: HEIGHT,
      padding: [4, 0, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      axes: [{ show: false }, { show: false }],
      scales: {
        x: { time: false, range: (_, from, to) => [Math.min(from, to - 0.5), to] },
        y: { range: (_, __, maxValue) => [-0.2 * (maxValue || 1), maxValue || 1] },
      },
      series: series.slice(0, columns.length),
    };
    plot.current = new uPlot(options, columns, element.current);
    return () => plot.current.destroy();
  }, [width]);
  useEffect(() => plot.current.setData(columns), [columns]);
  return html`<div class="chart" ref=${element} role="img" aria-label=${label} />`;
}
