// The route is stored in the URL fragment, `#/view?user=&tag=`, which is never sent to a server.
import { buildQueryString } from "./api.js";

export function getCurrentRoute() {
  const [, path, query] = location.hash.match(/^#\/([^?]*)(.*)$/) ?? [];
  const view = path || (location.pathname.endsWith("/docs") ? "api" : "");
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

/** Build a link to the current route with `changes` applied. */
export function buildLink(changes) {
  const { view, ...values } = { ...getCurrentRoute(), ...changes };
  return `#/${view}${buildQueryString(values)}`;
}

export function navigateTo(changes) {
  location.hash = buildLink(changes);
}
