const HINT = "Hover to read the scores, and drag to zoom. Where a point covers several frames, the shaded band extends to the worst score.";
const longestRung = rungs.reduce((a, b) => (b.frames.length > a.frames.length ? b : a));
const fullRange = [longestRung.frames[0] ?? 0, Math.max(longestRung.frames.at(-1) ?? 0, (longestRung.frames[0] ?? 0) + 1)];
const view = { metric: metrics[0], range: fullRange, isVisible: rungs.map(() => true) };

function formatTime(exactSeconds) {
  const seconds = Math.round(exactSeconds * 100) / 100;
  const formatTwoDigits = value => String(Math.floor(value)).padStart(2, "0");
  const hours = seconds >= 3600 ? `${Math.floor(seconds / 3600)}:` : "";
  return `${hours}${formatTwoDigits((seconds / 60) % 60)}:${(seconds % 60).toFixed(2).padStart(5, "0")}`;
}

// Returns the index of the last bin that starts at or before `frame`.
function findBin(rung, frame) {
  let [low, high] = [0, rung.frames.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (rung.frames[middle] <= frame) low = middle;
    else high = middle;
  }
  return low;
}

// Returns a rung's visible bins, merged into at most `maxCount` points.
function getVisiblePoints(rung, series, maxCount) {
  const [first, last] = view.range.map(frame => findBin(rung, frame));
  const [groupSize, sign, points] = [Math.ceil((last - first + 1) / maxCount), view.metric.sign, []];
  for (let start = first; start <= last; start += groupSize) {
    const selectFinite = values => values.slice(start, Math.min(start + groupSize, last + 1)).filter(value => value !== null);
    const [means, worst] = [selectFinite(series.means), selectFinite(series.worst ?? series.means)];
    const frame = Math.max(rung.frames[start], view.range[0]);
    const mean = means.reduce((a, b) => a + b, 0) / means.length;
    if (means.length) points.push({ frame, mean, worst: sign * Math.min(...worst.map(value => sign * value)) });
  }
  return points;
}

const getTimeLabels = frame => (longestRung.times?.length ? [formatTime(longestRung.times[findBin(longestRung, frame)])] : []);
let timeAxes;

// Writes a rung's number after its line, in the first of two columns where it covers no other.
function labelLineEnd(group, index, [x, y], positions) {
  const left = [x + 4, x + 22].find(left => !positions.some(other => other.left === left && Math.abs(other.y - y) < 11));
  if (left === undefined) return;
  positions.push({ left, y });
  appendElement(group, "text", { x: left, y: y + 4, style: `fill: ${getColor(index)}` }, index + 1);
}

// Dims every rung but the one with `index`, or none if it is null.
function highlightRung(index) {
  for (const group of document.querySelectorAll("[data-rung]")) group.classList.toggle("dimmed", index !== null && Number(group.dataset.rung) !== index);
}

function drawTimeChart() {
  const svg = getElement("time");
  const lines = rungs.map((rung, index) => (view.isVisible[index] ? getVisiblePoints(rung, view.metric.series[index], svg.clientWidth / 2) : []));
  const yRange = getPaddedRange(lines.flat().flatMap(point => [point.mean, point.worst]));
  const { x, y } = (timeAxes = drawAxes(svg, view.range, yRange, frame => [`frame ${frame}`, ...getTimeLabels(frame)], count => computeTicks(view.range, count, 1)));
  const labelPositions = [];
  lines.forEach((line, index) => {
    const group = appendElement(svg, "g", { "data-rung": index });
    const getCoordinates = field => line.map(point => `${x(point.frame).toFixed(1)},${y(point[field]).toFixed(1)}`);
    appendElement(group, "polygon", { points: [...getCoordinates("mean"), ...getCoordinates("worst").reverse()].join(" "), fill: getColor(index), opacity: 0.25 });
    appendElement(group, "polyline", { points: getCoordinates("mean").join(" "), ...getLineStyle(index) });
    if (line.length && rungs.length > 1) labelLineEnd(group, index, [x(line.at(-1).frame), y(line.at(-1).mean)], labelPositions);
    if (line.length === 1) appendElement(group, "circle", { cx: x(line[0].frame), cy: y(line[0].mean), r: 3, fill: getColor(index) });
    const offsetChanges = rungs[index].offsetChanges.filter(frame => line.length && frame >= view.range[0] && frame <= view.range[1]);
    const markerPath = offsetChanges.map(frame => `M${x(frame)},${y(yRange[0])}V${y(yRange[1])}`).join("");
    appendElement(group, "path", { d: markerPath, stroke: getColor(index), "stroke-dasharray": "4 3" });
  });
  appendElement(svg, "rect", { id: "cursor", y: MARGIN.top, height: timeAxes.height, width: 0, fill: "#8886" });
  getElement("reset").hidden = view.range === fullRange;
  getElement("readout").textContent = HINT;
}

function drawCharts() {
  drawRateChart(view.metric);
  drawTimeChart();
  for (const tables of document.querySelectorAll(".worst")) tables.hidden = metrics[tables.dataset.key] !== view.metric;
}

function zoomToRange(low, high) {
  const range = [Math.max(fullRange[0], Math.floor(low)), Math.min(fullRange[1], Math.ceil(high))];
  view.range = range[1] > range[0] ? range : view.range;
  drawTimeChart();
}

function showScores(frame) {
  const start = longestRung.frames[findBin(longestRung, frame + 0.5)];
  const scores = rungs.flatMap((rung, index) => {
    const score = view.metric.series[index].means[findBin(rung, start)] ?? null;
    return view.isVisible[index] && start <= rung.frames.at(-1) ? [`${rung.name} ${score === null ? "not finite" : formatNumber(score)}`] : [];
  });
  getElement("readout").textContent = [`Frame ${start}`, ...getTimeLabels(start), ...scores].join(" · ");
}

function addListeners() {
  const svg = getElement("time");
  const getPointerX = event => event.clientX - svg.getBoundingClientRect().left;
  let dragStartX = null;
  svg.onpointerdown = event => {
    dragStartX = getPointerX(event);
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = event => {
    const startX = dragStartX ?? getPointerX(event);
    getElement("cursor").setAttribute("x", Math.min(startX, getPointerX(event)));
    getElement("cursor").setAttribute("width", Math.max(1, Math.abs(startX - getPointerX(event))));
    showScores(timeAxes.toDataX(getPointerX(event)));
  };
  svg.onpointerup = event => {
    const dragRange = [dragStartX ?? getPointerX(event), getPointerX(event)].sort((a, b) => a - b);
    if (dragRange[1] - dragRange[0] > 4) zoomToRange(...dragRange.map(timeAxes.toDataX));
    dragStartX = null;
  };
  getElement("reset").onclick = () => ((view.range = fullRange), drawTimeChart());
  getElement("metric").onchange = event => ((view.metric = metrics[event.target.selectedIndex]), drawCharts());
  for (const button of document.querySelectorAll("[data-frame]")) {
    const [frame, margin] = [Number(button.dataset.frame), 40 * (longestRung.frames[1] - longestRung.frames[0] || 1)];
    button.onclick = () => (zoomToRange(frame - margin, frame + margin), svg.scrollIntoView({ block: "nearest" }));
  }
  for (const slider of document.querySelectorAll(".comparison input")) {
    slider.oninput = () => slider.parentElement.style.setProperty("--boundary", `${slider.value}%`);
  }
  addEventListener("resize", drawCharts);
}

for (const metric of metrics) appendElement(getElement("metric"), "option", {}, metric.key);
rungs.forEach((rung, index) => {
  const label = appendElement(getElement("legend"), "label", {});
  const checkbox = appendElement(label, "input", { type: "checkbox", checked: "", style: `accent-color: ${getColor(index)}` });
  const sample = label.appendChild(document.createElementNS(getElement("time").namespaceURI, "svg"));
  appendElement(sample, "path", { d: "M0,5h34", ...getLineStyle(index), "stroke-width": 2 });
  label.append(` ${index + 1} ${rung.name}`);
  label.onpointerenter = checkbox.onfocus = () => highlightRung(index);
  label.onpointerleave = checkbox.onblur = () => highlightRung(null);
  checkbox.onchange = () => ((view.isVisible[index] = checkbox.checked), drawTimeChart());
});
if (metrics.length) {
  addListeners();
  drawCharts();
}
