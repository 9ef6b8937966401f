import { callApi, getJson, postJson } from "../api.js";
import { formatDateTime, formatPlural, formatUrl } from "../format.js";
import { createSubmitHandler, useAction, useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { AsyncContent, Card, EmptyState, ErrorMessage } from "./common.js";

export const useFeeds = () => useAsyncData(() => getJson("v1/feeds", { limit: 1000 }), [], 5000);

const Feed = ({ feed, removeFeed }) => html`
  <li>
    <div>
      <strong dir="auto">${feed.title || formatUrl(feed.url)}</strong>
      <p class="note">
        ${feed.title && `${formatUrl(feed.url)} · `}
        ${feed.checked ? `${formatPlural(feed.entries, "item")}, checked ${formatDateTime(feed.checked, "short")}` : "not checked yet"}
      </p>
      ${feed.error && html`<p class="note error">${feed.error}</p>`}
    </div>
    <button class="quiet" aria-label="Remove ${feed.url}" onClick=${() => removeFeed(feed)}>
      Remove
    </button>
  </li>
`;

export function Feeds({ feeds }) {
  const action = useAction((applyChange) => applyChange().then(feeds.reload));
  const addFeed = (values, form) =>
    action.run(() =>
      postJson("v1/feeds", { json: { url: values.get("url") } }).then(() => form.reset()),
    );
  const removeFeed = ({ id }) =>
    action.run(() => callApi("DELETE", `v1/feeds/${encodeURIComponent(id)}`));
  const form = html`
    <form class="inline" onSubmit=${createSubmitHandler(addFeed)}>
      <input
        name="url"
        type="url"
        required
        aria-label="Feed URL"
        placeholder="https://example.com/rss"
      />
      <button disabled=${action.isPending}>Subscribe</button>
    </form>
  `;
  return html`
    <${Card} title="Feeds" aside=${form}>
      <${ErrorMessage} error=${action.error} />
      <${AsyncContent} state=${feeds}>
        ${({ items, next }) => html`
          ${
            !items.length &&
            html`<${EmptyState} title="No feeds">
              Subscribe to an RSS or Atom feed, or import OPML, and its entries can be recommended.
            <//>`
          }
          <ul class="rows long">
            ${items.map((feed) => html`<${Feed} key=${feed.id} feed=${feed} removeFeed=${removeFeed} />`)}
          </ul>
          ${next && html`<p class="note">Only the first ${formatPlural(items.length, "feed")} are shown.</p>`}
        `}
      <//>
    <//>
  `;
}
