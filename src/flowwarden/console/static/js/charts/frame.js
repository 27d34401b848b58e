// What every chart needs: its width, scales and axes.

import { fill, html, svg } from "../dom.js";
import { clock, compact, day } from "../format.js";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const TIME_STEPS = [1 / 60, 1 / 12, 1 / 4, 1 / 2, 1, 2, 5, 15, 30, 60, 180, 360, 720].map(
  (minutes) => minutes * MINUTE,
);
export const LEFT = 42;

/** A chart that is drawn for the room it has, so that its text keeps its size. */
export function chart(label, height, draw) {
  const picture = svg("svg", { role: "group", "aria-label": label, width: "100%", height });
  const element = html("div.chart", picture);
  const redraw = ([{ contentRect }]) => contentRect.width && fill(picture, draw(contentRect.width));
  new ResizeObserver(redraw).observe(element);
  return element;
}

export function scale(from, to, start, end) {
  return (value) => start + ((value - from) / (to - from || 1)) * (end - start);
}

/** About three round values that span `low` to `high`. */
export function roundTicks(low, high) {
  const rough = (high - low || 3) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, index) =>
    Number(((first + index) * step).toPrecision(12)),
  );
}

export function valueAxis(ticks, y, width) {
  const distinct = new Set(ticks.map(compact)).size === ticks.length;
  return ticks.map((tick) => [
    svg("line.grid", { x1: LEFT, x2: width, y1: y(tick), y2: y(tick) }),
    svg(
      "text",
      { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" },
      distinct ? compact(tick) : tick,
    ),
  ]);
}

export function timeAxis(start, end, x, y) {
  const rough = (end - start) / Math.max((x(end) - x(start)) / 80, 1);
  const step = TIME_STEPS.find((length) => length >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const labels = [];
  for (let tick = Math.ceil(start / step) * step; tick <= end; tick += step) {
    const text = tick % DAY ? clock(tick).slice(0, step < MINUTE ? 8 : 5) : day(tick);
    if (x(tick) < x(end) - 16)
      labels.push(svg("text", { x: x(tick), y, "text-anchor": "middle" }, text));
  }
  return labels;
}

export const points = (pairs) => pairs.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

/** A column that shows `text` under the pointer. */
export function hover(from, to, height, text) {
  return svg(
    "rect.hover",
    { x: from, width: Math.max(to - from, 0), y: 0, height },
    svg("title", text),
  );
}
