// The API reference, generated from the server's OpenAPI document.
import { getJson, sendRequest } from "../api.js";
import { AsyncContent, Card, ErrorMessage, Heading } from "../components/common.js";
import { Description, formatTypeName, SchemaTables } from "../components/schema.js";
import { createSubmitHandler, useAction, useAsyncData } from "../hooks.js";
import { html } from "../html.js";

const MAX_RESPONSE_CHARACTERS = 20_000;

// An export may be far larger than a page can show.
const canTryOperation = ({ method, path }) =>
  method === "get" && !path.includes("{") && path !== "/v1/export";

async function fetchResponsePreview(path, values) {
  const response = await sendRequest("GET", path.slice(1), { query: Object.fromEntries(values) });
  const text = response.headers.get("content-type")?.includes("json")
    ? JSON.stringify(await response.json(), null, 2)
    : await response.text();
  return `${response.status}\n${text.slice(0, MAX_RESPONSE_CHARACTERS)}${text.length > MAX_RESPONSE_CHARACTERS ? "…" : ""}`;
}

const Parameter = ({ name, required, description, schema, hasInput }) => html`
  <tr>
    <th scope="row">
      <code>${name}</code>${required && html` <span class="note">required</span>`}
    </th>
    <td>
      <span class="type">${formatTypeName(schema)}</span> <${Description} text=${description} />
    </td>
    ${hasInput && html`<td><input name=${name} aria-label=${name} placeholder=${schema.default} /></td>`}
  </tr>
`;

function Operation({ operation, schemas }) {
  const { method, path, summary, description, parameters = [], requestBody, responses } = operation;
  const preview = useAction((values) => fetchResponsePreview(path, values));
  const renderContent = (title, { content = {} }) =>
    Object.entries(content).map(
      ([type, { schema }]) => html`
        <h3>${title} <span class="note">${type}</span></h3>
        <${SchemaTables} schema=${schema} schemas=${schemas} />
      `,
    );
  return html`
    <li>
      <details>
        <summary>
          <span class="http-method ${method}">${method.toUpperCase()}</span><code>${path}</code>
          <span class="note"
            >${description?.replaceAll("`", "").match(/^[^]*?(?=[.:]\s|\.?$)/)[0] ?? summary}</span
          >
        </summary>
        <form class="stack" onSubmit=${createSubmitHandler(preview.run)}>
          <${Description} text=${description} />
          ${
            parameters.length > 0 &&
            html`<table class="fields">
              ${parameters.map((parameter) => html`<${Parameter} ...${parameter} hasInput=${canTryOperation(operation)} />`)}
            </table>`
          }
          ${canTryOperation(operation) && html`<div><button disabled=${preview.isPending}>Try it</button></div>`}
          <${ErrorMessage} error=${preview.error} />
          ${preview.result && html`<pre tabindex="0">${preview.result}</pre>`}
          ${requestBody && renderContent("Request body", requestBody)}
          ${Object.entries(responses).map(
            ([status, response]) =>
              status !== "default" && renderContent(`Response ${status}`, response),
          )}
        </form>
      </details>
    </li>
  `;
}

function OperationGroups({ paths, components: { schemas } }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
  );
  return [...Map.groupBy(operations, ({ tags }) => tags?.[0] ?? "Other")].map(
    ([title, group]) => html`
      <${Card} title=${title}>
        <ul class="rows reference">
          ${group.map((operation) => html`<${Operation} operation=${operation} schemas=${schemas} />`)}
        </ul>
      <//>
    `,
  );
}

export function Reference() {
  const specification = useAsyncData(() => getJson("openapi.json"), []);
  const description = html`Send <code>Authorization: Bearer KEY</code>. Errors are RFC 9457 problem
    documents.${" "} This page is generated from <code>/openapi.json</code>.`;
  return html`
    <${Heading} title="API reference" description=${description} />
    <${AsyncContent} state=${specification}>${(data) => html`<${OperationGroups} ...${data} />`}<//>
  `;
}
