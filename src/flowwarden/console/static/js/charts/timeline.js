// Traffic over time, and under it the incidents that began.

import { svg } from "../dom.js";
import { counted, moment, number } from "../format.js";
import { SEVERITIES } from "../parts.js";
import { chart, hover, LEFT, points, roundTicks, scale, timeAxis, valueAxis } from "./frame.js";

const TRAFFIC_HEIGHT = 128;
const BAR_HEIGHT = 34;

export function timelineChart({ buckets, seconds, unit }) {
  const step = seconds * 1000;
  const start = Date.parse(buckets[0].time);
  const end = start + buckets.length * step;
  const hasBars = !unit || buckets.some(incidentCount);
  const base = (unit ? TRAFFIC_HEIGHT : 0) + (hasBars ? BAR_HEIGHT + 14 : 0);
  return chart("Traffic and incidents over time", base + 20, (width) => {
    const x = scale(start, end, LEFT, width);
    const edge = (index) => x(start + index * step);
    return [
      unit && traffic(buckets, edge, width),
      svg("line.grid", { x1: LEFT, x2: width, y1: base, y2: base }),
      bars(buckets, edge, base),
      timeAxis(start, end, x, base + 17),
      buckets.map((bucket, index) =>
        hover(edge(index), edge(index + 1), base, describe(bucket, unit)),
      ),
    ];
  });
}

const incidentCount = (bucket) => bucket.high + bucket.medium + bucket.low;

function describe(bucket, unit) {
  const count = incidentCount(bucket);
  const parts = [
    unit && `${number(bucket.rate)} ${unit} a minute`,
    count && counted(count, "incident"),
  ];
  return [moment(bucket.time), ...parts].filter(Boolean).join(", ");
}

function traffic(buckets, edge, width) {
  const ticks = roundTicks(0, Math.max(...buckets.map((bucket) => bucket.rate)));
  const y = scale(0, ticks.at(-1), TRAFFIC_HEIGHT, 6);
  const line = buckets.flatMap(({ rate }, index) => [
    [edge(index + 0.2), y(rate)],
    [edge(index + 0.8), y(rate)],
  ]);
  const area = [[line[0][0], y(0)], ...line, [line.at(-1)[0], y(0)]];
  return [
    valueAxis(ticks, y, width),
    svg("polygon.area.good", { points: points(area) }),
    svg("polyline.line.good", { points: points(line) }),
  ];
}

function bars(buckets, edge, base) {
  const each = BAR_HEIGHT / Math.max(...buckets.map(incidentCount), 2);
  const width = Math.min(Math.max(edge(1) - edge(0) - 2, 2), 14);
  return buckets.map((bucket, index) => {
    let top = base;
    return SEVERITIES.filter((severity) => bucket[severity]).map((severity) => {
      const height = Math.max(bucket[severity] * each, 2);
      top -= height;
      return svg(`rect.mark.${severity}`, {
        x: edge(index + 0.5) - width / 2,
        y: top,
        width,
        height,
        rx: 1.5,
      });
    });
  });
}
