// The part of the address after "#" says which page is shown, and with which filters.

import { query } from "./api.js";

export function route() {
  const [path, search = ""] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, item] = path.split("/");
  const filters = Object.fromEntries(new URLSearchParams(search));
  return { path, page, item: item && decodeURIComponent(item), filters };
}

/** Ask the page to load its data again. */
export const reload = () => dispatchEvent(new Event("reload"));

/** Change some filters and go back to the first results, unless an offset is among them. */
export function setFilters(changes) {
  const { path, filters } = route();
  history.replaceState(null, "", `#/${path}${query({ ...filters, offset: 0, ...changes })}`);
  reload();
}
