const createFormatter = (options) => new Intl.NumberFormat("en", options).format;

export const formatCount = createFormatter({ maximumFractionDigits: 0 });
export const formatCompact = createFormatter({ maximumSignificantDigits: 3, notation: "compact" });

export const formatSigned = (value, digits = 2) =>
  `${value < 0 ? "−" : value > 0 ? "+" : ""}${Math.abs(value).toFixed(digits)}`;

export const formatPlural = (number, noun) =>
  `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Format `seconds` as `[value, unit]`. */
export const formatDuration = (seconds) =>
  seconds < 1 ? [formatCompact(seconds * 1000), "ms"] : [formatCompact(seconds), "s"];

/** Format `time` (RFC 3339 or Unix seconds) in the browser's time zone. */
export function formatDateTime(time, timeStyle) {
  const date = new Date(typeof time === "number" ? time * 1000 : time);
  return date.toLocaleString("en", { dateStyle: "medium", timeStyle });
}

/** Shorten and decode `url` for display. The host stays in punycode, to expose homographs. */
export function formatUrl(url) {
  const shortUrl = url.replace(/^https?:\/\/(www\.)?/, "").replace(/\/$/, "");
  try {
    return decodeURI(shortUrl);
  } catch {
    return shortUrl;
  }
}

export const sanitizeLinkUrl = (url) => (/^https?:\/\//i.test(url) ? url : undefined);
