// Components shared by all views.
import { html } from "../html.js";

export const Heading = ({ title, description, children }) => html`
  <header class="heading">
    <div>
      <h1>${title}</h1>
      <p>${description}</p>
    </div>
    ${children}
  </header>
`;

export const Card = ({ title, aside, className = "", children }) => html`
  <section class="card ${className}" aria-label=${title}>
    <header>
      <h2>${title}</h2>
      ${aside}
    </header>
    ${children}
  </section>
`;

export const EmptyState = ({ title, children }) => html`
  <div class="empty">
    <strong>${title}</strong>
    <p>${children}</p>
  </div>
`;

export const ErrorMessage = ({ error, onRetry }) =>
  error &&
  html`<p class="error-message" role="alert">
    <span>${error.message}</span>
    ${onRetry && html`<button onClick=${onRetry}>Try again</button>`}
  </p>`;

/** Render the `state` from `useAsyncData`: its error, a placeholder, or `children(data)`. */
export const AsyncContent = ({ state, children }) => html`
  <${ErrorMessage} error=${state.error} onRetry=${state.reload} />
  ${
    state.data
      ? children(state.data)
      : !state.error && html`<div class="loading" role="status" aria-label="Loading" />`
  }
`;

export const Switch = ({ checked, onChange, children }) => html`
  <label class="switch">
    <input
      type="checkbox"
      role="switch"
      checked=${checked}
      onChange=${(event) => onChange(event.target.checked)}
    />
    ${children}
  </label>
`;

/** Render `value` as a fraction of `maxValue`, in a different colour if it is negative. */
export const Bar = ({ value, maxValue }) => html`
  <span class="bar ${value < 0 ? "negative" : ""}" aria-hidden="true">
    <span style=${{ width: `${maxValue ? (100 * Math.abs(value)) / maxValue : 0}%` }} />
  </span>
`;

export const getMaxMagnitude = (values) => Math.max(0, ...values.map(Math.abs));
