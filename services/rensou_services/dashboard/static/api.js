// Client for the public API. Paths are relative, so that a proxy can add a path prefix.
import { getApiKey, signOut } from "./session.js";

/** Build a query string from `values`, omitting null, undefined and empty ones. */
export function buildQueryString(values = {}) {
  const entries = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

/** Send an authenticated request, and return the response regardless of its status. */
export async function sendRequest(method, path, { query, body, json } = {}) {
  const headers = { Authorization: `Bearer ${getApiKey()}` };
  if (json) headers["Content-Type"] = "application/json";
  const options = { method, headers, body: json ? JSON.stringify(json) : body };
  return fetch(path + buildQueryString(query), options).catch(() => {
    throw new Error("The server is not responding. Is it running?");
  });
}

/** Return a successful response, or throw the server's error. Status 401 also signs out. */
export async function callApi(method, path, options) {
  const key = getApiKey();
  const response = await sendRequest(method, path, options);
  if (response.ok) return response;
  if (response.status === 401 && key === getApiKey()) {
    signOut("The server does not accept that key or token.");
  }
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The server returned status ${response.status}.`);
}

export const getJson = async (path, query) => (await callApi("GET", path, { query })).json();

export const postJson = async (path, options) => (await callApi("POST", path, options)).json();

/** Send an event, and wait until it is visible to queries. */
export const sendEvent = (event) => postJson("v1/events", { query: { wait: true }, json: event });
