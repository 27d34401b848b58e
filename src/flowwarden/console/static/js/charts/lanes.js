// What is usual for a device or a pair, with what is new marked. Times come in nanoseconds.

import { html } from "../dom.js";
import { moment, number } from "../format.js";
import { legend } from "../parts.js";
import { colour, plot, timeAxis, valueAxis } from "./plot.js";

const MS = 1e6;

export function incidentPicture({ title, lanes, left_out: leftOut, traffic }, incident) {
  return html(
    "figure.stack.tight",
    html("h3", title),
    traffic.length > 0 ? trafficChart(title, traffic, incident) : laneChart(lanes, incident),
    leftOut > 0 && html("small", `Not shown: ${number(leftOut)} more.`),
  );
}

function laneChart(lanes, { severity, start, end }) {
  const seen = lanes.filter((lane) => lane.first);
  const from = Math.min(Date.parse(start), ...seen.map((lane) => lane.first / MS));
  const to = Math.max(Date.parse(end), from + 1000, ...seen.map((lane) => lane.last / MS));
  const share = (time) => (100 * (time / MS - from)) / (to - from);
  const bar = ({ first, last, is_new: isNew }) => {
    const title = `${moment(first / MS)} to ${moment(last / MS)}`;
    const element = html(`i.${isNew ? severity : "good"}`, { title });
    Object.assign(element.style, { left: `${share(first)}%`, width: `${share(last) - share(first)}%` });
    return element;
  };
  const row = (lane) => [
    html(lane.is_new ? `b.${severity}` : "span", lane.is_new && "New: ", lane.text),
    html("div.lane", lane.first ? bar(lane) : html("small", "learned, not seen here")),
  ];
  const axis = html("small.row.apart", html("span", moment(from)), html("span", moment(to).slice(to - from < 864e5 ? -8 : 0)));
  return html("div.lanes", lanes.map(row), html("span"), axis);
}

function trafficChart(title, traffic, { severity, start, end }) {
  const times = traffic.map(([time]) => time / MS);
  const step = times[1] - times[0];
  const isDuring = (time) => time <= Date.parse(end) && time + step > Date.parse(start);
  const rates = (during) => traffic.map(([, rate], i) => (isDuring(times[i]) === during ? rate : null));
  const bars = (fill) => ({ fill, paths: uPlot.paths.bars({ size: [0.86] }), width: 0, points: { show: false } });
  const options = {
    height: 150,
    scales: {
      x: { range: [times[0], times.at(-1) + step] },
      y: { range: (_, __, most) => [0, Math.max(most * 1.05, 1)] },
    },
    axes: [timeAxis(), valueAxis()],
    series: [{}, bars(colour("accent", 0.55)), bars(colour(severity))],
  };
  const readout = html("small.readout");
  const describe = (i) => `${moment(times[i])}: ${traffic[i][1] === null ? "not recorded" : number(traffic[i][1])}`;
  const data = [times.map((time) => time + step / 2), rates(false), rates(true)];
  return [
    plot(title, data, options, readout, describe),
    html("div.row.apart", legend([[severity, "During the incident"]]), readout),
  ];
}
