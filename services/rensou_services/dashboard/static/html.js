// Templates build elements, never markup, so interpolated values are never parsed as HTML.
// As in JSX, a line break next to a tag or a value produces no space: write ${" "} for one.
import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);
