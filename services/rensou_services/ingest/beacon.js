// Reports to Rensou that this page was viewed:
//   <script src="https://rensou.example/beacon.js" data-token="BEACON_TOKEN" defer></script>
// data-user saves one request. data-text="SELECTOR" also sends that element's text.
(() => {
  const { src, dataset } = document.currentScript;
  let user = dataset.user;
  let reportedUrl;
  let reportTimer;

  async function sendRequest(path, options) {
    const headers = { Authorization: `Bearer ${dataset.token}` };
    const response = await fetch(new URL(path, src), { headers, credentials: "omit", ...options });
    const result = await response.json();
    if (!response.ok) throw new Error(result.detail);
    return result;
  }

  async function reportView() {
    // A fragment that is not a route may contain a secret, and never identifies another page.
    const url = /^#[!/]/.test(location.hash) ? location.href : location.href.split("#")[0];
    if (url === reportedUrl || document.visibilityState !== "visible") return;
    reportedUrl = url;
    try {
      const element = dataset.text && document.querySelector(dataset.text);
      const text = element ? element.innerText.slice(0, 100000) : undefined;
      const view = { type: "view", url, title: document.title, text };
      user ??= (await sendRequest("v1/me")).user;
      // The truncation above can leave a lone surrogate, which is not valid Unicode.
      const body = JSON.stringify({ ...view, user }, (_, value) => value?.toWellFormed?.() ?? value);
      // Browsers reject a keepalive request whose body exceeds 64 KiB.
      await sendRequest("v1/events", { method: "POST", body, keepalive: body.length < 20000 });
    } catch (error) {
      console.warn(`Rensou: the view was not recorded: ${error.message}`);
    }
  }

  // A single-page application changes its title shortly after its URL.
  function scheduleReport() {
    clearTimeout(reportTimer);
    reportTimer = setTimeout(reportView, 500);
  }

  document.addEventListener("visibilitychange", reportView);
  window.addEventListener("popstate", scheduleReport);
  window.navigation?.addEventListener("currententrychange", scheduleReport);
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", reportView);
  else reportView();
})();
