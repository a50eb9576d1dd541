// Throughput, latency, waiting turns and refusals. Each chart also says its figures in words.

import { byId, h, setAttribute, setText } from "../common/dom.js";
import { latency, number, time } from "../common/format.js";

const HEIGHT = 132;
const HALF_LABEL_PX = 22;
const FEWEST_STEPS = 15;
const POWERS = [0.001, 0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5, 1e6];
const WHOLE_STEPS = POWERS.filter((power) => power >= 1).flatMap((power) => [power, 2 * power, 5 * power]);
const compact = new Intl.NumberFormat(undefined, { notation: "compact" }).format;

const known = (values) => values.filter((value) => value !== null);
const total = (values) => known(values).reduce((sum, value) => sum + value, 0);
const peak = (values) => Math.max(0, ...known(values));
const latest = (values) => known(values).at(-1) ?? null;

// `over` gives the figure that stands for the whole span. Bars stack, the first series lowest.
const CHARTS = [
  {
    title: "Turns",
    empty: "No turn has ended",
    over: total,
    series: [
      { label: "done", colour: "accent", of: (point) => point.done },
      { label: "failed", colour: "bad", of: (point) => (point.failed === null ? null : point.failed + point.expired) },
    ],
  },
  {
    title: "First text",
    empty: "No reply has started",
    isLatency: true,
    caption: "latest",
    over: latest,
    series: [
      { label: "median", colour: "accent", of: (point) => point.first_text_p50_seconds },
      { label: "p95", colour: "edge", of: (point) => point.first_text_p95_seconds },
    ],
  },
  {
    title: "Waiting",
    empty: "No turn was seen waiting",
    over: peak,
    series: [{ label: "at most", colour: "amber", of: (point) => point.waiting }],
  },
  {
    title: "Refusals",
    empty: "Nothing was refused",
    over: total,
    series: [{ label: "refused", colour: "quiet", of: (point) => point.refusals }],
  },
];

const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

class Chart {
  #columns = [];
  #plot = null;

  constructor(spec) {
    this.spec = spec;
    this.figures = spec.series.map(() => h("b"));
    this.moment = h("span.hint");
    this.blank = h("p.hint.blank");
    this.frame = h("div.plot", { "aria-hidden": "true" });
    const keys = spec.series.map(({ label, colour }, index) =>
      h("span.key", { "data-colour": colour }, this.figures[index], " ", label),
    );
    const caption = h("figcaption", {}, h("h3", {}, spec.title), this.moment, h("p", {}, ...keys));
    byId("charts").append(h("figure", {}, caption, this.frame, this.blank));
    new ResizeObserver(() => this.#plot?.setSize(this.#size)).observe(this.frame);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#plot?.redraw(false, true));
  }

  get #size() {
    return { width: this.frame.clientWidth, height: HEIGHT };
  }

  show(points, step) {
    const { series, isLatency, empty } = this.spec;
    this.step = step;
    this.#columns = series.map((each) => points.map(each.of));
    const stacked = (column, index) =>
      column.map((value, at) => (value ? total(this.#columns.slice(0, index + 1).map((each) => each[at])) : null));
    const drawn = isLatency
      ? this.#columns.map((column) => column.map((value) => value || null))
      : this.#columns.map(stacked);
    // Taller bars are drawn first, and the lower ones over them.
    const data = [points.map((point) => new Date(point.at) / 1000), ...drawn.toReversed()];
    const isBlank = drawn.every((column) => !known(column).length);
    setText(this.blank, isBlank ? empty : "");
    setAttribute(this.frame, "data-blank", isBlank);
    if (this.#plot) this.#plot.setData(data);
    else this.#plot = new uPlot(this.#options(), data, this.frame);
    this.#tell();
  }

  // The figures are those of the step under the cursor, or else of the whole span.
  #tell() {
    const { over, isLatency, caption } = this.spec;
    const at = this.#plot?.cursor.idx ?? null;
    setText(this.moment, at === null ? caption : time(this.#plot.data[0][at] * 1000));
    this.#columns.forEach((column, index) => {
      const value = at === null ? over(column) : column[at];
      setText(this.figures[index], value === null ? "–" : (isLatency ? latency : number)(value));
    });
  }

  #options() {
    const { series, isLatency } = this.spec;
    const axis = {
      stroke: colour("muted"),
      font: `11px ${getComputedStyle(this.frame).fontFamily}`,
      ticks: { show: false },
    };
    const bars = (name) => ({
      fill: colour(name),
      width: 0,
      paths: uPlot.paths.bars({ size: [0.7] }),
      points: { show: false },
    });
    const line = (name) => ({ stroke: colour(name), width: 1.5, points: { show: true, size: 3, fill: colour(name) } });
    const fits = (tick, { min, max }) => ((max - tick) / (max - min)) * this.frame.clientWidth > HALF_LABEL_PX;
    const counts = { range: (_, min, max) => [0, Math.max(Math.ceil(max * 1.1), 2)] };
    // Logarithmic, so that one long wait does not flatten the rest.
    const seconds = { distr: 3, range: (_, min, max) => uPlot.rangeLog(min || 0.1, max || 1, 10, true) };
    const powers = (_, axis, min, max) => POWERS.filter((power) => power >= min * 0.99 && power <= max * 1.01);
    return {
      ...this.#size,
      padding: [8, 12, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      hooks: { setCursor: [() => this.#tell()] },
      scales: {
        x: { range: (_, min, max) => [min - this.step, max + this.step] },
        y: isLatency ? seconds : counts,
      },
      axes: [
        {
          ...axis,
          size: 22,
          space: 64,
          grid: { show: false },
          values: ({ scales }, ticks) => ticks.map((tick) => (fits(tick, scales.x) ? time(tick * 1000) : null)),
        },
        {
          ...axis,
          size: isLatency ? 50 : 32,
          space: 28,
          grid: { stroke: colour("line"), width: 1 },
          ...(isLatency ? { splits: powers, filter: (_, ticks) => ticks } : { incrs: WHOLE_STEPS }),
          values: (_, ticks) => ticks.map((tick) => (isLatency ? latency : compact)(tick)),
        },
      ],
      series: [{}, ...series.map((each) => (isLatency ? line : bars)(each.colour)).toReversed()],
    };
  }
}

const charts = CHARTS.map((spec) => new Chart(spec));

export function showCharts({ points, step_seconds: step }) {
  // What lies before the first sample is left out, or a new household's charts would be slivers.
  const first = points.findIndex((point) => point.waiting !== null);
  const drawn = points.slice(Math.min(first, points.length - FEWEST_STEPS));
  for (const chart of charts) chart.show(drawn, step);
}
