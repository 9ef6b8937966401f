import { useRef, useState } from "preact/hooks";
import { getJson, sendEvent } from "../api.js";
import {
  AsyncContent,
  Card,
  EmptyState,
  ErrorMessage,
  getMaxMagnitude,
  Switch,
} from "../components/common.js";
import { Comparison } from "../components/comparison.js";
import { PageLink, RecommendationItem } from "../components/recommendation-item.js";
import { TagChips, UserScope } from "../components/user-scope.js";
import { formatDateTime, formatUrl } from "../format.js";
import { useAsyncData } from "../hooks.js";
import { html } from "../html.js";
import { navigateTo } from "../route.js";

const PAGE_SIZE = 10;
const MAX_ITEMS = 100;
const ACTION_LABELS = { bookmark: "Saved", view: "Opened", dismiss: "Dismissed" };

const RecentBookmarks = ({ bookmarks }) => html`
  <${Card} title="Recently saved">
    <${AsyncContent} state=${bookmarks}>
      ${({ items }) => html`
        ${
          !items.length &&
          html`<${EmptyState} title="No bookmarks">Save a page to improve the recommendations.<//>`
        }
        <ul class="rows saved">
          ${items.map(
            (page) => html`
              <li key=${page.url}>
                <${PageLink} page=${page} />
                <p class="note">
                  ${page.tags.slice(0, 4).map((tag) => html`<bdi class="tag">${tag}</bdi>`)}
                  ${page.private && html`<span class="badge warning">Private</span>`}
                  ${formatDateTime(page.time)}
                </p>
              </li>
            `,
          )}
        </ul>
      `}
    <//>
  <//>
`;

function Ranking({ identity, user, tag, reloadTags }) {
  const limit = useRef(PAGE_SIZE);
  const list = useRef();
  // `order` is the ranking at the time of the last action, used to mark pages that moved.
  const [lastAction, setLastAction] = useState({});
  const ranking = useAsyncData(
    () => getJson("v1/recommendations", { user, tag, limit: limit.current }),
    [],
  );
  const bookmarks = useAsyncData(() => getJson("v1/bookmarks", { user, tag, limit: 8 }), []);

  async function handleAction(type, page, fields) {
    const order = ranking.data.items.map(({ url }) => url);
    try {
      await sendEvent({ type, user, url: page.url, ...fields });
    } catch (error) {
      return setLastAction({ error });
    }
    setLastAction({
      order,
      staleData: ranking.data,
      message: `${ACTION_LABELS[type]} ${page.title ?? formatUrl(page.url)}`,
    });
    // The row is about to be removed, which would lose the keyboard focus.
    list.current?.focus({ preventScroll: true });
    ranking.reload();
    if (type === "bookmark") {
      bookmarks.reload();
      reloadTags();
    }
  }

  function showMore() {
    limit.current += PAGE_SIZE;
    setLastAction({});
    ranking.reload();
  }

  const previousOrder = lastAction.staleData === ranking.data ? undefined : lastAction.order;
  const renderRanking = ({ items, next, hint }) => html`
    ${!items.length && html`<${EmptyState} title="Nothing to recommend yet">${hint}<//>`}
    <ol class="ranking" ref=${list} tabindex="-1">
      ${items.map(
        (page, index) => html`
          <${RecommendationItem}
            key=${page.url}
            ...${{ page, index, user, tag }}
            previousIndex=${previousOrder?.indexOf(page.url)}
            maxValue=${getMaxMagnitude(items.map(({ score }) => score))}
            onAction=${identity.kind === "read" ? null : handleAction}
          />
        `,
      )}
    </ol>
    ${next && items.length < MAX_ITEMS && html`<footer><button onClick=${showMore}>Show more</button></footer>`}
  `;
  return html`
    <div class="split">
      <${Card}
        title=${tag ? `More for ${tag}` : "Home"}
        aside=${html`<span class="note action-status" role="status">${lastAction.message}</span>`}
      >
        <${ErrorMessage} error=${lastAction.error} />
        <${AsyncContent} state=${ranking}>${renderRanking}<//>
      <//>
      <${RecentBookmarks} bookmarks=${bookmarks} />
    </div>
  `;
}

function RecommendationLists({ identity, route: { tag, compare }, user, tags, reloadTags }) {
  const List = compare ? Comparison : Ranking;
  return html`
    <div class="toolbar">
      <${TagChips} tags=${tags} selected=${tag} untaggedLabel="Home" />
      <${Switch}
        checked=${!!compare}
        onChange=${(checked) => navigateTo({ compare: checked ? 1 : null })}
        >Compare methods<//
      >
    </div>
    <${List} key=${tag ?? ""} ...${{ identity, user, tag, reloadTags }} />
  `;
}

export function Recommendations(props) {
  const attribution = props.identity.kind === "operator" ? "is recorded as this user, and " : "";
  const actionNote =
    props.identity.kind === "read"
      ? ""
      : ` Opening, saving or dismissing ${attribution}changes the list.`;
  return html`<${UserScope}
    ...${props}
    View=${RecommendationLists}
    description="Recommended pages, with explanations.${actionNote}"
  />`;
}
