// Draws each canvas[data-chart] with Chart.js, which is fetched only once a page has one.

const SERIES_COLOURS = 8;
const LABEL_CHARS = 22;
const charts = new Map();
let library;

function load(src) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

// A canvas cannot read light-dark(), but an element's computed colour has it resolved.
function colour(canvas, token) {
  canvas.style.color = `var(--${token})`;
  return getComputedStyle(canvas).color;
}

function configure(canvas) {
  const { type, labels, series } = JSON.parse(canvas.dataset.chart);
  const [text, line, surface] = ["muted", "line", "surface"].map((token) => colour(canvas, token));
  const nth = (at) => colour(canvas, `series-${(at % SERIES_COLOURS) + 1}`);
  const stacked = "stacked" in canvas.dataset;
  const isPie = type === "pie";
  const numbers = series.flatMap(({ values }) => values).filter((value) => value !== null);
  const format = (options) => new Intl.NumberFormat(document.documentElement.lang, options).format;
  const short = format({ notation: "compact", maximumSignificantDigits: 4 });
  const exact = format({ maximumFractionDigits: 20 });
  const shorten = (label) => (label.length > LABEL_CHARS ? `${label.slice(0, LABEL_CHARS)}…` : label);

  const datasets = series.map(({ name, values, tone }, at) => {
    const own = tone ? colour(canvas, tone) : nth(at);
    return {
      label: name,
      data: values,
      backgroundColor: isPie ? labels.map((_, slice) => nth(slice)) : own,
      borderColor: isPie ? surface : own,
      borderWidth: type === "bar" ? 0 : 2,
      borderRadius: isPie ? 0 : 2,
      maxBarThickness: 48,
      pointRadius: labels.length > 60 ? 0 : 3,
    };
  });
  const scales = {
    x: {
      stacked,
      grid: { display: false },
      border: { color: line },
      ticks: {
        color: text,
        // Dates can be skipped, but a bar without its name says nothing.
        ...(labels.length > 20 ? { maxRotation: 0, autoSkipPadding: 24 } : { autoSkip: false }),
        callback: (at) => shorten(labels[at]),
      },
    },
    y: {
      stacked,
      grid: { color: line, drawTicks: false },
      border: { display: false },
      ticks: {
        color: text,
        padding: 8,
        maxTicksLimit: 6,
        precision: numbers.every(Number.isInteger) ? 0 : undefined,
        callback: (value) => short(value),
      },
    },
  };
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: isPie ? {} : { mode: "index", intersect: false },
    scales: isPie ? {} : scales,
    plugins: {
      legend: { position: "bottom", labels: { color: text, boxWidth: 10, boxHeight: 10 } },
      tooltip: { callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${raw === null ? "–" : exact(raw)}` } },
    },
  };
  return { type, data: { labels, datasets }, options };
}

async function drawAll({ again = false } = {}) {
  const canvases = document.querySelectorAll("canvas[data-chart]");
  if (canvases.length) await (library ??= load(canvases[0].dataset.library));
  for (const [canvas, chart] of charts) {
    if (canvas.isConnected && !again) continue;
    chart.destroy();
    charts.delete(canvas);
  }
  for (const canvas of canvases) {
    if (charts.has(canvas) || !canvas.isConnected) continue;
    Chart.defaults.font.family = getComputedStyle(canvas).fontFamily;
    charts.set(canvas, new Chart(canvas, configure(canvas)));
  }
}

new MutationObserver(() => drawAll()).observe(document.body, { childList: true, subtree: true });
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll({ again: true }));
drawAll();
