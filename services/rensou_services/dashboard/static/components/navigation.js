import { html } from "../html.js";
import { buildLink } from "../route.js";
import { signOut } from "../session.js";
import { Icon } from "./icons.js";

const THEME_STORAGE_KEY = "rensou-theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME_STORAGE_KEY) ?? "";

/** Toggle the theme. Choosing the system theme clears the override. */
function switchTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const nextTheme = (root.dataset.theme || systemTheme) === "dark" ? "light" : "dark";
  root.dataset.theme = nextTheme === systemTheme ? "" : nextTheme;
  localStorage.setItem(THEME_STORAGE_KEY, root.dataset.theme);
}

export const Brand = () => html`
  <span class="brand">
    <img src="assets/logo.svg" alt="" />Rensou<span lang="ja" aria-hidden="true">連想</span>
  </span>
`;

export const Navigation = ({ identity, views, currentView }) => html`
  <button class="skip-link" onClick=${() => document.querySelector("main").focus()}>
    Skip to content
  </button>
  <header class="top-bar">
    <${Brand} />
    <nav aria-label="Views">
      ${views.map(
        ({ name, title }) => html`
          <a
            href=${buildLink({ view: name })}
            aria-current=${name === currentView.name ? "page" : null}
          >
            <${Icon} name=${name} />${title}
          </a>
        `,
      )}
    </nav>
    <span class="current-user">${identity.user ?? identity.kind}</span>
    <button class="quiet" title="Switch theme" aria-label="Switch theme" onClick=${switchTheme}>
      <${Icon} name="theme" />
    </button>
    <button class="quiet" title="Sign out" aria-label="Sign out" onClick=${() => signOut()}>
      <${Icon} name="signOut" />
    </button>
  </header>
`;
