import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { getJson } from "./api.js";
import { AsyncContent } from "./components/common.js";
import { Navigation } from "./components/navigation.js";
import { useAsyncData, useWindowEvent } from "./hooks.js";
import { html } from "./html.js";
import { getCurrentRoute } from "./route.js";
import { getApiKey, signOut } from "./session.js";
import { Clusters } from "./views/clusters.js";
import { Data } from "./views/data.js";
import { WordGraph } from "./views/graph.js";
import { Overview } from "./views/overview.js";
import { Recommendations } from "./views/recommendations.js";
import { Reference } from "./views/reference.js";
import { SignIn } from "./views/sign-in.js";

const READER_KINDS = ["operator", "user", "read"];

// `kinds` only hides views that a token cannot use. The server enforces authorization.
const VIEWS = [
  { name: "overview", title: "Overview", View: Overview, kinds: ["operator", "metrics"] },
  { name: "pages", title: "Pages", View: Recommendations, kinds: READER_KINDS },
  { name: "clusters", title: "Clusters", View: Clusters, kinds: READER_KINDS },
  { name: "graph", title: "Words", View: WordGraph, kinds: READER_KINDS },
  { name: "data", title: "Data", View: Data, kinds: ["operator", "user"] },
  { name: "api", title: "API", View: Reference, kinds: [...READER_KINDS, "metrics"] },
];

function Dashboard({ identity }) {
  const [route, setRoute] = useState(getCurrentRoute);
  useWindowEvent("hashchange", () => setRoute(getCurrentRoute()));
  const views = VIEWS.filter(({ kinds }) => kinds.includes(identity.kind));
  const currentView = views.find(({ name }) => name === route.view) ?? views[0];
  useEffect(() => {
    document.title = `${currentView.title} · Rensou`;
    scrollTo(0, 0);
  }, [currentView]);
  return html`
    <${Navigation} identity=${identity} views=${views} currentView=${currentView} />
    <main tabindex="-1">
      <${currentView.View} identity=${identity} route=${route} title=${currentView.title} />
    </main>
  `;
}

async function fetchIdentity(key) {
  if (!/^[ -~]+$/.test(key)) return signOut("A key may contain only printable ASCII characters.");
  const identity = await getJson("v1/me");
  if (identity.kind !== "beacon") return identity;
  signOut("A beacon token can only send views. Use a user token, or the operator's key.");
}

function SignedIn({ apiKey }) {
  const identity = useAsyncData(() => fetchIdentity(apiKey), [apiKey]);
  return html`<${AsyncContent} state=${identity}
    >${(data) => html`<${Dashboard} identity=${data} />`}<//
  >`;
}

function App() {
  const [{ key, reason }, setSession] = useState({ key: getApiKey() });
  useWindowEvent("session", (event) => setSession({ key: getApiKey(), reason: event.detail }));
  return key ? html`<${SignedIn} apiKey=${key} />` : html`<${SignIn} reason=${reason} />`;
}

render(html`<${App} />`, document.getElementById("app"));
