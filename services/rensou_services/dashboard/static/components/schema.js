// Renders JSON Schemas as tables of fields.
import { html } from "../html.js";

const getReferenceName = (schema) => schema.$ref?.split("/").at(-1);
const getVariants = (schema) => schema.anyOf ?? schema.oneOf ?? [];

export function formatTypeName(schema) {
  if (schema.$ref) return getReferenceName(schema).replace(/^(\w+?)_(\w+)_$/, "$1<$2>");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (getVariants(schema).length) return getVariants(schema).map(formatTypeName).join(" | ");
  if (schema.items) return `[${formatTypeName(schema.items)}]`;
  if (schema.additionalProperties) return `{name: ${formatTypeName(schema.additionalProperties)}}`;
  return schema.format ?? schema.type ?? "any";
}

/** Return the set of component names that `schema` references, transitively. */
function collectComponentNames(schema, schemas, names = new Set()) {
  const name = getReferenceName(schema);
  if (names.has(name)) return names;
  if (name) return collectComponentNames(schemas[name], schemas, names.add(name));
  const { properties = {}, items, additionalProperties } = schema;
  for (const subschema of [
    ...getVariants(schema),
    ...Object.values(properties),
    items,
    additionalProperties,
  ]) {
    if (subschema) collectComponentNames(subschema, schemas, names);
  }
  return names;
}

/** Render a docstring as paragraphs, with the text between backticks as code. */
export const Description = ({ text = "" }) =>
  text
    .split("\n\n")
    .filter(Boolean)
    .map(
      (paragraph) =>
        html`<p>
          ${paragraph.split("`").map((segment, index) => (index % 2 ? html`<code>${segment}</code>` : segment))}
        </p>`,
    );

const Component = ({ name, properties = {}, required = [], description }) => html`
  <div class="component">
    <strong>${formatTypeName({ $ref: name })}</strong>
    <${Description} text=${description} />
    <table class="fields">
      ${Object.entries(properties).map(
        ([field, schema]) => html`
          <tr>
            <th scope="row"><code>${field}${required.includes(field) ? "" : "?"}</code></th>
            <td class="type">${formatTypeName(schema)}</td>
          </tr>
        `,
      )}
    </table>
  </div>
`;

export const SchemaTables = ({ schema, schemas }) => html`
  ${!schema.$ref && html`<p class="type">${formatTypeName(schema)}</p>`}
  <div class="components">
    ${[...collectComponentNames(schema, schemas)].map((name) => html`<${Component} name=${name} ...${schemas[name]} />`)}
  </div>
`;
