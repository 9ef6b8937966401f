// Stores the API key until the tab closes. Each change dispatches a "session" event.
const STORAGE_KEY = "rensou-key";

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);

export function signIn(key) {
  sessionStorage.setItem(STORAGE_KEY, key);
  dispatchEvent(new Event("session"));
}

export function signOut(reason = "") {
  sessionStorage.removeItem(STORAGE_KEY);
  dispatchEvent(new CustomEvent("session", { detail: reason }));
}

/** Sign in from a link `#key=KEY`, and remove the key from the address bar. */
function signInFromFragment() {
  if (!location.hash.startsWith("#key=")) return;
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  history.replaceState(null, "", location.pathname);
  signIn(key);
}

signInFromFragment();
addEventListener("hashchange", signInFromFragment);
