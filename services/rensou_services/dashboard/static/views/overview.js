import { getJson } from "../api.js";
import { Blend } from "../components/blend.js";
import { Chart } from "../components/chart.js";
import { AsyncContent, Card, ErrorMessage, Heading } from "../components/common.js";
import { NoData } from "../components/user-scope.js";
import { formatCompact, formatCount, formatDuration } from "../format.js";
import { useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { buildLink } from "../route.js";

const CHART_WINDOW_SECONDS = 180;

const SERVICE_DESCRIPTIONS = {
  ingest: "Validates events and appends them to the log",
  "cluster-stats": "Maintains bookmarks and bitmaps",
  usermodel: "Builds word graphs from text",
  recommender: "Serves queries",
  collector: "Polls feeds",
};
const TOTAL_LABELS = {
  users: "Users",
  pages: "Pages",
  pages_with_text: "With text",
  bookmarks: "Bookmarks",
  clusters: "Clusters",
  views: "Views",
};

// Module state, so that the charts keep their history while another view is open.
let samples = [];

/** Combine the metrics of `processes`: the sum of each rate, and the maximum of any other. */
function aggregateSample(processes) {
  const figures = processes.flatMap((process) => Object.entries(process.figures));
  const getValues = (prefix) =>
    figures.filter(([name]) => name.startsWith(prefix)).map(([, value]) => value);
  const computeSum = (name) =>
    getValues(name).length ? getValues(name).reduce((a, b) => a + b) : null;
  const computeMax = (name) => (getValues(name).length ? Math.max(...getValues(name)) : null);
  return {
    time: Date.now() / 1000,
    events: computeSum("events_per_second"),
    queries: computeSum("queries_per_second"),
    lag: computeMax("lag_"),
    deadLetterCount: computeMax("dead_letters"),
    freshnessP50: computeMax("freshness_seconds_p50"),
    freshnessP99: computeMax("freshness_seconds_p99"),
    latencyP50: computeMax("query_seconds_p50"),
    latencyP99: computeMax("query_seconds_p99"),
  };
}

async function fetchOverview() {
  const [status, totals] = await Promise.all([getJson("v1/status"), getJson("v1/stats")]);
  const latest = aggregateSample(status.processes);
  samples = [...samples.filter(({ time }) => time > latest.time - CHART_WINDOW_SECONDS), latest];
  return { ...status, totals, latest };
}

function Tile({ title, series, formatValue, note }) {
  const value = samples.at(-1)[series[0]];
  const [formattedValue, unit] = value === null ? ["–"] : formatValue(value);
  const columns = ["time", ...series].map((name) => samples.map((sample) => sample[name]));
  return html`
    <${Card} title=${title} className="tile">
      <p class="metric">${formattedValue}<small>${unit}</small></p>
      <p class="note">${note}</p>
      <${Chart} columns=${columns} label="${title}, over the last minutes" />
    <//>
  `;
}

function Tiles({ latest }) {
  const getPeak = (name) => Math.max(0, ...samples.map((sample) => sample[name]));
  const describeP99 = (seconds, noun) =>
    seconds === null
      ? `No ${noun} in the last minute`
      : `Median; p99 ${formatDuration(seconds).join(" ")}`;
  return html`
    <div class="tiles">
      <${Tile}
        title="Events"
        series=${["events"]}
        formatValue=${(value) => [formatCompact(value), "per second"]}
        note="Peak ${formatCompact(getPeak("events"))}"
      />
      <${Tile}
        title="Lag"
        series=${["lag"]}
        formatValue=${(value) => [formatCompact(value), "log records"]}
        note="Peak ${formatCompact(getPeak("lag"))}"
      />
      <${Tile}
        title="Event to visible"
        series=${["freshnessP50", "freshnessP99"]}
        formatValue=${formatDuration}
        note=${describeP99(latest.freshnessP99, "events")}
      />
      <${Tile}
        title="Query latency"
        series=${["latencyP50", "latencyP99"]}
        formatValue=${formatDuration}
        note="${describeP99(latest.latencyP99, "queries")}${latest.queries ? `; ${formatCompact(latest.queries)}/s` : ""}"
      />
    </div>
  `;
}

const Totals = ({ totals, deadLetterCount, isOperator }) => html`
  <dl class="card totals" aria-label="Totals">
    ${Object.entries(TOTAL_LABELS).map(
      ([name, label]) =>
        html`<div>
          <dt>${label}</dt>
          <dd>${formatCount(totals[name])}</dd>
        </div>`,
    )}
    <div class=${deadLetterCount ? "error" : ""}>
      <dt>
        ${
          deadLetterCount && isOperator
            ? html`<a href=${buildLink({ view: "data" })}>Dead letters</a>`
            : "Dead letters"
        }
      </dt>
      <dd>${deadLetterCount === null ? "–" : formatCount(deadLetterCount)}</dd>
    </div>
  </dl>
`;

function Service({ name, processes, isStatusKnown }) {
  const serviceProcesses = processes.filter(({ service }) => service === name);
  const problem = serviceProcesses.find((process) => process.problem)?.problem;
  const runningBadge = serviceProcesses.length
    ? ["success", serviceProcesses.length > 1 ? `${serviceProcesses.length} running` : "Running"]
    : null;
  const [state, label] = problem
    ? ["warning", "Waiting"]
    : (runningBadge ?? ["error", isStatusKnown ? "Down" : "Unknown"]);
  return html`
    <li>
      <div>
        <strong>${name}</strong>
        <p class="note">${problem ?? SERVICE_DESCRIPTIONS[name]}</p>
      </div>
      <span class="badge ${state}">${label}</span>
    </li>
  `;
}

export function Overview({ identity, title }) {
  const overview = useAsyncData(fetchOverview, [], 1000);
  const isOperator = identity.kind === "operator";
  return html`
    <${Heading} title=${title} description="The status of the deployment, updated every second.">
      ${
        overview.data &&
        html`<span class="badge ${overview.error ? "error" : "success"}"
          >${overview.error ? "Stale" : "Live"}</span
        >`
      }
    <//>
    <${AsyncContent} state=${overview}>
      ${({ processes, problem, totals, latest }) => html`
        <${ErrorMessage} error=${problem && { message: problem }} />
        ${!totals.pages && isOperator && html`<div class="card"><${NoData} /></div>`}
        <${Tiles} latest=${latest} />
        <${Totals}
          totals=${totals}
          deadLetterCount=${latest.deadLetterCount}
          isOperator=${isOperator}
        />
        <div class="split">
          <${Blend} isOperator=${isOperator} />
          <${Card} title="Services">
            <ul class="rows">
              ${Object.keys(SERVICE_DESCRIPTIONS).map(
                (name) =>
                  html`<${Service}
                    name=${name}
                    processes=${processes}
                    isStatusKnown=${!problem}
                  />`,
              )}
            </ul>
          <//>
        </div>
      `}
    <//>
  `;
}
